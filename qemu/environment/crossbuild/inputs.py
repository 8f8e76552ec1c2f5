"""All that a build read, and whether that is still so. The warm path uses this too."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from endian.qemu.cache import digest
from endian.qemu.environment.survey.changes import state
from endian.qemu.environment.survey.tree import SOURCE, is_by_product, is_host_output, is_test

Facts = dict[str, str]
"""For each path: `absent`, `file` or `folder`; a file's `hash:...`; or a folder's `names:...`."""

# Compilers and build tools read these by themselves.
_OF_TOOLS = re.compile(
    r"(CMAKE|CARGO|PYO3|MATURIN|MESON|GCC|GFORTRAN|OPENSSL)_.*|(RUSTC|RUSTFLAGS|PKG_CONFIG).*"
    r"|(MAKE|F|FC)FLAGS|(?!PYENV|MAMBA).*_ROOT(_DIR)?|LIBS|CONFIG_SITE"
    r"|COMPILER_PATH|SOURCE_DATE_EPOCH"
)


@dataclass
class BuildInputs:
    root: str
    copied: Facts
    """What it used through its copy of the checkout, which lacks what the host has built."""
    outside: Facts
    variables: dict[str, str]
    """A digest of each of the user's variables, so that no secret is stored."""
    asked: list[str]
    """The variables that the build's Python processes looked up, set or not."""
    replaced: list[str]
    """The variables of which the build does not get the user's value."""
    scripts: list[str]
    """Of a source release, whose files never change: those that may name a variable."""
    states: dict[str, list[int]] = field(default_factory=dict)
    """The times at which each file was last seen to have its hash."""

    def hold(self) -> bool:
        """Whether a new build would see the same. This brings `states` up to date."""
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

    def _is_harmless(
        self, path: str, known: str, found: str, sources: dict[str, list[str]]
    ) -> bool:
        """Whether only tests, reports or modules came or went, in a folder with none it read."""
        if known.startswith("names:") and found.startswith("names:"):
            folder, names = path, set(known[6:].split("/")) ^ set(found[6:].split("/"))
        elif (known, found) == ("file", "absent"):
            folder, names = path.rpartition("/")[0], {path.rpartition("/")[2]}
        else:
            return False
        if not Path(folder).is_relative_to(self.root):
            return all(map(is_by_product, names - {""}))
        inside, read = Path(folder).relative_to(self.root), sources.get(folder, [])
        reads_tests = any(is_test(str(inside / name)) for name in read)
        reads_modules = any(
            n.endswith(".py") and n not in ("__init__.py", "setup.py") for n in read
        )
        for name in names - {""}:
            relative = str(inside / name)
            if is_test(relative) and not SOURCE.search(name):
                if reads_tests:
                    return False
            elif not is_by_product(relative) and (reads_modules or not name.endswith(".py")):
                return False
        return True

    def _same_variables(self) -> bool:
        now = variable_digests(os.environ)
        changed = {name for name, _ in now.items() ^ self.variables.items()} - set(self.replaced)
        if changed.intersection(self.asked) or any(map(_OF_TOOLS.fullmatch, changed)):
            return False
        files = (
            p for p, known in (self.copied | self.outside).items() if known.startswith("hash:")
        )
        return not (changed and _mentioned(changed, [*files, *self.scripts]))


def variable_digests(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: digest(name, value) for name, value in variables.items()}


def tool_variables() -> dict[str, str]:
    """The user's variables that compilers and build tools read by themselves."""
    return {name: value for name, value in os.environ.items() if _OF_TOOLS.fullmatch(name)}


def _mentioned(names: Iterable[str], files: Iterable[str]) -> bool:
    """How make, CMake, a shell or a script that scans for a prefix would get at a variable."""
    words = {name[: end.end()] for name in names for end in re.finditer(r"(?<=...)_|$", name)}
    pattern = re.compile(rb"\b(%s)\b" % b"|".join(re.escape(os.fsencode(word)) for word in words))
    return any(pattern.search(Path(path).read_bytes()) for path in filter(os.path.isfile, files))


def fact(path: str, *, content: bool, hiding: bool = True) -> str:
    """With `hiding`, what the host has built is taken as absent."""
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
    return "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "absent"


def visible_names(folder: str) -> list[str]:
    """As a project's files are listed: without hidden folders, where tools keep their caches."""
    kinds = {path.name: kind_of(str(path), hiding=True) for path in sorted(Path(folder).iterdir())}
    return [n for n, kind in kinds.items() if kind == "file" or (kind == "folder" and n[0] != ".")]
