"""Which compiled functions a statement may call, from the values that it uses."""

import sys
from collections.abc import Sequence
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

_HEAP_TYPE = 1 << 9
_FUNCTIONS = {
    "builtin_function_or_method",
    "cython_function_or_method",
    "fused_cython_function",
    "nb_func",
}
_PLAIN = {int, str, bool, bytes, FunctionType, list, dict, tuple, type(None)}
_DESCRIPTORS = (ClassMethodDescriptorType, MethodDescriptorType, WrapperDescriptorType)


def reached(value: Any, methods: Sequence[str]) -> list[str]:
    """Name the compiled functions that a statement calls by using `methods` of `value`."""
    kind = type(value)
    if kind in _PLAIN:
        return []
    if kind.__name__ in _FUNCTIONS:
        return _function(value)
    if kind.__module__ == "ctypes" and kind.__name__ == "_FuncPtr":
        return [f"ctypes.{vars(value).get('__name__', 'function')}"]
    if kind.__name__ in ("CDLL", "FFILibrary", "Lib"):
        return [f"{kind.__module__}.{name}" for name in methods if not name.startswith("__")][:1]
    is_class = issubclass(kind, type)
    found = []
    for base in (value if is_class else kind).__mro__:
        if _is_compiled_class(base, methods):
            names = [f"{base.__name__}.{name}" for name in methods if name in vars(base)]
            if is_class:
                names.append(base.__name__)
            found += [f"{base.__module__}.{name}" for name in names]
    return found


def _function(function: Any) -> list[str]:
    """Name a compiled function by its module, or a bound method by its owner's class."""
    module, owner = function.__module__, getattr(function, "__self__", None)
    if not module and type(owner) is ModuleType:
        module = owner.__name__
    if not module:
        return [] if owner is None else reached(owner, [function.__name__])
    return [f"{module}.{function.__name__}"] if _is_foreign(module) else []


def _is_compiled_class(kind: type, methods: Sequence[str]) -> bool:
    """Whether a class is compiled. Its `__module__` may be its package, or PyO3's `builtins`."""
    module = kind.__module__
    if not kind.__flags__ & _HEAP_TYPE:
        return _is_foreign(module)
    if not _is_foreign(module) and (module != "builtins" or issubclass(kind, BaseException)):
        return False
    members = [vars(kind).get(name) for name in ("__new__", *methods)]
    return _is_compiled(module) or any(_compiled_owner(each) is kind for each in members)


def _compiled_owner(member: Any) -> object:
    """The class for which this member was compiled, if it was."""
    if type(member) is BuiltinFunctionType:
        return member.__self__
    return member.__objclass__ if type(member) in _DESCRIPTORS else None


def _is_foreign(module: object) -> bool:
    """Whether that names a module other than Python's and NumPy's, whose ways are known."""
    package = str(module).partition(".")[0]
    return package not in sys.stdlib_module_names and package != "numpy"


def _is_compiled(module: object) -> bool:
    found = sys.modules.get(str(module))
    return type(found) is ModuleType and str(vars(found).get("__file__")).endswith(".so")
