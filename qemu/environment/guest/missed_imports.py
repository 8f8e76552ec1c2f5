"""Records when a Python in the guest looks for a package that only the host has.

Code that falls back on an ImportError, or that lists its plugins, would otherwise hide the gap.
This file is copied into the guest's site-packages and runs at every start of Python there.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "ENDIAN_MISSED_IMPORTS"


class MissedImports:
    """This finder comes last, so it is asked only for the modules that the guest lacks.

    `modules` and `groups` map modules and entry point groups to the packages that have them on the
    host. An empty file in `folder` marks each package that was looked for.
    """

    def __init__(self, folder: str, modules: dict[str, list[str]], groups: dict[str, list[str]]):
        self._folder, self._modules, self._groups = os.environ.get(FOLDER, folder), modules, groups
        self._observed: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._mark(self._modules.get(name, []))

    def find_distributions(self, context: object = None) -> list[object]:
        """This is called before any entry points are selected, once their module is imported."""
        for name in {"importlib.metadata", "importlib_metadata"} - self._observed:
            if hasattr(sys.modules.get(name), "EntryPoints"):
                self._observed.add(name)
                self._observe(sys.modules[name].EntryPoints)
        return []

    def _observe(self, entry_points: "Any") -> None:
        select = entry_points.select

        def observed(points: object, **wanted: str) -> object:
            self._mark(self._groups.get(wanted.get("group", ""), []))
            return select(points, **wanted)

        entry_points.select = observed

    def _mark(self, packages: list[str]) -> None:
        try:
            for name in packages:
                os.close(os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
        except OSError:
            pass  # A test has given up its rights, or has replaced the file system.


def install(folder: str, modules: dict[str, list[str]], groups: dict[str, list[str]]) -> None:
    sys.meta_path.append(MissedImports(folder, modules, groups))
