"""Package attributes that load on first use, so that importing a package costs nothing."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def lazy_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`.

    `homes` maps each name to the module that defines it, relative to the package. A name that
    maps to `.name` is that module itself.
    """

    def getattr_(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(homes[name], package)
        value = module if homes[name] == f".{name}" else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    def dir_() -> list[str]:
        return sorted({*vars(sys.modules[package]), *homes})

    return getattr_, dir_


def former_modules(package: str, *names: str) -> None:
    """Keep pickles loading that name these modules, which once defined `package`'s public names."""

    def getattr_(name: str) -> Any:
        if name not in sys.modules[package].__all__:
            raise AttributeError(f"{name!r} is not a public name of {package}")
        return getattr(sys.modules[package], name)

    for name in names:
        _stand_in(f"{package}.{name}", getattr_)


def moved_module(former: str, present: str, *names: str) -> None:
    """Keep pickles loading that hold parts of a public object, whose classes `names` moved."""
    _stand_in(former, lazy_names(former, dict.fromkeys(names, present))[0])


def _stand_in(name: str, getattr_: Callable[[str], Any]) -> None:
    module = ModuleType(name)
    vars(module).update(__getattr__=getattr_, __spec__=ModuleSpec(name, None))
    sys.modules[name] = module
