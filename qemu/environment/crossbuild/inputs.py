"""The files and variables that a build read, and whether any of them has changed since."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from endian.qemu.cache import digest
from endian.qemu.environment.discovery.changes import state
from endian.qemu.environment.discovery.tree import (
    COMPILABLE,
    SOURCE,
    is_by_product,
    is_host_output,
    is_test,
    walk,
)

Facts = dict[str, str]
"""For each path: `absent`, `file` or `folder`; a file's `hash:...`; or a folder's `names:...`."""

# Compilers and build tools read these by themselves.
_TOOL_VARIABLE = re.compile(
    r"(CMAKE|CARGO|PYO3|MATURIN|MESON|GCC|GFORTRAN|OPENSSL)_.*|(RUSTC|RUSTFLAGS|PKG_CONFIG).*"
    r"|(MAKE|F|FC)FLAGS|(?!PYENV|MAMBA).*_ROOT(_DIR)?|LIBS|CONFIG_SITE"
    r"|COMPILER_PATH|SOURCE_DATE_EPOCH"
)
_PORTABLE_FLAG = re.compile(
    r"-O\w*|-[DU]\w[\w=.]*|-std=\S+|-ffp-contract=\w+|-f(no-)?(fast-math|wrapv|strict-aliasing)"
    r"|-f(no-)?(un)?signed-char"
)
_LARGEST_SCRIPT = 5_000_000


@dataclass
class BuildInputs:
    root: str
    copied: Facts
    """The paths that the build used in its copy of the checkout, which lacks host build output."""
    outside: Facts
    """The user's other paths that it used."""
    variables: dict[str, str]
    """A digest of each variable that the build may depend on. The others have an empty one."""
    asked: list[str]
    """The variables that the build's Python processes looked up, set or not."""
    replaced: list[str]
    """The variables that endian overrides, so that the build never sees the user's value."""
    scripts: list[str]
    """The files of a source release that the build read. They are searched for variables."""
    traced: bool = True
    """False where the kernel could not report the build's reads, so that every file counts."""
    states: dict[str, list[int]] = field(default_factory=dict)
    """The times at which each file was last seen to have its hash."""

    def unchanged(self) -> bool:
        """Return whether a new build would read the same. This brings `states` up to date."""
        sources: dict[str, list[str]] = {}
        for path, known in self.copied.items():
            if known.startswith("hash:"):
                folder, _, name = path.rpartition("/")
                sources.setdefault(folder, []).append(name)
        for facts in (self.copied, self.outside):
            for path, known in facts.items():
                now, content = state(path), ":" in known
                if known.startswith("hash:") and self.states.get(path) == now:
                    continue
                found = fact(path, content=content, hiding=facts is self.copied)
                if found != known and not self._is_harmless(path, known, found, sources):
                    return False
                if known.startswith("hash:"):
                    self.states[path] = now
        return self._same_variables()

    def note_variables(self, variables: Mapping[str, str]) -> None:
        """Record the variables that the build ran with. An unrelated one leaves only its name."""
        related = self._related(set(variables))
        self.variables = {n: digest(n, v) if n in related else "" for n, v in variables.items()}

    def _is_harmless(
        self, path: str, known: str, found: str, sources: dict[str, list[str]]
    ) -> bool:
        """Whether the files that were added or removed are of kinds that the build ignored."""
        if known.startswith("names:") and found.startswith("names:"):
            before = set(known.removeprefix("names:").split("/"))
            folder, names = path, before ^ set(found.removeprefix("names:").split("/"))
        # cargo looks for a folder of tests, although it builds none of them.
        elif (known, found) == ("file", "absent") or (known == "absent" and _is_test_folder(path)):
            folder, _, name = path.rpartition("/")
            before, names = set(), {name}
        else:
            return False
        if not Path(folder).is_relative_to(self.root):
            return all(map(is_by_product, names - {""}))
        inside, read = Path(folder).relative_to(self.root), sources.get(folder, [])
        reads_tests = any(is_test(str(inside / name)) for name in read)
        reads_modules = any(n.endswith(".py") for n in set(read) - {"__init__.py", "setup.py"})
        # Backends list the root, and some list every folder, to find the few files that they use.
        unread = (name for name in before - set(read) if Path(folder, name).is_file())
        selective = self.traced and bool(before) and (folder == self.root or any(unread))
        for name in names - {""}:
            relative, suffix = str(inside / name), Path(name).suffix
            if _is_test_folder(f"{folder}/{name}"):
                harmless = not any(map(SOURCE.search, walk(Path(folder, name))))
            elif is_test(relative) and not SOURCE.search(name):
                harmless = not reads_tests
            elif is_by_product(relative):
                harmless = True
            elif suffix == ".py":
                harmless = not reads_modules
            else:
                like_one_read = folder != self.root and any(n.endswith(suffix) for n in read)
                is_data = not (SOURCE.search(name) or COMPILABLE.search(name) or like_one_read)
                harmless = selective and is_data and not self._may_select(Path(folder, name))
            if not harmless:
                return False
        return True

    def _may_select(self, path: Path) -> bool:
        """Whether a build script names the new file, or has a pattern for its suffix."""
        name, suffix = (re.escape(os.fsencode(part)) for part in (path.name, path.suffix))
        pattern = re.compile(rb"""%s|[*"'\\]%s\b""" % (name, suffix) if suffix else name)
        return path.is_dir() or any(map(pattern.search, self._contents(self.copied)))

    def _same_variables(self) -> bool:
        for name, known in self.variables.items():
            if known and (name not in os.environ or known != digest(name, os.environ[name])):
                return False
        return not self._related(os.environ.keys() - self.variables.keys())

    def _related(self, names: set[str]) -> set[str]:
        """Return the variables among `names` that the build could have used."""
        if not (names := names.difference(self.replaced)):
            return set()
        related = {name for name in names if name in self.asked or _TOOL_VARIABLE.fullmatch(name)}
        # make, CMake and shells name a variable in a file, and a script may scan for a prefix.
        words = {n: {n[: end.end()] for end in re.finditer(r"(?<=...)_|$", n)} for n in names}
        wanted = {os.fsencode(word) for each in words.values() for word in each}
        found: set[bytes] = set()
        for content in self._contents(self.copied | self.outside):
            found |= wanted.intersection(re.findall(rb"\w+", content))
        mentioned = set(map(os.fsdecode, found))
        return related | {name for name in names if words[name] & mentioned}

    def _contents(self, facts: Facts) -> Iterator[bytes]:
        """Yield the content of each file that the build read and that may be a script."""
        read = (path for path, known in facts.items() if known.startswith("hash:"))
        for path in map(Path, (*read, *self.scripts)):
            if path.is_file() and path.stat().st_size <= _LARGEST_SCRIPT:
                yield path.read_bytes()


def _is_test_folder(path: str) -> bool:
    return path.endswith(("/test", "/tests")) and Path(path).is_dir()


def portable_flags() -> dict[str, str]:
    """Return the flags in CFLAGS and similar variables that mean the same on every CPU."""
    names = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS")
    kept = {n: filter(_PORTABLE_FLAG.fullmatch, os.environ.get(n, "").split()) for n in names}
    return {name: text for name, flags in kept.items() if (text := " ".join(flags))}


def tool_variables() -> dict[str, str]:
    """Return the user's variables that compilers and build tools read by themselves."""
    return {name: value for name, value in os.environ.items() if _TOOL_VARIABLE.fullmatch(name)}


def fact(path: str, *, content: bool, hiding: bool = True) -> str:
    """Describe a path as in `Facts`. With `hiding`, the host's build output counts as absent."""
    kind = kind_of(path, hiding=hiding)
    if kind == "absent" or not content:
        return kind
    try:
        if kind == "folder":
            return "names:" + "/".join(visible_names(path) if hiding else sorted(os.listdir(path)))  # noqa: PTH208
        with Path(path).open("rb") as file:
            return "hash:" + hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return "absent"


def kind_of(path: str, *, hiding: bool) -> str:
    try:
        mode = os.stat(path).st_mode  # noqa: PTH116
    except (OSError, ValueError):
        return "absent"
    if not os.access(path, os.R_OK) or (hiding and is_host_output(Path(path), stat.S_ISDIR(mode))):
        return "absent"
    return {stat.S_IFDIR: "folder", stat.S_IFREG: "file"}.get(stat.S_IFMT(mode), "absent")


def visible_names(folder: str) -> list[str]:
    """List a folder without build output and hidden folders, where tools keep caches."""
    kinds = {path.name: kind_of(str(path), hiding=True) for path in sorted(Path(folder).iterdir())}
    return [n for n, kind in kinds.items() if kind == "file" or (kind == "folder" and n[0] != ".")]
