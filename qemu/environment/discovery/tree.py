"""A project's files: which files it has, and what kind each is."""

import mmap
import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

_GENERATED = frozenset({"__pycache__", "node_modules", "site-packages", "htmlcov"})
_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "meson-info", "CACHEDIR.TAG"})
_BUILD_OUTPUT = re.compile(r"(lib|temp|bdist)\.|lib$|cp3\d|CMakeCache\.txt|meson-info")
_TEXT = (".py", ".pyi", ".pyc", ".txt", ".json", ".h", ".typed", ".md", ".rst")
_BY_PRODUCT = re.compile(
    r"(^|/)\.(coverage.*|#.*|DS_Store)$|(\.(log|pyc|sw[a-p]|orig|rej)|~)$"
    r"|^[^/]*(junit|report|result|coverage)[^/]*\.(xml|jsonl?|html|lcov)$"
)
TAGGED = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")
COMPILABLE = re.compile(r"\.(c|cc|cpp|cxx|pyx|rs|f|f90|go|zig)$", re.IGNORECASE)
SOURCE = re.compile(
    r"(\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|s|pyx|pxd|pxi|in|tp|cmake|toml|cfg)"
    r"|(^|/)(cmakelists\.txt|meson\.build|meson\.options|meson_options\.txt|makefile|pkg-info))$",
    re.IGNORECASE,
)
"""A build is assumed to read these files, even if it only asks for their dates."""


def walk(root: Path, *, skip: Path | None = None, most: int | None = None) -> list[str]:
    """Return the relative paths of the files under `root`, except environments and build output.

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
        if prefix and _is_environment_or_build(prefix[:-1], [entry.name for entry in entries]):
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


def is_host_output(path: Path, is_folder: bool) -> bool:
    """Whether a path was built or installed for the host, and so must stay out of a cross build."""
    if not is_folder:
        # Every run writes coverage's data anew, and some builds copy the whole tree.
        return f"{path.name}.".startswith(".coverage.") or is_machine_code(path)
    if path.name in _GENERATED or path.name.endswith(".egg-info"):
        return True
    try:
        return _is_environment_or_build(path.name, os.listdir(path))  # noqa: PTH208
    except OSError:
        return True


def _is_environment_or_build(folder: str, names: list[str]) -> bool:
    if _MARKS.intersection(names):
        return True
    return folder in ("build", "_build") and any(map(_BUILD_OUTPUT.match, names))


def is_test(path: str) -> bool:
    """Whether a relative path is a test module or lies in a folder of tests."""
    *folders, name = path.split("/")
    return (
        name.startswith("test_")
        or name.endswith("_test.py")
        or name == "conftest.py"
        or not {"test", "tests"}.isdisjoint(folders)
    )


def is_by_product(path: str) -> bool:
    """Whether a relative path is of a kind that test runs and editors leave behind."""
    return bool(_BY_PRODUCT.search(path))


def is_machine_code(path: Path) -> bool:
    """Whether a file is a program or a library, whatever its name."""
    if path.name.endswith(_TEXT):
        return False
    try:
        with path.open("rb") as file:
            return file.read(7).startswith((b"\x7fELF", b"!<arch>"))
    except OSError:
        return False


def module_name(path: str) -> str | None:
    """Return the dotted name under which a relative path is imported, if it has one."""
    *folders, filename = path.split("/")
    parts = [*folders, filename.partition(".")[0]]
    if parts[-1] == "__init__":
        parts.pop()
    return ".".join(parts) if parts and not any("." in part for part in parts) else None


def extension_modules(folder: Path, files: Iterable[str]) -> set[str]:
    """Return the dotted names of the compiled modules among the `files` of `folder`."""
    libraries = (path for path in files if path.endswith(".so"))
    found = (path for path in libraries if TAGGED.search(path) or is_extension(folder / path))
    return set(filter(None, map(module_name, found)))


def is_extension(path: Path) -> bool:
    """Whether a library is a Python module, and not one for ctypes or for other libraries."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(b"PyInit") >= 0 or data.find(b"PyModExport") >= 0
    except (OSError, ValueError):
        return False
