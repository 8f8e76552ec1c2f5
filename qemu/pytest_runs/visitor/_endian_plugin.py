"""endian's plugin, loaded from an installation that is not on this interpreter's path.

The package is called `_endian` here, so `import endian` in a test finds the project's own, or
nothing.
"""

import builtins
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_HOME = Path(__file__).parents[3]


def _import(name: str, *arguments: Any) -> ModuleType:
    return __import__(f"_{name}" if name.partition(".")[0] == "endian" else name, *arguments)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "_endian":
            return None
        spec = PathFinder.find_spec(name[1:], path or [str(_HOME.parent)])
        if spec and spec.origin:
            spec.name, spec.loader = name, _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
sys.modules[__name__] = import_module("_endian.qemu.plugin")
