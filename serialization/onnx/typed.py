"""TensorProto's typed numeric fields, as arrays of entries: `int32_data` and its siblings."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from endian.core.byteorder import native
from endian.core.codec import as_bytes, to_bytes
from endian.core.errors import MalformedError
from endian.core.narrowing import check_range, value_range
from endian.core.packing import unpack
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType

# Each field's number in TensorProto, and the type of its entries.
FIELDS = {
    "float_data": (4, ElementType.FLOAT),
    "int32_data": (5, ElementType.INT32),
    "string_data": (6, ElementType.STRING),
    "int64_data": (7, ElementType.INT64),
    "double_data": (10, ElementType.DOUBLE),
    "uint64_data": (11, ElementType.UINT64),
}


def entry_type(element: ElementType) -> ElementType:
    return FIELDS[element.field][1]


def check_entry_count(found: int, element: ElementType, shape: Shape) -> None:
    halves = 2 if element.kind == "complex" else 1
    expected = -(-prod(shape) * halves // element.per_entry)
    if found != expected:
        raise MalformedError(
            f"{element} {list(shape)} needs {expected:,} entries in {element.field}, "
            f"but found {found:,}"
        )


def from_integers(chunks: Iterable[Array], count: int, element: ElementType, shape: Shape) -> Array:
    """The array held by `count` integer entries, which arrive in `chunks` to bound memory."""
    check_entry_count(count, element, shape)
    # Packed elements fill a byte, which a writer may have taken for a signed one.
    low, high = (-128, 255) if element.per_entry > 1 else value_range(element)
    narrowed = np.empty(count, _integer_view(element))
    done = 0
    for chunk in chunks:
        check_range(chunk, low, high, element, done)
        narrowed[done : done + chunk.size] = chunk
        done += chunk.size
    if element.per_entry > 1:
        narrowed = unpack(narrowed, element.bits, prod(shape))
    return narrowed.view(element.dtype).reshape(shape)


def to_integers(array: Array, element: ElementType) -> Array:
    """The entries that hold `array` in an integer field."""
    if element.per_entry > 1 or element is ElementType.BOOL:
        return as_bytes(to_bytes(array))
    entries = native(array).view(_integer_view(element)).reshape(-1)
    return entries & np.uint8((1 << element.bits) - 1) if element.bits < 8 else entries


def _integer_view(element: ElementType) -> np.dtype[Any]:
    signed = element.kind == "int" and element.per_entry == 1
    return np.dtype(f"{'i' if signed else 'u'}{element.dtype.itemsize}")
