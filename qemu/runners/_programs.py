"""What CTest and Meson share: each of their tests is a command, and Ninja builds its programs."""

import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from endian.qemu.machine import usable_cores
from endian.qemu.runners._compiled import Build, PackagesAddedError

# A project that does not find its test framework often leaves its tests out, and says nothing.
_FRAMEWORKS = "gtest|gmock|catch2|doctest|cmocka|check|cunit|cppunit|criterion"
_MISSING_FRAMEWORK = re.compile(
    rf"^({_FRAMEWORKS})_(?:(?:include_dir|library|dir):\w+=.*-NOTFOUND|found:internal=)$"
    rf"|dependency ({_FRAMEWORKS}) found: NO",
    re.IGNORECASE | re.MULTILINE,
)


class Command(NamedTuple):
    argv: Sequence[str]
    folder: Path


def ninja(build: Build, *targets: str) -> None:
    build.step("ninja", "-C", str(build.folder), f"-j{usable_cores()}", *targets)


def targets_among(build: Build, paths: Iterable[str]) -> list[str]:
    """Return Ninja's targets among `paths`, which may lie in the other machine's build folder."""
    return _known_among(build, _all_targets(build), paths)


def _all_targets(build: Build) -> set[str]:
    listed = build.step("ninja", "-C", str(build.folder), "-t", "targets", "all")
    return {line.rpartition(": ")[0] for line in listed.splitlines()}


def _known_among(build: Build, known: set[str], paths: Iterable[str]) -> list[str]:
    parent = build.folder.parent
    inside = (Path(path).relative_to(parent) for path in paths if Path(path).is_relative_to(parent))
    return sorted(known.intersection(str(Path(*path.parts[1:])) for path in inside))


def targets_of(build: Build, commands: Sequence[Command | None]) -> list[str]:
    """The targets that `commands` name. If one of them names none, the result is empty."""
    known = _all_targets(build)
    found = [_known_among(build, known, command.argv) if command else [] for command in commands]
    return sorted({name for names in found for name in names}) if all(found) else []


def add_frameworks(build: Build, log: str) -> None:
    """Add the test frameworks that `log` calls missing, or else name them in the summary."""
    text = (build.folder / log).read_text(errors="replace")
    missing = {(cmake or meson).lower() for cmake, meson in _MISSING_FRAMEWORK.findall(text)}
    # CMake looks for a framework in several ways, and records each that fails.
    missing -= {name for name in missing if re.search(rf"(?im)^{name}_(dir|library):\w+=/", text)}
    # Debian's Catch2 would break a project that falls back on its own copy of version 2.
    add_modules(build, missing - {"catch2"})
    if missing:
        build.notes.append(
            f"the build did not find {' or '.join(sorted(missing))}, so it may have left tests "
            "out; debian-packages can add a package"
        )


def add_modules(build: Build, names: Set[str]) -> None:
    """Add the packages of these pkg-config modules, and start the build again if any is new."""
    modules = {*names, "gmock"} if "gtest" in names else names
    paths = [f"/usr/lib/pkgconfig/{name}.pc" for name in modules]
    if not build.is_twin and paths and build.tools.widen(b"", paths):
        raise PackagesAddedError


def catch_cases(build: Build, command: Command | None, *filters: str) -> list[str]:
    """Ask a Catch2 program for the cases that it runs. Its output names only those that fail."""
    if command is None:
        return []
    # Version 3 refuses the first option. A script may pass on neither.
    for listing in (["--list-test-names-only"], ["--list-tests", "--verbosity=quiet"]):
        lines = list(build.lines(*command.argv, *filters, *listing, cwd=command.folder))
        if lines and not any(line.startswith(("Error(s) in input", "=" * 79)) for line in lines):
            return [line.strip().strip('"') for line in lines if line.strip()]
    return []
