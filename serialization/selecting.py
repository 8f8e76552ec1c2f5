"""Apply a NumPy index to a stored tensor, without decoding the rest of it."""

from collections.abc import Callable
from functools import partial
from math import lcm, prod
from typing import Any

import numpy as np

from endian.core.blocks import BlockType, StoredType, item_bytes
from endian.core.byteorder import ByteOrder
from endian.core.codec import as_bytes, decode
from endian.core.limits import Limits
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.serialization.files.external import Extent
from endian.sparse import Coo


def select_stored(
    extent: Extent, element: StoredType, shape: Shape, order: ByteOrder, key: Any
) -> Any:
    """Return what `key` picks from the values that `extent` holds."""
    if isinstance(element, ElementType) and element.bits < 8:
        if shape and 0 not in shape:
            return _by_rows(key, shape[0], partial(_packed_rows, extent, element, shape))
        return decode(extent.view(), element, shape, order, False)[key]
    if isinstance(element, BlockType) and _names_fields(key):
        return decode(extent.view(), element, shape, order, False)[key]
    extent.file.check_size()
    # NumPy indexes the items as opaque bytes, so that only the chosen ones are decoded.
    per_item = element.block_size if isinstance(element, BlockType) else 1
    items = as_bytes(extent.file.data)[extent.start : extent.end].view(f"V{item_bytes(element)}")
    picked = items.reshape((*shape[:-1], shape[-1] // per_item) if shape else ())[key]
    extent.file.touch(picked.nbytes)
    data = np.ascontiguousarray(picked).reshape(-1).view(np.uint8)
    values = decode(data, element, (picked.size * per_item,), order, False).reshape(picked.shape)
    return values if isinstance(picked, np.ndarray) else values[()]


def select_sparse(coo: Coo, limits: Limits, key: Any) -> Any:
    """Return what `key` picks from the dense value of `coo`."""
    if not coo.shape or 0 in coo.shape:
        return coo.to_dense(limits=limits)[key]
    coo, row_size = coo.sorted(index_dtype=np.int64), prod(coo.shape[1:])

    def read(start: int, stop: int) -> Array:
        kept = slice(*np.searchsorted(coo.indices, [start * row_size, stop * row_size]))
        positions, shape = coo.indices[kept] - start * row_size, (stop - start, *coo.shape[1:])
        return Coo(coo.values[kept], positions, shape, limits=limits).to_dense(limits=limits)

    return _by_rows(key, coo.shape[0], read)


def _names_fields(key: Any) -> bool:
    return isinstance(key[0] if isinstance(key, list) and key else key, str)


def _by_rows(key: Any, count: int, read: Callable[[int, int], Array]) -> Any:
    """Apply `key` to an array of `count` rows, calling `read(start, stop)` for those it needs."""
    if not isinstance(key, tuple):
        key = (key,)
    first, *rest = key or (...,)
    if isinstance(first, slice):
        if not (rows := range(count)[first]):
            return read(0, 0)[(first, *rest)]
        low, high = sorted((rows[0], rows[-1]))
        return read(low, high + 1)[(slice(None, None, rows.step), *rest)]
    numbers = np.asarray(first)
    if numbers.dtype == bool and numbers.shape == (count,):
        numbers = np.flatnonzero(numbers)
    if numbers.dtype.kind not in "iu":
        return read(0, count)[key]
    for end in (int(numbers.min(initial=0)), int(numbers.max(initial=0))):
        if not -count <= end < count:
            raise IndexError(f"index {end} is out of bounds for axis 0 with size {count}")
    distinct, places = np.unique(numbers.astype(np.int64) % count, return_inverse=True)
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct) != 1) + 1)
    parts = [read(int(run[0]), int(run[-1]) + 1) if run.size else read(0, 0) for run in runs]
    return np.concatenate(parts)[(places.reshape(numbers.shape), *rest)]


def _packed_rows(
    extent: Extent, element: ElementType, shape: Shape, start: int, stop: int
) -> Array:
    """Decode rows of a sub-byte type. A row may start inside a byte, so decoding starts earlier."""
    first, end = start * prod(shape[1:]), stop * prod(shape[1:])
    before = first - first % (lcm(element.bits, 8) // element.bits)
    data = extent.file.view(*(extent.start + element.nbytes(each) for each in (before, end)))
    values = decode(data, element, (end - before,), "little", False)
    return values[first - before :].reshape(stop - start, *shape[1:])
