"""Which compiled functions a statement may call, from the values that it uses."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

_HEAP_TYPE = 1 << 9
_FUNCTIONS = {"builtin_function_or_method", "cython_function_or_method", "fused_cython_function"}


def reached(value: Any, methods: Sequence[str]) -> list[str]:
    """Name the compiled functions that a statement calls by using `methods` of `value`."""
    kind = type(value)
    if kind.__name__ in (*_FUNCTIONS, "nb_func"):
        return [f"{value.__module__}.{value.__name__}"] if _is_compiled(value.__module__) else []
    if kind.__module__ == "ctypes" and kind.__name__ == "_FuncPtr":
        return [f"ctypes.{vars(value).get('__name__', 'function')}"]
    if kind.__name__ in ("CDLL", "FFILibrary", "Lib"):
        return [f"{kind.__module__}.{name}" for name in methods if not name.startswith("__")][:1]
    is_class = issubclass(kind, type)
    found = []
    for base in (value if is_class else kind).__mro__:
        # A compiled type may give its package as its module.
        static = not base.__flags__ & _HEAP_TYPE and _is_foreign(base.__module__)
        if static or _is_compiled(base.__module__):
            names = [f"{base.__name__}.{name}" for name in methods if name in vars(base)]
            if is_class:
                names.append(base.__name__)
            found += [f"{base.__module__}.{name}" for name in names]
    return found


def _is_foreign(module: object) -> bool:
    """Whether that names a module other than Python's and NumPy's, whose ways are known."""
    package = str(module).partition(".")[0]
    return package not in sys.stdlib_module_names and package != "numpy"


def _is_compiled(module: object) -> bool:
    found = sys.modules.get(str(module)) if _is_foreign(module) else None
    return type(found) is ModuleType and str(vars(found).get("__file__")).endswith(".so")
