"""Flatbuffer tables, read with every offset checked. The `flatbuffers` package checks none."""

from typing import Any

from flatbuffers import packer

from endian.core.codec import decode
from endian.core.errors import LimitError, MalformedError
from endian.core.limits import Limits
from endian.serialization.files.mapped import Mapped
from endian.serialization.ort.tables import SCALARS, TABLES, VECTOR_TYPES
from endian.serialization.protobuf.wire import Span

# What visiting a table costs, in bytes of the budget: about the size of a small one.
_TABLE_COST = 16
# Writers share one copy of a name among its uses, so names count for less than their length.
_TEXT_DISCOUNT = 8


class Flatbuffer:
    """A flatbuffer with a budget for reads, because shared offsets can describe a vast tree."""

    def __init__(self, file: Mapped, limits: Limits) -> None:
        self.file, self.data, self.size = file, file.data, len(file)
        self._budget = limits.max_expansion * self.size

    def root(self, kind: str) -> "Table":
        return Table(self, kind, self.follow(0))

    def spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise LimitError(
                "its offsets loop or fan out, so that it describes many times its own size; raise "
                "the limit with Limits(max_expansion=...) or --max-expansion"
            )

    def check(self, start: int, length: int, what: str) -> None:
        if start < 0 or start + length > self.size:
            raise MalformedError(
                f"{what} lies at bytes {start:,} to {start + length:,}, but the file has "
                f"{self.size:,}: it is cut short or damaged"
            )

    def number(self, layout: Any, position: int) -> Any:
        if position < 0 or position + layout.size > self.size:
            self.check(position, layout.size, "a field")
        return layout.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        offset: int = self.number(packer.uoffset, position)
        if offset < 4:
            raise MalformedError(f"the offset at byte {position:,} points into itself")
        return position + offset

    def items(self, position: int, width: int) -> Span:
        """Follow the offset at `position` to a vector or string, and return its items' span."""
        start = self.follow(position) + 4
        length = self.number(packer.uoffset, start - 4) * width
        self.check(start, length, "a vector")
        return start, start + length

    def reference(self, kind: str, position: int) -> Any:
        """Follow the offset at `position`, and return a table, a string or a span of bytes."""
        if kind in TABLES:
            return Table(self, kind, self.follow(position))
        start, end = self.items(position, 1)
        self.spend((end - start) // (1 if kind == "data" else _TEXT_DISCOUNT))
        if kind != "text":
            return start, end
        try:
            return str(self.data[start:end], "utf-8")
        except UnicodeDecodeError:
            raise MalformedError(f"the text at byte {start:,} is not UTF-8") from None

    def vector(self, kind: str, position: int) -> list[Any]:
        element = VECTOR_TYPES.get(kind)
        width = 4 if element is None else element.dtype.itemsize
        start, end = self.items(position, width)
        self.spend(end - start)
        if element is None:
            return [self.reference(kind, at) for at in range(start, end, width)]
        data, count = self.file.view(start, end), (end - start) // width
        numbers: list[Any] = decode(data, element, (count,), "little", False).tolist()
        return numbers


class Table:
    """A flatbuffer table. `table[name]` is a field's value, or its default, "", [] or None."""

    __slots__ = ("_flat", "_position", "_slot_count", "_vtable", "kind")

    def __init__(self, flat: Flatbuffer, kind: str, position: int) -> None:
        flat.spend(_TABLE_COST)
        self._flat, self.kind, self._position = flat, kind, position
        self._vtable = position - flat.number(packer.soffset, position)
        size = flat.number(packer.voffset, self._vtable)
        flat.check(self._vtable, size, f"the vtable of a {kind}")
        self._slot_count = size // 2 - 2

    def __getitem__(self, name: str) -> Any:
        number, kind, is_vector, default = TABLES[self.kind][name]
        flat, offset = self._flat, self._offset(number)
        position = self._position + offset
        if is_vector:
            return flat.vector(kind, position) if offset else []
        if kind in SCALARS:
            return flat.number(SCALARS[kind].packer_type, position) if offset else default
        if not offset:
            return "" if kind == "text" else None
        return flat.reference(kind, position)

    def span(self, name: str, width: int) -> Span:
        """Return where the items of a vector lie, which take `width` bytes each."""
        offset = self._offset(TABLES[self.kind][name].number)
        start, end = self._flat.items(self._position + offset, width) if offset else (0, 0)
        self._flat.spend(end - start)
        return start, end

    def _offset(self, number: int) -> int:
        if number >= self._slot_count:
            return 0
        offset: int = packer.voffset.unpack_from(self._flat.data, self._vtable + 4 + 2 * number)[0]
        return offset

    def required(self, name: str) -> "Table":
        table: Table | None = self[name]
        if table is None:
            raise MalformedError(f"a {self.kind} table has no {name}")
        return table
