"""The three layouts. Each converts to the others through `Coo`, so they share a module."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.codec import frozen
from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape, ShapeLike, checked_shape
from endian.core.types import Array, DTypeLike, ElementType
from endian.sparse import blocks, elements
from endian.sparse.indices import (
    check_distinct,
    coo_indices,
    coo_positions,
    csr_indices,
    csr_positions,
    index_array,
    matrix_shape,
    unflatten,
)


class SparseTensor(ABC):
    """The base of the three layouts. The constructor checks the arrays, which are then native and
    read-only, and may share the caller's memory."""

    values: Array
    indices: Array
    shape: Shape
    type: ElementType

    def __init__(
        self, values: npt.ArrayLike, indices: npt.ArrayLike, shape: ShapeLike, limits: Limits
    ) -> None:
        self.values, self.type = elements.typed(values)
        self.shape = checked_shape(shape, self.type, limits)
        self.indices = index_array(indices)

    @property
    def nnz(self) -> int:
        """How many values are stored, explicit zeros included."""
        return self.values.size

    @abstractmethod
    def to_coo(self) -> "Coo":
        """Return the same tensor as coordinates."""

    def to_dense(self, *, limits: Limits = DEFAULT_LIMITS) -> Array:
        """Return a new writable array, with zero bits (or "") wherever nothing is stored."""
        return self.to_coo().to_dense(limits=limits)

    def to_csr(self, *, limits: Limits = DEFAULT_LIMITS) -> "Csr":
        """Return the same matrix in compressed rows, with each row's columns ascending."""
        rows, columns = matrix_shape(self.shape, "CSR")
        limits.check(
            "max_dense_bytes", 8 * (rows + 1), f"the size in bytes of {rows:,} rows' indptr"
        )
        coo = self.to_coo().sorted(index_dtype=np.int64)
        indices, indptr = csr_indices(coo.indices, rows, columns)
        csr = Csr.__new__(Csr)  # Skip the checks, since these arrays are valid.
        csr.values, csr.shape, csr.type, csr._coo = coo.values, coo.shape, coo.type, coo
        csr.indices, csr.indptr = index_array(indices), index_array(indptr)
        return csr

    def to_block(
        self, block_shape: tuple[int, int], *, limits: Limits = DEFAULT_LIMITS
    ) -> "BlockSparse":
        """Return the same matrix in blocks, whose shape must divide its own."""
        coo = self.to_coo()
        flat = coo.linear_indices()
        arrays = blocks.tile(coo.values, flat, block_shape, self.shape, self.type, limits)
        return BlockSparse(*arrays, self.shape)

    @abstractmethod
    def to_scipy(self) -> Any:
        """Return a copy as the scipy.sparse array of the same layout."""

    def __repr__(self) -> str:
        return f"<{self.__class__.__name__} {self.type} {list(self.shape)}, {self.nnz:,} stored>"


class Coo(SparseTensor):
    """A sparse tensor in coordinate format. `values` has the shape [NNZ], and `indices` holds
    row-major positions [NNZ] or coordinates [NNZ, rank].

    Indices are integers of any width, in any order, and distinct.
    """

    def __init__(
        self,
        values: npt.ArrayLike,
        indices: npt.ArrayLike,
        shape: ShapeLike,
        *,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        super().__init__(values, indices, shape, limits)
        self._flat = coo_positions(self.values, self.indices, self.shape)
        self._ascending = check_distinct(self._flat, self.shape)

    @classmethod
    def from_dense(
        cls, array: npt.ArrayLike, *, index_dtype: "DTypeLike | None" = None, linear: bool = True
    ) -> "Coo":
        """Keep every element that has a bit set. By default, the indices get the narrowest signed
        type that fits."""
        array, element = elements.typed(array)
        flat = np.flatnonzero(elements.nonzero(array, element))
        values = elements.take(array.reshape(-1), flat)
        return _trusted_coo(values, flat, array.shape, element, index_dtype, linear)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Coo":
        """Convert any scipy.sparse array or matrix. Duplicates are summed, as in scipy."""
        coo = matrix.tocoo(copy=True)
        coo.sum_duplicates()
        columns = coo.coords if hasattr(coo, "coords") else (coo.row, coo.col)
        return cls(coo.data, np.stack(columns, axis=1), coo.shape)

    def linear_indices(self) -> Array:
        """Return each value's row-major position, as int64."""
        return frozen(self._flat.astype(np.int64, copy=False))

    def sorted(self, *, index_dtype: "DTypeLike | None" = None, linear: bool = True) -> "Coo":
        """Return the same tensor in row-major order, with indices chosen as in `from_dense`."""
        values, flat = self.values, self.linear_indices()
        if not self._ascending:
            order = np.argsort(flat)
            values, flat = elements.take(values, order), flat[order]
        return _trusted_coo(values, flat, self.shape, self.type, index_dtype, linear)

    def to_coo(self) -> "Coo":
        return self

    def to_dense(self, *, limits: Limits = DEFAULT_LIMITS) -> Array:
        dense = elements.zeros(self.shape, self.type, limits)
        elements.scatter(dense.reshape(-1), self._flat, self.values)
        return dense

    def to_scipy(self) -> Any:
        values = elements.for_scipy(self.values, self.type)
        columns = [np.array(axis) for axis in unflatten(self.linear_indices(), self.shape)]
        try:
            return elements.scipy_sparse().coo_array((values, tuple(columns)), shape=self.shape)
        except (TypeError, ValueError) as error:
            raise MalformedError(f"scipy refuses the shape {list(self.shape)}: {error}") from None


class Csr(SparseTensor):
    """Row `r` holds `values[indptr[r]:indptr[r + 1]]`, in the columns that `indices` gives.

    onnxruntime calls `indices` inner and `indptr` outer, and leaves both empty when nothing is
    stored. Any integer type is accepted; conversions make int64, which is what it takes.
    """

    indptr: Array

    def __init__(
        self,
        values: npt.ArrayLike,
        indices: npt.ArrayLike,
        indptr: npt.ArrayLike,
        shape: ShapeLike,
        *,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        super().__init__(values, indices, shape, limits)
        matrix_shape(self.shape, "CSR")
        self.indptr = index_array(indptr, "indptr")
        flat = csr_positions(self.values, self.indices, self.indptr, self.shape)
        ascending = check_distinct(flat, self.shape)
        self._coo = _trusted_coo(self.values, flat, self.shape, self.type, ascending=ascending)

    @classmethod
    def from_dense(cls, array: npt.ArrayLike) -> "Csr":
        """Keep every element that has a bit set."""
        return Coo.from_dense(array, index_dtype=np.int64).to_csr()

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Csr":
        """Convert any 2-D scipy.sparse array or matrix."""
        return Coo.from_scipy(matrix).to_csr()

    def to_coo(self) -> Coo:
        return self._coo

    def to_scipy(self) -> Any:
        values = elements.for_scipy(self.values, self.type)
        indptr = self.indptr if self.indptr.size else self.to_csr().indptr
        parts = values, self.indices.astype(np.int64), indptr.astype(np.int64)
        return elements.scipy_sparse().csr_array(parts, shape=self.shape)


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
        self.block_shape = blocks.checked_block_shape(self.values, self.indices, self.shape)

    @classmethod
    def from_dense(cls, array: npt.ArrayLike, block_shape: tuple[int, int]) -> "BlockSparse":
        """Keep every block that has a bit set."""
        coo = Coo.from_dense(array, index_dtype=np.int64)
        # The blocks cannot outgrow the array that the caller already holds.
        limits = Limits(max_dense_bytes=elements.dense_size(coo.shape, coo.type))
        return coo.to_block(block_shape, limits=limits)

    @classmethod
    def from_scipy(cls, matrix: Any, block_shape: tuple[int, int] | None = None) -> "BlockSparse":
        """Convert any 2-D scipy.sparse array or matrix. By default scipy chooses the blocks."""
        return Coo.from_scipy(matrix).to_block(block_shape or matrix.tobsr().blocksize)

    def to_coo(self) -> Coo:
        """Return the elements that have a bit set, without the zeros that fill out the blocks."""
        values, flat = blocks.untile(
            self.values, self.indices, self.block_shape, self.shape, self.type
        )
        coo = _trusted_coo(values, flat, self.shape, self.type, ascending=False)
        return coo.sorted(index_dtype=np.int64)

    def to_scipy(self) -> Any:
        return self.to_coo().to_scipy().tobsr(blocksize=self.block_shape)


def _trusted_coo(
    values: Array,
    flat: Array,
    shape: Shape,
    element: ElementType,
    index_dtype: "DTypeLike | None" = np.int64,
    linear: bool = True,
    *,
    ascending: bool = True,
) -> Coo:
    """Return a `Coo` from int64 positions that are known to be in range and distinct."""
    indices = coo_indices(flat, shape, index_dtype, linear, ascending)
    coo = Coo.__new__(Coo)
    coo.values, coo.indices, coo.shape, coo.type = frozen(values), frozen(indices), shape, element
    coo._flat, coo._ascending = indices if linear else flat, ascending
    return coo
