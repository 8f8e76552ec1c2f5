"""Block-sparse matrices: dense tiles on a regular grid."""

from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape, ShapeLike
from endian.sparse import elements
from endian.sparse.base import SparseTensor, matrix_shape
from endian.sparse.coo import Coo, trusted_coo
from endian.sparse.indices import check_bounds, check_distinct, flatten, unflatten


class BlockSparse(SparseTensor):
    """`values[:, :, k]` is the block in grid row `indices[0, k]` and grid column `indices[1, k]`.

    As in onnxruntime, the blocks are counted over every axis of `values` from the third on, and
    both arrays may be of shape [0] when nothing is stored. Conversions make int32 indices.
    """

    block_shape: tuple[int, int]

    def __init__(
        self,
        values: npt.ArrayLike,
        indices: npt.ArrayLike,
        shape: ShapeLike,
        *,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        super().__init__(values, indices, shape, limits)
        empty = self.values.shape == self.indices.shape == (0,)
        if self.values.ndim < 3 and not empty:
            raise MalformedError(
                f"values must be [height, width, blocks], but found {list(self.values.shape)}"
            )
        self.block_shape = (1, 1) if empty else (self.values.shape[0], self.values.shape[1])
        grid = _grid(self.shape, self.block_shape)
        if empty:
            return
        count = prod(self.values.shape[2:])
        if self.indices.shape != (2, count):
            raise MalformedError(
                f"{count:,} blocks need indices of shape [2, {count}], "
                f"but found {list(self.indices.shape)}"
            )
        check_bounds(self.indices[0], grid[0], "block row", "block")
        check_bounds(self.indices[1], grid[1], "block column", "block")
        check_distinct(flatten(list(self.indices), grid, count), grid, "blocks")

    @classmethod
    def from_dense(cls, array: npt.ArrayLike, block_shape: tuple[int, int]) -> "BlockSparse":
        """Every block with a bit set."""
        coo = Coo.from_dense(array, index_dtype=np.int64)
        # The blocks cannot outgrow the array that the caller already holds.
        limits = Limits(max_dense_bytes=elements.dense_size(coo.shape, coo.type))
        return coo.to_block(block_shape, limits=limits)

    @classmethod
    def from_scipy(cls, matrix: Any, block_shape: tuple[int, int] | None = None) -> "BlockSparse":
        """Any 2-D scipy.sparse array or matrix; by default, in the blocks that scipy chooses."""
        return Coo.from_scipy(matrix).to_block(block_shape or matrix.tobsr().blocksize)

    def to_coo(self) -> Coo:
        """The elements with a bit set: the zeros that fill out a block are dropped."""
        height, width = self.block_shape
        corners = self.indices.astype(np.int64).reshape(2, -1) * [[height], [width]]
        kept = np.flatnonzero(elements.nonzero(self.values, self.type))
        row, column, block = unflatten(kept, (height, width, corners.shape[1]))
        flat = (corners[0, block] + row) * self.shape[1] + corners[1, block] + column
        values = elements.take(self.values.reshape(-1), kept)
        coo = trusted_coo(values, flat, self.shape, self.type, ascending=False)
        return coo.sorted(index_dtype=np.int64)

    def to_scipy(self) -> Any:
        return self.to_coo().to_scipy().tobsr(blocksize=self.block_shape)


def blocks_from_coo(coo: Coo, block_shape: tuple[int, int], limits: Limits) -> BlockSparse:
    grid = _grid(coo.shape, block_shape)
    height, width = block_shape
    tiled = (grid[0], height, grid[1], width)
    block_row, row, block_column, column = unflatten(coo.linear_indices(), tiled)
    used, block = np.unique(block_row * grid[1] + block_column, return_inverse=True)
    indices = np.stack(unflatten(used, grid))
    if (largest := int(indices.max(initial=0))) > np.iinfo(np.int32).max:
        raise UnsupportedError(f"the block index {largest} does not fit INT32: use larger blocks")
    values = elements.zeros((height, width, used.size), coo.type, limits)
    elements.bits(values)[row, column, block] = elements.bits(coo.values)
    return BlockSparse(values, indices.astype(np.int32), coo.shape)


def _grid(shape: Shape, block_shape: tuple[int, int]) -> tuple[int, int]:
    rows, columns = matrix_shape(shape, "a block-sparse tensor")
    height, width = matrix_shape(tuple(block_shape), "a block")
    if height < 1 or width < 1 or rows % height or columns % width:
        raise MalformedError(f"blocks of {[height, width]} do not tile the shape {list(shape)}")
    return rows // height, columns // width
