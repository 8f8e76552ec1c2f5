"""Convert the arrays of a block-sparse matrix to and from row-major positions."""

from math import prod

import numpy as np

from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import Limits
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.sparse import elements
from endian.sparse.indices import check_bounds, check_distinct, flatten, matrix_shape, unflatten


def checked_block_shape(values: Array, indices: Array, shape: Shape) -> tuple[int, int]:
    empty = values.shape == indices.shape == (0,)
    if values.ndim < 3 and not empty:
        raise MalformedError(
            f"values must be [height, width, blocks], but found {list(values.shape)}"
        )
    block_shape = (1, 1) if empty else (values.shape[0], values.shape[1])
    grid = _grid(shape, block_shape)
    if empty:
        return block_shape
    count = prod(values.shape[2:])
    if indices.shape != (2, count):
        raise MalformedError(
            f"{count:,} blocks need indices of shape [2, {count}], but found {list(indices.shape)}"
        )
    check_bounds(indices[0], grid[0], "block row", "block")
    check_bounds(indices[1], grid[1], "block column", "block")
    check_distinct(flatten(list(indices), grid, count), grid, "blocks")
    return block_shape


def tile(
    values: Array,
    flat: Array,
    block_shape: tuple[int, int],
    shape: Shape,
    element: ElementType,
    limits: Limits,
) -> tuple[Array, Array]:
    """Return the blocks that hold `values`, whose positions are `flat`, and their indices."""
    grid = _grid(shape, block_shape)
    height, width = block_shape
    tiled = (grid[0], height, grid[1], width)
    block_row, row, block_column, column = unflatten(flat, tiled)
    used, block = np.unique(block_row * grid[1] + block_column, return_inverse=True)
    indices = np.stack(unflatten(used, grid))
    if (largest := int(indices.max(initial=0))) > np.iinfo(np.int32).max:
        raise UnsupportedError(f"the block index {largest} does not fit INT32: use larger blocks")
    tiles = elements.zeros((height, width, used.size), element, limits)
    elements.bits(tiles)[row, column, block] = elements.bits(values)
    return tiles, indices.astype(np.int32)


def untile(
    values: Array, indices: Array, block_shape: tuple[int, int], shape: Shape, element: ElementType
) -> tuple[Array, Array]:
    """Return the non-zero elements of the blocks and their positions, unsorted."""
    height, width = block_shape
    corners = indices.astype(np.int64).reshape(2, -1) * [[height], [width]]
    kept = np.flatnonzero(elements.nonzero(values, element))
    row, column, block = unflatten(kept, (height, width, corners.shape[1]))
    flat = (corners[0, block] + row) * shape[1] + corners[1, block] + column
    return elements.take(values.reshape(-1), kept), flat


def _grid(shape: Shape, block_shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = matrix_shape(shape, "a block-sparse tensor")
    height, width = matrix_shape(tuple(block_shape), "a block")
    if height < 1 or width < 1 or rows % height or columns % width:
        raise MalformedError(f"blocks of {[height, width]} do not tile the shape {list(shape)}")
    return rows // height, columns // width
