"""Whose code a file is: the project's, a test's or a dependency's."""

import ast
from collections.abc import Mapping
from os.path import dirname, isfile
from pathlib import PurePath
from typing import Any

from .steps import Source

# A call into one of these counts as one operation.
_OPAQUE = {"_pytest", "pytest", "pluggy", "xdist", "execnet", "coverage", "hypothesis", "numpy"}
_OURS = dirname(dirname(__file__))  # noqa: PTH120
_STANDARD = dirname(ast.__file__)  # noqa: PTH120
_IMPORT_ROOTS = ("", "src/", "lib/", "python/")
_TEST_FOLDERS = {"test", "tests", "testing"}


def source_of(filename: str, names: Mapping[str, Any], root: str) -> Source | None:
    """Return a file's path and owner, or None if it is never traced. `names` are its globals."""
    installed = "-packages/" in filename
    module = str(names.get("__name__"))
    if not filename.endswith(".py") or filename.startswith(_OURS):
        return None
    if filename.startswith(_STANDARD) and not installed:
        return None
    if filename.startswith(f"{root}/") and not installed:
        path = filename[len(root) + 1 :]
    elif module.partition(".")[0] in _OPAQUE or module.startswith("pytest_"):
        return None
    else:
        # A project that had to be built runs from a copy.
        depth = module.count(".") + 1 + filename.endswith("/__init__.py")
        path = "/".join(filename.split("/")[-depth:])
        homes = [home for home in _IMPORT_ROOTS if isfile(f"{root}/{home}{path}")]  # noqa: PTH113
        if not homes:
            return Source(path, "dependency")
        path = homes[0] + path
    *folders, name = PurePath(path).parts
    named = name.startswith(("test_", "conftest.")) or name.endswith("_test.py")
    return Source(path, "test" if named or _TEST_FOLDERS.intersection(folders) else "project")
