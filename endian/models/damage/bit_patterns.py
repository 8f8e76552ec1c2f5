"""Read bytes as numbers or bit patterns, and convert exactly between a type and narrower ones.

Data is little-endian bytes on both sides. NaNs are converted bit by bit, because a reversed value
is often one, and a processor would change it.
"""

from functools import cache

import numpy as np

from endian.core.codec import as_bytes, decode, to_buffer
from endian.core.types import Array, ElementType

MANTISSA_BITS = {
    ElementType.FLOAT16: 10,
    ElementType.BFLOAT16: 7,
    ElementType.FLOAT: 23,
    ElementType.DOUBLE: 52,
}
_UNSIGNED = {
    1: ElementType.UINT8,
    2: ElementType.UINT16,
    4: ElementType.UINT32,
    8: ElementType.UINT64,
}


def numbers(data: Array, element: ElementType) -> Array:
    """Return the bytes `data` as a flat native array."""
    return decode(data, element, (data.size * 8 // element.bits,), "little", False)


def patterns(data: Array, width: int) -> Array:
    """Return the bytes `data` as native unsigned integers of `width` bytes."""
    return numbers(data, _UNSIGNED[width])


def stored(array: Array) -> Array:
    """Return an array's little-endian bytes. This is the inverse of `numbers` and `patterns`."""
    return as_bytes(to_buffer(array))


def unit_type(element: ElementType) -> ElementType:
    """Return the type that is reversed as one unit: a complex number's half, or `element`."""
    if element.kind != "complex":
        return element
    return ElementType.FLOAT if element.bits == 64 else ElementType.DOUBLE


def infinity(element: ElementType) -> int:
    """Return the bit pattern of infinity. Greater magnitudes are NaNs."""
    return (1 << element.bits - 1) - (1 << MANTISSA_BITS[element])


@cache
def sources(element: ElementType) -> tuple[ElementType, ...]:
    """Return the types with a byte order that `element` holds every value of, the widest first."""
    unit = unit_type(element)
    found = [each for each in ElementType if each.kind == unit.kind and 8 < each.bits < unit.bits]
    return tuple(sorted(found, key=lambda each: -each.bits))


def widened(data: Array, narrow: ElementType, element: ElementType) -> Array:
    return _converted(data, narrow, unit_type(element))


def narrowed(data: Array, element: ElementType, narrow: ElementType) -> Array | None:
    """Convert `data` to the type `narrow`, or return None if that would change a value."""
    unit = unit_type(element)
    if unit.kind == "float" and data[:: unit.swap_width].any():
        return None  # Widening always leaves the lowest byte empty.
    result = _converted(data, unit, narrow)
    return result if np.array_equal(_converted(result, narrow, unit), data) else None


def quiet_nans(data: Array, element: ElementType) -> tuple[int, int]:
    """Return how many of the floats in `data` are quiet NaNs, and how many are NaNs at all."""
    unit = unit_type(element)
    bits = patterns(data, unit.swap_width)
    nans = bits[_is_nan(bits, unit)]
    quiet = nans & bits.dtype.type(1 << MANTISSA_BITS[unit] - 1)
    return int(np.count_nonzero(quiet)), nans.size


def _converted(data: Array, source: ElementType, target: ElementType) -> Array:
    with np.errstate(all="ignore"):
        result = numbers(data, source).astype(target.dtype)
    if source.kind == "float":
        bits = patterns(data, source.swap_width)
        if (nans := _is_nan(bits, source)).any():
            wide = bits[nans].astype(np.uint64)
            sign = wide >> np.uint64(source.bits - 1) << np.uint64(target.bits - 1)
            # The payload keeps its place at the top of the mantissa.
            payload = wide << np.uint64(64 - MANTISSA_BITS[source])
            payload >>= np.uint64(64 - MANTISSA_BITS[target])
            result.view(f"u{target.swap_width}")[nans] = (
                sign | np.uint64(infinity(target)) | payload
            )
    return stored(result)


def _is_nan(bits: Array, element: ElementType) -> Array:
    scalar = bits.dtype.type
    found: Array = bits & scalar((1 << element.bits - 1) - 1) > scalar(infinity(element))
    return found
