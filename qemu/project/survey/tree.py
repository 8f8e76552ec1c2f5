"""A project's files: which files it has, and what kind each is."""

import os
import re
from collections import deque
from pathlib import Path

_GENERATED = frozenset({"__pycache__", "node_modules", "site-packages", "htmlcov"})
_BUILD_OUTPUT = re.compile(r"(lib|temp|bdist)\.|lib$|cp3\d|CMakeCache\.txt|meson-info")
_TEXT = (".py", ".pyi", ".pyc", ".txt", ".json", ".h", ".typed", ".md", ".rst")
SOURCE = re.compile(
    r"(\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|s|pyx|pxd|pxi|in|tp|cmake|toml|cfg)"
    r"|(^|/)(cmakelists\.txt|meson\.build|meson\.options|meson_options\.txt|makefile|pkg-info))$",
    re.IGNORECASE,
)
"""The files that a build is taken to depend on, whether or not it was seen to read them."""


def walk(root: Path, *, skip: Path | None = None, most: int | None = None) -> list[str]:
    """Relative paths of the files under `root`, less environments and build output.

    Symlinks are followed. The walk is breadth-first, so `most` cuts off the deepest files.
    """
    files: list[str] = []
    queue: deque[tuple[str, tuple[str, ...]]] = deque([("", (os.path.realpath(root),))])
    while queue and (most is None or len(files) < most):
        prefix, above = queue.popleft()
        try:
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError:
            continue
        if prefix and _is_foreign(prefix, [entry.name for entry in entries]):
            continue
        for entry in entries:
            name = entry.name
            if os.path.isfile(entry) if entry.is_symlink() else entry.is_file():  # noqa: PTH113
                files.append(prefix + name)
            elif name[0] != "." and name not in _GENERATED and not name.endswith(".egg-info"):
                real = os.path.realpath(entry) if entry.is_symlink() else f"{above[-1]}/{name}"
                loops = any(f"{seen}/".startswith(f"{real.rstrip('/')}/") for seen in above)
                if not loops and real != str(skip):
                    queue.append((f"{prefix}{name}/", (*above, real)))
    return files


def _is_foreign(prefix: str, names: list[str]) -> bool:
    if {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "meson-info"}.intersection(names):
        return True
    return prefix in ("build/", "_build/") and any(map(_BUILD_OUTPUT.match, names))


def is_test(path: str) -> bool:
    """Whether a relative path is a test module or lies in a folder of tests."""
    *folders, name = path.split("/")
    return (
        name.startswith("test_")
        or name.endswith("_test.py")
        or name == "conftest.py"
        or not {"test", "tests"}.isdisjoint(folders)
    )


def is_machine_code(path: Path) -> bool:
    """Whether a file is an ELF program or library, whatever its name."""
    if path.name.endswith(_TEXT):
        return False
    try:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False
