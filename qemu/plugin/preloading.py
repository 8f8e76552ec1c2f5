"""Under `--watch`, keeps the installed dependencies imported from one session to the next.

A session reports what it imports, and the server then imports the same. The modules stay out of
`sys.modules` until a session asks for one. So pytest sees nothing as imported early, and the
conditions of the import can be checked at the moment when it would have happened.
"""

# Paths are strings here, because pathlib is slow under emulation.
# ruff: noqa: PTH109, PTH112, PTH120, PTH208

import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

from .private import before_imports
from .protocol import Event, Imported, Outdated, Preloaded
from .state import module_attributes, module_file

_STANDARD = os.path.dirname(os.path.realpath(os.__file__)) + "/"
_OURS = os.path.dirname(os.path.realpath(__file__)) + "/"


class _Import(NamedTuple):
    """One import, with all that it imported in turn."""

    name: str
    modules: dict[str, Any]
    # The top-level names that it looked for, found or not.
    sought: set[str]


class Preloader:
    def __init__(self) -> None:
        self._imports: list[_Import] = []
        # For each module, the position in `_imports` of the import that loaded it.
        self._positions: dict[str, int] = {}
        self._variables = _variables()
        # How many of `_imports` are in `sys.modules`.
        self._shown = 0

    def load(self, modules: Sequence[Sequence[Any]]) -> Preloaded:
        """Import `modules` in the server, and name those that cannot be kept."""
        own_path, known = sys.path[:], len(self._imports)
        self._show(known)
        refused = []
        for name, file, path in modules:
            sys.path[:] = path
            if name not in sys.modules and not self._load(name, file):
                refused.append(name)
        for name in self._positions:
            sys.modules.pop(name, None)
        self._shown, sys.path[:] = 0, own_path
        for folder in [each for each in sys.path_importer_cache if not _is_installed(each)]:
            del sys.path_importer_cache[folder]
        gc.freeze()
        added = (module for each in self._imports[known:] for module in each.modules.values())
        return Preloaded(list(filter(None, map(module_file, added))), refused)

    def _load(self, name: str, file: str) -> bool:
        """Import one module. Return whether a fork gets the same as from an import of its own."""
        before, sought, path, threads = set(sys.modules), set[str](), sys.path[:], _threads()
        variables, undo = _variables(), before_imports(sought.add)
        try:
            # A session's own filters would have applied to a warning.
            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always")
                same_file = module_file(import_module(name)) == file
        except BaseException:
            return False
        finally:
            undo()
        modules = {key: module for key, module in sys.modules.items() if key not in before}
        self._positions |= dict.fromkeys(modules, len(self._imports))
        self._imports.append(_Import(name, modules, {each for each in sought if "." not in each}))
        self._shown += 1
        installed = all(_is_installed(f) for module in modules.values() for f in _folders(module))
        unchanged = sys.path == path and _variables() == variables and _threads() <= threads
        return same_file and installed and unchanged and not warned

    def supply(self, send: Callable[[Event], None]) -> Callable[[], None]:
        """Answer a session's imports. Return a function that reports the new ones to preload."""
        paths: dict[str, list[str]] = {}

        def importing(name: str) -> bool:
            position = self._positions.get(name, -1)
            if position >= self._shown:
                if outdated := self._outdated(self._imports[self._shown : position + 1]):
                    send(Outdated(outdated))
                    os._exit(1)
                self._show(position + 1)
                return True
            if _is_standard(name) or _variables() == self._variables:
                paths.setdefault(name, sys.path[:])
            return False

        def report() -> None:
            loaded = [name for name in list(paths) if name in sys.modules]
            modules = [(name, module_file(sys.modules[name]), paths.pop(name)) for name in loaded]
            send(Imported([m for m in modules if m[1] and _is_installed(os.path.dirname(m[1]))]))

        before_imports(importing)
        return report

    def _show(self, count: int) -> None:
        for each in self._imports[self._shown : count]:
            sys.modules.update(each.modules)
        self._shown = count

    def _outdated(self, imports: Sequence[_Import]) -> str | None:
        """The first of `imports` that might go differently now."""
        own = [folder or os.getcwd() for folder in sys.path if not _is_installed(folder)]
        local = {n.partition(".")[0] for f in own if os.path.isdir(f) for n in os.listdir(f)}
        for each in imports:
            replaced = sys.modules.keys() & (each.modules.keys() | each.sought)
            if any(self._positions.get(name, self._shown) >= self._shown for name in replaced):
                return each.name
            if not all(map(_is_standard, each.modules)) and _variables() != self._variables:
                return each.name
            for name in (each.sought & local).difference(sys.builtin_module_names):
                spec = PathFinder.find_spec(name)
                hides = spec and (spec.origin or name not in each.modules)
                if spec and hides and not _is_installed(os.path.dirname(spec.origin or "")):
                    return each.name
        return None


@cache
def _is_installed(folder: str) -> bool:
    real = f"{os.path.realpath(folder)}/"
    return real.startswith((_STANDARD, _OURS)) or "-packages/" in real


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _folders(module: object) -> list[str]:
    folders = list(module_attributes(module).get("__path__") or ())
    if file := module_file(module):
        folders.append(os.path.dirname(file))
    return folders


def _variables() -> dict[bytes, bytes]:
    # Reading the variables one by one through `os.environ` is slow under emulation.
    found = getattr(os.environ, "_data", os.environb)
    return {name: value for name, value in found.items() if not name.startswith(b"PYTEST_")}


def _threads() -> int:
    """Count the threads that a fork would lose. OpenBLAS, for one, stops its own before a fork."""
    if len(os.listdir("/proc/self/task")) > 1:
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task"))
