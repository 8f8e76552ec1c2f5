"""Flatbuffer tables, written from plain values."""

from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import packer
from flatbuffers.builder import BuilderSizeError

from endian.core.codec import to_bytes
from endian.core.errors import LimitError
from endian.core.strings import encode_strings
from endian.core.types import Array, ElementType
from endian.serialization.ort.tables import SCALARS, TABLES, VECTOR_TYPES, check_storable

# Enough for any vector unit, so that a runtime can use mapped weights in place.
ALIGNMENT = 64


class FlatbufferWriter:
    """Builds a flatbuffer from its leaves up. A table refers to others by what `table` returned."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1024)
        self._strings: dict[str | bytes, int] = {}
        self._vtables: dict[tuple[int, ...], int] = {}

    def table(self, kind: str, /, **fields: Any) -> int:
        """Write a table, leaving out the fields that are None."""
        try:
            return self._table(kind, fields)
        except BuilderSizeError:
            raise LimitError("a flatbuffer holds at most 2 GiB, and this needs more") from None

    def tensor(self, name: str, array: Array, *, doc: str = "", offset: int | None = None) -> int:
        """Write `array`, or only its type and shape if its data is at `offset` in another file."""
        element = ElementType.of(array.dtype)
        check_storable(element)
        is_text = element is ElementType.STRING
        return self.table(
            "Tensor",
            name=name,
            doc_string=doc or None,
            dims=array.shape,
            type=int(element),
            raw=None if is_text or offset is not None else to_bytes(array),
            strings=encode_strings(array) if is_text else None,
            external_offset=offset,
        )

    def finish(self, root: int, identifier: bytes) -> memoryview:
        self._builder.Finish(root, identifier)
        return memoryview(self._builder.Bytes)[self._builder.Head() :]

    def _table(self, kind: str, fields: dict[str, Any]) -> int:
        builder, slots = self._builder, TABLES[kind]
        given = [(slots[name], value) for name, value in fields.items() if value is not None]
        children = [
            (slot, (self._vector if slot.is_vector else self._child)(slot.kind, value))
            for slot, value in given
        ]
        start, places = builder.Offset(), {}
        for slot, value in children:
            if slot.is_vector or slot.kind not in SCALARS:
                builder.PrependUOffsetTRelative(value)
            else:  # Write defaults too, since the builder would mistake -0.0 for one.
                builder.Prepend(SCALARS[slot.kind], value)
            places[slot.number] = builder.Offset()
        return self._end_table(start, places)

    def _end_table(self, start: int, places: dict[int, int]) -> int:
        """End a table. The builder's own `EndObject` shares vtables differently in each version."""
        builder = self._builder
        builder.PrependInt32(0)
        table: int = builder.Offset()
        offsets = [table - places.get(slot, table) for slot in range(max(places, default=-1) + 1)]
        vtable = (4 + 2 * len(offsets), table - start, *offsets)
        if vtable not in self._vtables:
            for number in reversed(vtable):
                builder.PrependUint16(number)
            self._vtables[vtable] = builder.Offset()
        distance = self._vtables[vtable] - table
        packer.soffset.pack_into(builder.Bytes, len(builder.Bytes) - table, distance)
        return table

    def _child(self, kind: str, value: Any) -> Any:
        if kind == "data":
            self._builder.Prep(ALIGNMENT, len(value))
            return self._builder.CreateByteVector(value)
        if kind in ("text", "blob"):
            if value not in self._strings:
                self._strings[value] = self._builder.CreateString(value)
            return self._strings[value]
        return value

    def _vector(self, kind: str, values: Any) -> int:
        builder = self._builder
        if kind == "edge":  # A struct of three 32-bit integers.
            builder.StartVector(12, len(values), 4)
            for number in reversed([number for edge in values for number in edge]):
                builder.PrependInt32(number)
        elif kind in VECTOR_TYPES:
            dtype = VECTOR_TYPES[kind].dtype
            data = to_bytes(np.array(values, dtype))
            builder.StartVector(dtype.itemsize, len(values), dtype.itemsize)
            builder.head -= len(data)
            builder.Bytes[builder.head : builder.head + len(data)] = data
        else:
            offsets = [self._child(kind, value) for value in values]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
