"""A project's files: which they are, and how their text is read."""

import codecs
import os
import re
from collections import deque
from pathlib import Path

from endian.core.errors import MalformedError

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_HINTS = ("requirements.txt", "pytest.ini", "tox.ini")
_GENERATED = frozenset({"__pycache__", "node_modules", "site-packages", "htmlcov"})
_BUILD_OUTPUT = re.compile(r"(lib|temp|bdist)\.|lib$|cp3\d|CMakeCache\.txt|meson-info")
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def find_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, that looks like a Python project."""
    for folder in (start, *start.parents):
        # A folder of tests may have requirements of its own, and is still part of its project.
        marks = _METADATA if folder.name in ("test", "tests") else (*_METADATA, *_HINTS)
        if any(os.path.isfile(folder / mark) for mark in marks):  # noqa: PTH113
            return folder
    return None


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


def read_text(path: Path) -> str:
    """A text file as editors save it: with any BOM and any line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise MalformedError(f"{path}: {error.strerror}") from error
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8-sig")
    # Names and versions are ASCII, so a comment in a legacy encoding does no harm.
    return data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
