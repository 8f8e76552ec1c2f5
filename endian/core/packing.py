"""Sub-byte elements, packed from the lowest bit of each byte upwards on every host."""

from collections.abc import Iterator
from math import lcm

import numpy as np

from endian.core.types import Array

# Groups a step: small enough that the temporaries stay in the CPU's cache.
_STEP = 1 << 16


def pack(codes: Array, bits: int, out: Array) -> None:
    """Pack the low `bits` of each byte of flat `codes` into the bytes `out`. Padding is zero."""
    per_group, group_bytes = _group(bits)
    for start, stop in _steps(codes.size, per_group):
        source = _rows(codes[start * per_group : stop * per_group], per_group)
        source = source & np.uint8((1 << bits) - 1)
        packed = np.zeros((group_bytes, stop - start), np.uint8)
        for index in range(per_group):
            byte, shift = divmod(index * bits, 8)
            # NumPy multiplies bytes several times faster than it shifts them.
            packed[byte] |= source[:, index] * np.uint8(1 << shift)
            if shift + bits > 8:
                packed[byte + 1] |= source[:, index] >> np.uint8(8 - shift)
        target = out[start * group_bytes : stop * group_bytes]
        for byte in range(group_bytes):
            column = target[byte::group_bytes]
            column[:] = packed[byte, : column.size]


def unpack(data: Array, bits: int, count: int) -> Array:
    """The first `count` codes in the bytes `data`, one to a byte."""
    per_group, group_bytes = _group(bits)
    codes = np.empty(count, np.uint8)
    for start, stop in _steps(count, per_group):
        source = _rows(data[start * group_bytes : stop * group_bytes], group_bytes)
        target = codes[start * per_group : stop * per_group]
        for index in range(per_group):
            byte, shift = divmod(index * bits, 8)
            part = source[:, byte] >> np.uint8(shift) if shift else source[:, byte]
            if shift + bits > 8:
                part |= source[:, byte + 1] * np.uint8(1 << (8 - shift))
            column = target[index::per_group]
            column[:] = part[: column.size]
        target &= np.uint8((1 << bits) - 1)
    return codes


def _group(bits: int) -> tuple[int, int]:
    """The elements and bytes in the shortest run that ends on a byte boundary."""
    return lcm(bits, 8) // bits, lcm(bits, 8) // 8


def _steps(count: int, per_group: int) -> Iterator[tuple[int, int]]:
    groups = -(-count // per_group)
    for start in range(0, groups, _STEP):
        yield start, min(start + _STEP, groups)


def _rows(flat: Array, width: int) -> Array:
    if padding := -flat.size % width:
        flat = np.concatenate([flat, np.zeros(padding, np.uint8)])
    return flat.reshape(-1, width)
