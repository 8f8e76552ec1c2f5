"""Read the numbers, strings and arrays of a GGUF header, with every length checked."""

from struct import Struct
from typing import Any

from endian.core.byteorder import ByteOrder, number_layout, reordered
from endian.core.codec import as_bytes, decode
from endian.core.errors import MalformedError
from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.serialization.files.mapped import Mapped
from endian.serialization.gguf.types import ARRAY, BOOL, NUMBER_TYPES, STRING

# The fewest bytes that a value takes: a length, or a type and a length.
_SMALLEST = {STRING: 8, ARRAY: 12} | {kind: each.nbytes(1) for kind, each in NUMBER_TYPES.items()}


class HeaderCursor:
    def __init__(self, file: Mapped, order: ByteOrder, limits: Limits, position: int) -> None:
        self.position, self.order = position, order
        self._file, self._data, self._limits = file, file.data, limits
        self._end = min(len(file), limits.max_header_bytes)
        self._u32, self._u64 = number_layout("I", order), number_layout("Q", order)

    def u32(self) -> int:
        return self._number(self._u32)

    def u64(self) -> int:
        return self._number(self._u64)

    def count(self, what: str, smallest: int) -> int:
        """Read a count of items, and check that the file has room for `smallest` bytes for each."""
        count = self.u64()
        if self.position + count * smallest > self._end:
            self._refuse(self.position + count * smallest, f"{count:,} {what}")
        return count

    def text(self) -> str:
        """Read a string. Bytes that are not UTF-8, as in some vocabularies, become surrogates."""
        start = self._advance(self.count("bytes of text", 1))
        return str(self._data[start : self.position], "utf-8", "surrogateescape")

    def skip(self, kind: int, count: int = 1, depth: int = 0) -> None:
        """Pass over `count` values of the metadata type `kind`."""
        if kind == STRING:
            self._skip_texts(count)
        elif kind == ARRAY:
            self._limits.check("max_depth", depth, "the nesting of arrays")
            for _ in range(count):
                self.skip(*self._array_head(), depth + 1)
        else:
            self._skip_numbers(NUMBER_TYPES[kind], count)

    def values(self, kind: int, count: int = 1) -> list[Any]:
        """Read `count` values of the metadata type `kind`, which `skip` has already checked."""
        if kind == STRING:
            return [self.text() for _ in range(count)]
        if kind == ARRAY:
            return [self.values(*self._array_head()) for _ in range(count)]
        element = NUMBER_TYPES[kind]
        data = self._file.view(self._advance(element.nbytes(count)), self.position)
        numbers = decode(data, element, (count,), self.order, False)
        values: list[Any] = (numbers != 0 if kind == BOOL else numbers).tolist()
        return values

    def kind(self) -> int:
        if (kind := self.u32()) not in _SMALLEST:
            raise MalformedError(f"{kind} is not a type of GGUF metadata")
        return kind

    def _array_head(self) -> tuple[int, int]:
        kind = self.kind()
        return kind, self.count("items of an array", _SMALLEST[kind])

    def _number(self, layout: Struct) -> int:
        number: int = layout.unpack_from(self._data, self._advance(layout.size))[0]
        return number

    def _skip_numbers(self, element: ElementType, count: int) -> None:
        self._advance(element.nbytes(count))

    def _skip_texts(self, count: int) -> None:
        # A vocabulary has hundreds of thousands, so this loop is most of opening a file.
        data, length_at, last = self._data, self._u64.unpack_from, self._end - 8
        position = self.position
        for _ in range(count):
            if position > last:
                self._refuse(position + 8, "a text")
            position += 8 + length_at(data, position)[0]
        self._advance(position - self.position)

    def _advance(self, size: int) -> int:
        start, self.position = self.position, self.position + size
        if self.position > self._end:
            self._refuse(self.position, "a value")
        return start

    def _refuse(self, end: int, what: str) -> None:
        if end > len(self._file):
            raise MalformedError(
                f"with {what}, the GGUF header would reach byte {end:,}, but the file has "
                f"{len(self._file):,}: it is cut short or damaged"
            )
        self._limits.check("max_header_bytes", end, f"with {what}, the header's size")


class ReorderingCursor(HeaderCursor):
    """Walks a header that is already checked, and writes its numbers to `copy` in another order."""

    def __init__(
        self, file: Mapped, order: ByteOrder, limits: Limits, copy: bytearray, wanted: ByteOrder
    ) -> None:
        super().__init__(file, order, limits, 0)
        self._copy, self._wanted = copy, wanted
        self._writers = {4: number_layout("I", wanted), 8: number_layout("Q", wanted)}

    def _number(self, layout: Struct) -> int:
        number = super()._number(layout)
        self._writers[layout.size].pack_into(self._copy, self.position - layout.size, number)
        return number

    def _skip_numbers(self, element: ElementType, count: int) -> None:
        start = self._advance(element.nbytes(count))
        stored = self._file.view(start, self.position)
        numbers = reordered(stored, element, self.order, self._wanted)
        as_bytes(self._copy)[start : self.position] = numbers

    def _skip_texts(self, count: int) -> None:
        position = self.position
        data, length_at, put = self._data, self._u64.unpack_from, self._writers[8].pack_into
        for _ in range(count):
            (length,) = length_at(data, position)
            put(self._copy, position, length)
            position += 8 + length
        self.position = position
