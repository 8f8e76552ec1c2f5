"""Read and write TensorProto's typed fields: `int32_data`, `float_data` and the like."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from endian.core.byteorder import native
from endian.core.codec import as_bytes, decode, frozen, to_bytes
from endian.core.errors import MalformedError
from endian.core.narrowing import check_range, value_range
from endian.core.packing import unpack
from endian.core.shapes import Shape
from endian.core.strings import decode_strings
from endian.core.types import Array, ElementType
from endian.serialization.files.external import Extent
from endian.serialization.files.mapped import Mapped
from endian.serialization.protobuf import wire
from endian.serialization.protobuf.varints import count_varints, decode_varints
from endian.serialization.stored import DenseData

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
    """Decode `count` integer entries, which arrive in `chunks` to bound memory."""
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
    """Return the entries that hold `array` in an integer field."""
    if element.per_entry > 1 or element is ElementType.BOOL:
        return as_bytes(to_bytes(array))
    entries = native(array).view(_integer_view(element)).reshape(-1)
    return entries & np.uint8((1 << element.bits) - 1) if element.bits < 8 else entries


def _integer_view(element: ElementType) -> np.dtype[Any]:
    signed = element.kind == "int" and element.per_entry == 1
    return np.dtype(f"{'i' if signed else 'u'}{element.dtype.itemsize}")


@dataclass(slots=True)
class TypedData(DenseData):
    """An array in a typed field. Each span is a string, a packed run of numbers or one number."""

    form = "typed"
    element: ElementType
    file: Mapped
    spans: list[wire.Span]

    def extent(self) -> Extent | None:
        if entry_type(self.element).kind != "float" or len(self.spans) != 1:
            return None
        start, end = self.spans[0]
        self._check_floats(end - start)
        return Extent(self.file, start, end)

    def read(self, copy: bool) -> Array:
        entry = entry_type(self.element)
        if entry is ElementType.STRING:
            array = decode_strings(self._pieces(), self.shape)
        elif entry.kind == "float":
            data = self._joined()
            self._check_floats(data.size)
            return decode(data, self.element, self.shape, "little", copy)
        else:
            data = self._joined()
            count = count_varints(data)
            array = from_integers(_integers(data, entry), count, self.element, self.shape)
        return array if copy else frozen(array)

    def _check_floats(self, size: int) -> None:
        count, rest = divmod(size, self.element.swap_width)
        if rest:
            raise MalformedError(f"the last entry of {self.element.field} is cut short")
        check_entry_count(count, self.element, self.shape)

    def _pieces(self) -> list[bytes]:
        self.file.check_size()
        data = self.file.data
        return [bytes(data[start:end]) for start, end in self.spans]

    def _joined(self) -> Array:
        if len(self.spans) == 1:
            return self.file.view(*self.spans[0])
        return as_bytes(b"".join(self._pieces()))


def _integers(data: Array, entry: ElementType) -> Iterator[Array]:
    # Protobuf keeps the low bits of a varint, in two's complement.
    return (chunk.astype(entry.dtype, copy=False) for chunk in decode_varints(data))
