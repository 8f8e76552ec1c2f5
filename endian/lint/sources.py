"""Find the source files under some paths, leaving out those that git ignores."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from endian.core.errors import MalformedError, needs_extra

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

LANGUAGES = {
    suffix: language
    for language, suffixes in {
        "python": ".py .pyw",
        "cython": ".pyx .pxd .pxi",
        "c": ".c",
        "header": ".h",
        "c++": ".cc .cpp .cxx .c++ .hh .hpp .hxx .h++ .inl .ipp .tcc",
        "rust": ".rs",
    }.items()
    for suffix in suffixes.split()
}
_OTHER_SOURCE = re.compile(
    r"(?i).*\.(go|zig|cuh?|cl|mm?|f|f\d\d|s|asm|java|kt|scala|cs|swift|jl|rb|js|ts|ipynb"
    r"|(pyx?|pxi|c|h|cpp)\.(in|src|tp))"
)
_TOOL_FOLDERS = {"__pycache__", "__pypackages__", "node_modules", "site-packages"}
_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]


def language_of(path: Path) -> str | None:
    return "c++" if path.suffix == ".C" else LANGUAGES.get(path.suffix.lower())


def read_compiled(path: Path) -> bytes:
    """Read C, C++ or Rust as UTF-8 bytes, with no BOM and with Unix line ends."""
    source = re.sub(rb"\r\n?", b"\n", path.read_bytes().removeprefix(codecs.BOM_UTF8))
    if b"\0" in source:
        raise ValueError("it holds null bytes; save it as UTF-8")
    return source


def repository_of(folder: Path) -> Path | None:
    """Return the top of the git checkout that holds an absolute path."""
    return next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), None)


def source_files(paths: Iterable[Path], unread: dict[Path, str]) -> list[Path]:
    """List the source files in any language, and add folders that cannot be listed to `unread`.

    A file that `paths` names is listed even if git ignores it.
    """
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise MalformedError(f"{path}: no such file or folder")
        for file in _walk(path, _rules_above(path), unread) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(folder: Path, rules: _Rules, unread: dict[Path, str]) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        unread[folder] = error.strerror or str(error)
        return
    here = folder.resolve()
    rules += _rules_in(here, ".gitignore")
    for path in entries:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look.)
            if not _holds_no_source(path) and not _ignored(here / path.name, "/", rules):
                yield from _walk(path, rules, unread)
        elif _is_source(path) and not _ignored(here / path.name, "", rules):
            yield path


def _is_source(path: Path) -> bool:
    return bool(language_of(path) or _OTHER_SOURCE.fullmatch(path.name))


def _holds_no_source(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _TOOL_FOLDERS or folder.is_symlink():
        return True
    marks = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # Cargo tags its target folder.
    return any(os.path.lexists(folder / name) for name in marks)


def _rules_above(folder: Path) -> _Rules:
    here = folder.resolve()
    chain = [here, *here.parents]
    root = repository_of(here)
    if root is None:
        return ()
    rules = _rules_in(root, ".git/info/exclude")
    for above in reversed(chain[1 : chain.index(root) + 1]):
        rules += _rules_in(above, ".gitignore")
    # A folder that the user names is read even if git ignores it.
    return () if _ignored(here, "/", rules) else rules


def _rules_in(folder: Path, name: str) -> _Rules:
    try:
        lines = (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines()
    except OSError:
        return ()
    with needs_extra("linter"):
        from pathspec import GitIgnoreSpec

    def valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:  # Git skips such a line too.
            return False
        return True

    return ((folder, GitIgnoreSpec.from_lines(filter(valid, lines))),)


def _ignored(path: Path, ending: str, rules: _Rules) -> bool:
    for folder, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + ending).include
        if verdict is not None:
            return verdict
    return False
