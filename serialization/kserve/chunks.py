"""Hold a message in pieces, so that a large tensor is copied at most once as it is sent."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from endian.core.codec import to_buffer
from endian.core.types import Array

# Small enough that a swapped piece is still in the CPU's cache when it is written.
PIECE = 1 << 18


class Deferred:
    """A contiguous array, whose little-endian bytes are made only as they are written."""

    def __init__(self, array: Array) -> None:
        self.flat = array.reshape(-1)

    def __len__(self) -> int:
        return self.flat.nbytes


Chunk: TypeAlias = bytes | memoryview | Deferred


def raw_chunk(array: Array) -> Chunk:
    if array.nbytes > PIECE and array.flags.c_contiguous:
        return Deferred(array)
    return to_buffer(array)


def size(chunks: Iterable[Chunk]) -> int:
    return sum(map(len, chunks))


def pieces(chunks: Iterable[Chunk]) -> Iterator[bytes | memoryview]:
    """Yield the bytes of `chunks`, in steps of `PIECE` at most."""
    for chunk in chunks:
        if isinstance(chunk, Deferred):
            step = PIECE // chunk.flat.itemsize
            for at in range(0, chunk.flat.size, step):
                yield to_buffer(chunk.flat[at : at + step])
        elif len(chunk) <= PIECE:
            yield chunk
        else:
            yield from (memoryview(chunk)[at : at + PIECE] for at in range(0, len(chunk), PIECE))


def join(chunks: Sequence[Chunk]) -> bytes:
    # BytesIO fills a `bytes` in place, and hands it over without a copy.
    out = io.BytesIO(bytes(size(chunks)))
    out.writelines(pieces(chunks))
    return out.getvalue()
