"""Chooses the runner for a project, from its files."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from endian.checkout import files_above, find_root
from endian.core.errors import MalformedError

# The file at the top of each kind of project. If a project has several, the first counts.
BUILD_FILES = {"cargo": "Cargo.toml", "ctest": "CMakeLists.txt", "meson": "meson.build"}
_PYTHON_METADATA = ("setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt")
_NOT_THE_PROJECTS = re.compile(
    r"(?i)\..*|(third|3rd).?party|vendor(ed)?|extern(al)?s?|deps|subprojects|target|_?build.*"
    r"|node_modules|g(oogle)?test|.*env"
)
_DEEPEST = 4
# Some projects keep their build files apart from their sources, in folders such as build/cmake.
_KEPT_APART = ("cmake", "meson", "build/cmake", "build/meson")


def choose_runner(start: Path, wanted: str) -> tuple[str, Path]:
    """Return the runner's name and the project's folder. `wanted` is a name, or "auto"."""
    roots = _tops([start])
    if not roots and not find_root(start):
        roots = _tops([start / folder for folder in _KEPT_APART])
    if wanted in BUILD_FILES and wanted not in roots:
        raise MalformedError(f"there is no {BUILD_FILES[wanted]} in {start} or above it")
    if wanted in roots:
        return wanted, roots[wanted]
    has_make = any((start / name).is_file() for name in ("Makefile", "configure", "configure.ac"))
    if wanted == "auto" and has_make and not roots and _has_no_python(start):
        raise MalformedError(
            "`endian test` has no runner for Make or Autotools; run the project's own commands "
            "on s390x instead, as in: endian run -- sh -c './configure && make check'"
        )
    if wanted == "pytest" or not roots:
        return "pytest", start
    name = max(roots, key=lambda name: len(roots[name].parts))
    python_root = find_root(start)
    folder = python_root if python_root and python_root.is_relative_to(roots[name]) else roots[name]
    has_tests = any(_python_tests(folder)) or (start != folder and any(_python_tests(start)))
    return ("pytest", start) if has_tests else (name, roots[name])


def _has_no_python(start: Path) -> bool:
    return not find_root(start) and not any(start.rglob("*test*.py"))


def _tops(starts: Sequence[Path]) -> dict[str, Path]:
    return {name: top for name in BUILD_FILES for start in starts if (top := _top(start, name))}


def _top(start: Path, runner: str) -> Path | None:
    """Find the project's top folder. For CMake and Meson, its build file calls `project()`."""
    for file in files_above(start, BUILD_FILES[runner]):
        if runner == "cargo" or re.search(rb"(?im)^\s*project\s*\(", file.read_bytes()):
            return file.parent
        if (file.parent / ".git").exists():
            return file.parent
    return None


def sources_folder(root: Path) -> Path:
    """Return the folder that holds the sources of the project whose build files are in `root`."""
    files = (root / name for name in BUILD_FILES.values())
    if any(file.is_file() and re.search(rb"/\.\.|\.\./", file.read_bytes()) for file in files):
        for folder in reversed(_KEPT_APART):
            if root.match(folder):
                return root.parents[folder.count("/")]
    return root


def _python_tests(root: Path) -> Iterator[Path]:
    """Yield pytest's files. With no Python metadata, only `test` and `tests` are searched."""
    project = root / "pyproject.toml"
    is_python = any((root / name).is_file() for name in _PYTHON_METADATA) or (
        project.is_file()
        and re.search(rb"\[(project|build-system|tool.pytest)", project.read_bytes())
    )
    for folder, inner, names in os.walk(root):
        depth = len(Path(folder).relative_to(root).parts)
        if is_python and depth < _DEEPEST:
            inner[:] = [name for name in inner if not _NOT_THE_PROJECTS.fullmatch(name)]
        else:
            inner[:] = [name for name in inner if name in ("test", "tests") and not depth]
        for name in names:
            file = Path(folder, name)
            is_named = re.fullmatch(r"test_.*\.py|.*_test\.py", name) and file.is_file()
            if is_named and re.search(rb"(?m)^\s*(async )?def test", file.read_bytes()):
                yield file
