"""Imports a project's built modules into the packages of its checkout.

This file is copied into the guest's site-packages and runs at every start of Python there, so it
imports next to nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class BuiltModules:
    """This finder comes first, so that it wins over a build for the host in the checkout."""

    def __init__(self, files: dict[str, str], also: dict[str, str]) -> None:
        self._files = files
        self._also = also

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in self._files:
            return None
        from importlib.util import spec_from_file_location

        spec = spec_from_file_location(name, self._files[name])
        if spec and spec.submodule_search_locations is not None and name in self._also:
            spec.submodule_search_locations.append(self._also[name])
        return spec


def install(files: dict[str, str], also: dict[str, str]) -> None:
    """Import each module of `files` from its path; `also` gives a package a second folder."""
    sys.meta_path.insert(0, BuiltModules(files, also))
