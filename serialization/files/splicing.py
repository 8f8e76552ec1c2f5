"""Copy a file with some of its bytes replaced."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from endian.core.errors import MalformedError
from endian.serialization.files.external import Extent
from endian.serialization.files.mapped import Mapped

Piece = bytes | memoryview


class Edit(NamedTuple):
    """Replaces the bytes from `start` to `end` with `size` others, made by `pieces`."""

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
    """Yield the contents of `file` with `edits` applied, a few megabytes at a time."""
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        if edit.start < position:
            raise MalformedError(f"two of its parts overlap at byte {edit.start:,}")
        yield from Extent(file, position, edit.start).chunks()
        yield from edit.pieces()
        position = edit.end
    yield from Extent(file, position, len(file)).chunks()
