"""Check integers that are stored in a field wider than their type.

They are narrowed by value, and only then given a byte order. Swapping the wide slot first would
move the value into the half that narrowing drops, and turn int16 1 into 0.
"""

import numpy as np

from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType


def check_range(values: Array, low: int, high: int, element: ElementType, first: int = 0) -> None:
    """Refuse a value outside `low` to `high`. `first` is the position of `values[0]`."""
    if values.size and (int(values.min()) < low or int(values.max()) > high):
        info = np.iinfo(values.dtype)
        # The bounds get the values' type, since NumPy 1 compares mixed 64-bit types as floats.
        bounds = np.array([max(low, info.min), min(high, info.max)], values.dtype)
        index = int(np.argmax((values < bounds[0]) | (values > bounds[1])))
        raise MalformedError(
            f"entry {first + index} is {values.flat[index]}, "
            f"which does not fit {element} ({low} to {high})"
        )


def value_range(element: ElementType) -> tuple[int, int]:
    """Return the range that a wide field may hold for `element`.

    An integer is stored as its value, and any other type as its unsigned bit pattern.
    """
    if element is ElementType.BOOL:
        return 0, 1
    if element.kind == "int":
        return -(1 << element.bits - 1), (1 << element.bits - 1) - 1
    return 0, (1 << element.bits) - 1
