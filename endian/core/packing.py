"""Sub-byte elements, packed from the lowest bit of each byte upwards on every host.

A group is the shortest run of elements that ends on a byte boundary. Unpacked, it is two or four
bytes, which are handled as one little-endian word so that NumPy can use its vector loops.
"""

from collections.abc import Iterator
from math import lcm
from typing import Any

import numpy as np

from endian.core.byteorder import HOST
from endian.core.types import Array

# The number of groups in one step: few enough that the temporaries stay in the CPU's cache.
_STEP = 1 << 15


def pack(codes: Array, bits: int, out: Array) -> None:
    """Pack the low `bits` of each byte of flat `codes` into the bytes `out`. Padding is zero."""
    per_group, group_bytes, word = _group(bits)
    for start, stop in _steps(codes.size, per_group):
        source = _padded(codes[start * per_group : stop * per_group], per_group)
        target = out[start * group_bytes : stop * group_bytes]
        if group_bytes == 1:
            _gather(_one_byte_each(source, bits), target)
            continue
        words = source.view(word).astype(word.type, copy=False)
        packed = words & word.type((1 << bits) - 1)
        for shift, mask in _fields(bits):
            packed |= (words >> word.type(shift)) & word.type(mask)
        packed_bytes = packed.astype(word, copy=False).view(np.uint8)
        for byte in range(group_bytes):
            column = target[byte::group_bytes]
            _gather(packed_bytes[byte::per_group][: column.size], column)


def _gather(strided: Array, target: Array) -> None:
    """Copy bytes with a ufunc. On s390x, NumPy's own strided copy is several times slower."""
    np.bitwise_or(strided, strided, out=target)


def _one_byte_each(codes: Array, bits: int) -> Array:
    """Pack groups that fit one byte. One multiplication moves all their fields to the top byte."""
    count = 8 // bits
    # Each element's place in a native word, in bytes from the low end.
    places = range(count) if HOST == "little" else range(count - 1, -1, -1)
    factor = sum(1 << 8 * (count - 1 - place) + bits * at for at, place in enumerate(places))
    words = (codes & np.uint8((1 << bits) - 1)).view(f"u{count}")
    words *= words.dtype.type(factor)
    return words.view(np.uint8)[places.index(count - 1) :: count]


def unpack(data: Array, bits: int, count: int) -> Array:
    """Return the first `count` codes in the bytes `data`, one to a byte."""
    per_group, group_bytes, word = _group(bits)
    groups = np.empty(-(-count // per_group), word)
    for start, stop in _steps(count, per_group):
        source = _padded(data[start * group_bytes : stop * group_bytes], group_bytes)
        packed = source[::group_bytes].astype(word.type)
        for byte in range(1, group_bytes):
            packed |= source[byte::group_bytes].astype(word.type) << word.type(8 * byte)
        words = packed & word.type((1 << bits) - 1)
        for shift, mask in _fields(bits):
            words |= (packed & word.type(mask)) << word.type(shift)
        groups[start:stop] = words
    return groups.view(np.uint8)[:count]


def _group(bits: int) -> tuple[int, int, np.dtype[Any]]:
    """Return the number of elements in a group, its packed size, and its type when unpacked."""
    per_group = lcm(bits, 8) // bits
    return per_group, lcm(bits, 8) // 8, np.dtype(f"<u{per_group}")


def _fields(bits: int) -> Iterator[tuple[int, int]]:
    """Yield the shift and the packed mask of each element of a group but the first."""
    for index in range(1, lcm(bits, 8) // bits):
        yield index * (8 - bits), ((1 << bits) - 1) << index * bits


def _steps(count: int, per_group: int) -> Iterator[tuple[int, int]]:
    groups = -(-count // per_group)
    for start in range(0, groups, _STEP):
        yield start, min(start + _STEP, groups)


def _padded(flat: Array, width: int) -> Array:
    if padding := -flat.size % width:
        return np.concatenate([flat, np.zeros(padding, np.uint8)])
    return np.ascontiguousarray(flat)
