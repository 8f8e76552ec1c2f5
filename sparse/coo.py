"""Coordinate format: a value and an index for each stored element."""

from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.codec import frozen
from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape, ShapeLike
from endian.core.types import Array, DTypeLike, ElementType
from endian.sparse import elements
from endian.sparse.base import SparseTensor, scipy_sparse
from endian.sparse.indices import (
    check_bounds,
    check_distinct,
    flatten,
    index_type,
    unflatten,
)


class Coo(SparseTensor):
    """`values` is [NNZ]; `indices` is row-major positions [NNZ] or coordinates [NNZ, rank].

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
        if self.values.ndim != 1:
            raise MalformedError(f"values must be [NNZ], but found {list(self.values.shape)}")
        count, rank = self.nnz, len(self.shape)
        if self.indices.shape not in ((count,), (count, rank)):
            raise MalformedError(
                f"{count:,} values need indices of shape [{count}] or [{count}, {rank}], "
                f"but found {list(self.indices.shape)}"
            )
        if self.indices.ndim == 1:
            check_bounds(self.indices, prod(self.shape), "index")
            self._flat = self.indices
        else:
            columns = list(self.indices.T)
            for axis, column in enumerate(columns):
                check_bounds(column, self.shape[axis], f"axis {axis} coordinate")
            self._flat = flatten(columns, self.shape, count)
        self._ascending = check_distinct(self._flat, self.shape)

    @classmethod
    def from_dense(
        cls, array: npt.ArrayLike, *, index_dtype: "DTypeLike | None" = None, linear: bool = True
    ) -> "Coo":
        """Every element with a bit set, by default with the narrowest signed indices that fit."""
        array, element = elements.typed(array)
        flat = np.flatnonzero(elements.nonzero(array, element))
        values = elements.take(array.reshape(-1), flat)
        return trusted_coo(values, flat, array.shape, element, index_dtype, linear)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Coo":
        """Any scipy.sparse array or matrix. Its duplicates are summed, as scipy defines."""
        coo = matrix.tocoo(copy=True)
        coo.sum_duplicates()
        columns = coo.coords if hasattr(coo, "coords") else (coo.row, coo.col)
        return cls(coo.data, np.stack(columns, axis=1), coo.shape)

    def linear_indices(self) -> Array:
        """Each value's row-major position, as int64."""
        return frozen(self._flat.astype(np.int64, copy=False))

    def sorted(self, *, index_dtype: "DTypeLike | None" = None, linear: bool = True) -> "Coo":
        """The same tensor in row-major order, with indices chosen as in `from_dense`."""
        values, flat = self.values, self.linear_indices()
        if not self._ascending:
            order = np.argsort(flat)
            values, flat = elements.take(values, order), flat[order]
        return trusted_coo(values, flat, self.shape, self.type, index_dtype, linear)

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
            return scipy_sparse().coo_array((values, tuple(columns)), shape=self.shape)
        except (TypeError, ValueError) as error:
            raise MalformedError(f"scipy refuses the shape {list(self.shape)}: {error}") from None


def trusted_coo(
    values: Array,
    flat: Array,
    shape: Shape,
    element: ElementType,
    index_dtype: "DTypeLike | None" = np.int64,
    linear: bool = True,
    *,
    ascending: bool = True,
) -> Coo:
    """A `Coo` from int64 positions that are known to be in range and distinct."""
    if linear:
        largest = 0 if not flat.size else flat[-1] if ascending else flat.max()
        indices = flat.astype(index_type(int(largest), index_dtype), copy=False)
    else:
        columns = unflatten(flat, shape)
        largest = max((int(column.max(initial=0)) for column in columns), default=0)
        indices = np.empty((flat.size, len(shape)), index_type(largest, index_dtype))
        for axis, column in enumerate(columns):
            indices[:, axis] = column
    coo = Coo.__new__(Coo)
    coo.values, coo.indices, coo.shape, coo.type = frozen(values), frozen(indices), shape, element
    coo._flat, coo._ascending = indices if linear else flat, ascending
    return coo
