"""Packed varint fields, converted in bulk by NumPy."""

from collections.abc import Iterator

import numpy as np

from endian.core.errors import MalformedError
from endian.core.types import Array
from endian.serialization.protobuf.wire import LONGEST_VARINT

_CHUNK = 1 << 17


def count_varints(data: Array) -> int:
    """Return how many varints the bytes `data` hold."""
    if data.size and data[-1] > 127:
        raise MalformedError("the last varint of a packed field is cut short")
    steps = range(0, data.size, _CHUNK)
    return sum(int(np.count_nonzero(data[at : at + _CHUNK] < 128)) for at in steps)


def decode_varints(data: Array) -> Iterator[Array]:
    """Yield the varints in the bytes `data`, as successive uint64 arrays of bounded size."""
    position = 0
    while position < data.size:
        chunk = data[position : position + _CHUNK]
        ends = np.flatnonzero(chunk < 128)
        lengths = np.diff(ends, prepend=-1)
        if not ends.size or (longest := int(lengths.max())) > LONGEST_VARINT:
            raise MalformedError("a varint in a packed field is longer than 64 bits")
        # Work backwards from each varint's last byte, which holds its highest bits.
        values = chunk[ends].astype(np.uint64)
        for back in range(1, longest):
            longer = np.flatnonzero(lengths > back)
            low_bits = chunk[ends[longer] - back] & np.uint8(127)
            values[longer] = values[longer] << np.uint64(7) | low_bits
        yield values
        position += int(ends[-1]) + 1


def encode_varints(values: Array) -> bytes:
    """Return flat, native integers as a packed field. A negative one always takes ten bytes."""
    pieces = []
    for start in range(0, values.size, _CHUNK):
        rest = values[start : start + _CHUNK].astype(np.uint64)
        width = max(1, -(-int(rest.max()).bit_length() // 7))
        groups = np.empty((rest.size, width), np.uint8)
        used = np.ones((rest.size, width), np.bool_)
        for index in range(width):
            groups[:, index] = rest & np.uint64(127)
            rest >>= np.uint64(7)
            if index + 1 < width:
                used[:, index + 1] = rest != 0
        groups[:, :-1] |= used[:, 1:] * np.uint8(128)
        pieces.append(groups[used].tobytes())
    return b"".join(pieces)
