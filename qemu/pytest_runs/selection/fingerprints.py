"""Whether a long-lived value has changed, found without running any of its code."""

import gc
from collections.abc import Callable
from types import FunctionType, ModuleType

from endian.qemu.pytest_runs.selection.causes import module_of

_DEPTH, _BREADTH = 4, 200
_CONTAINERS = {dict, list, set, bytearray}
# Objects of other trusted modules, such as loggers, change all the time and hold no results.
_HOLDERS = {"builtins", "collections", "functools", "types", "weakref", "_thread", "_io"}


class Fingerprints:
    def __init__(self, is_trusted: Callable[[str], bool]) -> None:
        self._is_trusted = is_trusted

    def of(self, value: object) -> int:
        """The identities of what it holds, some way down. That includes a function's cache."""
        found, level = [id(value)], [value]
        for _ in range(_DEPTH):
            level = [part for each in level for part in self._parts(each, found)]
            if not level:
                break
            found.append(hash(tuple(map(id, level))))
            del level[_BREADTH:]
        return hash(tuple(found))

    def can_change(self, value: object) -> bool:
        kind = type(value)
        if issubclass(kind, (type, ModuleType)):
            return False
        return kind in _CONTAINERS or module_of(kind) == "collections" or self._is_users(kind)

    def _is_users(self, kind: type) -> bool:
        return not self._is_trusted(module_of(kind))

    def _parts(self, value: object, sizes: list[int]) -> list[object]:
        kind = type(value)
        if kind in (str, int, bytes):
            return []
        if type(value) is FunctionType:
            held = (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
            return list(filter(None, held))
        if kind in _CONTAINERS or kind is tuple:
            sizes.append(size := len(value))  # type: ignore[arg-type]
            if size > _BREADTH:
                return []
            if type(value) is bytearray:
                sizes.append(hash(bytes(value)))
            if type(value) is dict and "__builtins__" in value:  # A module's variables.
                return []
        elif issubclass(kind, (type, ModuleType)) or not (
            module_of(kind) in _HOLDERS or self._is_users(kind)
        ):
            return []
        return gc.get_referents(value)
