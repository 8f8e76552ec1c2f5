"""Imports that a warm parent holds for its children. Any Python from 3.10 runs this file.

A child notes what it imports, and the parent then imports as much of that as cannot go stale.
Those modules are kept out of `sys.modules` until a child asks for one, so that pytest sees nothing
as imported early, and so that the conditions of the import can be checked then.
"""

# ruff: noqa: PTH109, PTH112, PTH120, PTH208

import os
import sys
import warnings
from importlib import _bootstrap, import_module
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    # A module's name and file, and `sys.path` as it was imported.
    Noted = tuple[str, str, list[str]]

_STANDARD = os.path.dirname(os.path.realpath(os.__file__)) + "/"


class ImportUnit:
    """One import, with all that it imported in turn."""

    def __init__(self, name: str, modules: "dict[str, Any]", sought: "set[str]") -> None:
        self.name, self.modules = name, modules
        # The top-level names that it looked for, found or not.
        self.sought = {each for each in sought if "." not in each}
        self.standard = all(each.partition(".")[0] in sys.stdlib_module_names for each in modules)


class HeldImports:
    """`installed` are further folders of installed code. `root` is the checkout."""

    def __init__(self, root: str, installed: "Sequence[str]") -> None:
        self._root, self._installed = f"{os.path.realpath(root)}/", (_STANDARD, *installed)
        self._units: list[ImportUnit] = []
        self._owners: dict[str, int] = {}
        self._folders: dict[str, bool] = {}
        self._variables = _variables()
        self._path = sys.path[:]
        self._visible = 0

    def __contains__(self, name: str) -> bool:
        return name in self._owners or name in sys.modules

    def is_installed(self, file: str) -> bool:
        return self._is_installed_folder(os.path.dirname(file))

    def _is_installed_folder(self, folder: str) -> bool:
        if folder not in self._folders:
            real = f"{os.path.realpath(folder)}/"
            self._folders[folder] = real.startswith(self._installed) or "-packages/" in real
        return self._folders[folder]

    def add(self, noted: "Noted") -> ImportUnit:
        """Import a module, after the earlier ones as in the run that noted it."""
        name, _, path = noted
        self._show(len(self._units))
        before, sought = set(sys.modules), set[str]()
        sys.path[:] = path
        undo = _before_imports(sought.add)
        try:
            import_module(name)
        finally:
            undo()
        unit = ImportUnit(name, {n: m for n, m in sys.modules.items() if n not in before}, sought)
        self._owners |= dict.fromkeys(unit.modules, len(self._units))
        self._units.append(unit)
        self._visible += 1
        return unit

    def hide(self) -> None:
        for name in self._owners:
            sys.modules.pop(name, None)
        self._visible = 0
        sys.path[:] = self._path
        for folder in [f for f in sys.path_importer_cache if not self._is_installed_folder(f)]:
            del sys.path_importer_cache[folder]

    def try_out(self, candidates: "Iterable[Noted]", passed: "Callable[[], object]") -> None:
        """In a fork that is thrown away: import each, and end at the first that may not be held."""

        def audit(event: str, given: "tuple[Any, ...]") -> None:
            path = given[0] if event == "open" else given[1] if event == "import" else None
            if isinstance(path, str | bytes | os.PathLike) and self._may_change(os.fsdecode(path)):
                os._exit(0)

        sys.addaudithook(audit)
        threads = _threads()
        for noted in candidates:
            if noted[0] not in self:
                # A run's own filters would have applied to a warning.
                with warnings.catch_warnings(record=True) as warned:
                    warnings.simplefilter("always")
                    unit = self.add(noted)
                folders = [f for module in unit.modules.values() for f in _folders_of(module)]
                same = file_of(sys.modules[unit.name]) == noted[1] and sys.path == noted[2]
                if warned or not same or not all(map(self._is_installed_folder, folders)):
                    return
                if _variables() != self._variables or _threads() > threads:
                    return
            passed()

    def _may_change(self, path: str) -> bool:
        path = os.path.abspath(path.removeprefix(sys.pycache_prefix or ""))  # noqa: PTH100
        ours = path.endswith((".py", ".pyc", ".so")) or path.startswith(self._root)
        return ours and not self.is_installed(path)

    def hand_over(self, refuse: "Callable[[str], object]") -> "Callable[[], list[Noted]]":
        """In a child: serve its imports. The result lists those that the parent might add."""
        paths: dict[str, list[str]] = {}

        def importing(name: str) -> bool:
            if (owner := self._owners.get(name, -1)) >= self._visible:
                if unit := self._outdated(self._units[self._visible : owner + 1]):
                    refuse(unit.name)
                self._show(owner + 1)
                return True
            if name.partition(".")[0] in sys.stdlib_module_names or _variables() == self._variables:
                paths.setdefault(name, sys.path[:])
            return False

        _before_imports(importing)
        return lambda: [
            (name, file_of(sys.modules[name]), path)
            for name, path in list(paths.items())
            if name in sys.modules
        ]

    def _show(self, count: int) -> None:
        for unit in self._units[self._visible : count]:
            sys.modules.update(unit.modules)
        self._visible = count

    def _outdated(self, units: "list[ImportUnit]") -> "ImportUnit | None":
        """The first whose import might go otherwise now."""
        others = [f or os.getcwd() for f in sys.path if not self._is_installed_folder(f)]
        local = {n.partition(".")[0] for f in others if os.path.isdir(f) for n in os.listdir(f)}
        changed = any(not unit.standard for unit in units) and _variables() != self._variables
        for unit in units:
            replaced = sys.modules.keys() & (unit.modules.keys() | unit.sought)
            if any(self._owners.get(name, self._visible) >= self._visible for name in replaced):
                return unit
            if changed and not unit.standard:
                return unit
            for name in (unit.sought & local).difference(sys.builtin_module_names):
                spec = PathFinder.find_spec(name)
                hides = spec and (spec.origin or name not in unit.modules)
                if spec and hides and not self.is_installed(spec.origin or ""):
                    return unit
        return None


def file_of(module: object) -> str:
    """A lazy module would load if it were asked in the usual way."""
    found = _attributes(module).get("__file__")
    return found if isinstance(found, str) else ""


def _folders_of(module: object) -> "list[str]":
    folders = [*(_attributes(module).get("__path__") or ())]
    return folders + [os.path.dirname(file) for file in [file_of(module)] if file]


def _attributes(module: object) -> "dict[str, Any]":
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(os)) else {}


def _before_imports(hook: "Callable[[str], object]") -> "Callable[[], None]":
    """If `hook` returns true, it has put the module in place. A finder would run too late."""
    machinery: Any = _bootstrap
    load = machinery._find_and_load_unlocked

    def loading(name: str, *more: "Any") -> "Any":
        return sys.modules[name] if hook(name) else load(name, *more)

    # Under this name it is left out of tracebacks, and warnings look past it.
    loading.__code__ = loading.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    machinery._find_and_load_unlocked = loading
    return lambda: setattr(machinery, "_find_and_load_unlocked", load)


def _variables() -> "dict[bytes, bytes]":
    found = getattr(os.environ, "_data", {})  # Reading them one by one is slow under emulation.
    return {name: value for name, value in found.items() if not name.startswith(b"PYTEST_")}


def _threads() -> int:
    """Those that a fork would lose. OpenBLAS, for one, stops its own before a fork."""
    if len(os.listdir("/proc/self/task")) > 1:
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task"))
