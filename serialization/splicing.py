"""Copying a file with some of its bytes replaced, and protobuf's lengths kept true."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from endian.core.errors import MalformedError
from endian.serialization import wire
from endian.serialization.external import Extent
from endian.serialization.mapped import Mapped

Piece = bytes | memoryview


class Edit(NamedTuple):
    """The bytes from `start` to `end` give way to `size` others, which are made when needed."""

    start: int
    end: int
    size: int
    pieces: Callable[[], Iterable[Piece]]

    @classmethod
    def of(cls, start: int, end: int, data: bytes) -> "Edit":
        return cls(start, end, len(data), lambda: [data])

    @property
    def growth(self) -> int:
        return self.size - (self.end - self.start)


def edited(file: Mapped, edits: Iterable[Edit]) -> Iterator[Piece]:
    """All of `file` with `edits` made, a few megabytes at a time."""
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        if edit.start < position:
            raise MalformedError(f"two of its parts overlap at byte {edit.start:,}")
        yield from Extent(file, position, edit.start).chunks()
        yield from edit.pieces()
        position = edit.end
    yield from Extent(file, position, len(file)).chunks()


def with_lengths(file: Mapped, edits: Sequence[Edit]) -> list[Edit]:
    """`edits`, and those that correct the length of each protobuf field around them.

    An edit that changes size replaces either a field's whole value, or whole fields.
    """
    resizing = sorted((edit for edit in edits if edit.growth), key=lambda edit: edit.start)
    lengths: list[Edit] = []
    if resizing:
        _resize(file, 0, len(file), resizing, lengths)
    return [*edits, *lengths]


def _resize(file: Mapped, start: int, end: int, edits: list[Edit], lengths: list[Edit]) -> int:
    """Add to `lengths` for the message from `start` to `end`. Returns how much they add to it."""
    found = wire.fields(file.data, start, end)
    file.touch()
    starts = [field[1] for field in found]
    inside: dict[wire.Field, list[Edit]] = {}
    for edit in edits:
        field = found[bisect_right(starts, edit.start) - 1]
        if field[0] & 7 == wire.LENGTH and field[1] <= edit.start < field[2]:
            inside.setdefault(field, []).append(edit)
    growth = 0
    for (_, first, last), inner in inside.items():
        is_value = (inner[0].start, inner[0].end) == (first, last)
        deeper = 0 if is_value else _resize(file, first, last, inner, lengths)
        length = wire.encode_varint(last - first + deeper + sum(edit.growth for edit in inner))
        prefix = first - 1
        while file.data[prefix - 1] > 127:  # The tag's last byte, before the length, is below this.
            prefix -= 1
        lengths.append(Edit.of(prefix, first, length))
        growth += deeper + lengths[-1].growth
    return growth
