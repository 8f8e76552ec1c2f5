"""Find the root folder of a project."""

import os
from pathlib import Path

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_HINTS = ("requirements.txt", "pytest.ini", "tox.ini", "endian.toml")


def find_root(start: Path) -> Path | None:
    """Return the nearest folder, from `start` upwards, that looks like a Python project."""
    for folder in (start, *start.parents):
        # A folder of tests may have requirements of its own, and is still part of its project.
        marks = _METADATA if folder.name in ("test", "tests") else (*_METADATA, *_HINTS)
        if any(os.path.isfile(folder / mark) for mark in marks):  # noqa: PTH113
            return _release_around(folder) or folder
    return None


def _release_around(folder: Path) -> Path | None:
    """Find the top of the sdist that holds `folder`, since maturin moves pyproject.toml there."""
    if any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py", "PKG-INFO")):  # noqa: PTH113
        return None
    return next((path.parent for path in files_above(folder, "PKG-INFO")), None)


def files_above(root: Path, name: str) -> list[Path]:
    """Return the files called `name` in `root` and the folders that hold it, nearest first."""
    # os.path's test, unlike pathlib's, takes a folder that we may not enter as a "no".
    return list(filter(os.path.isfile, (folder / name for folder in (root, *root.parents))))
