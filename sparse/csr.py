"""Compressed sparse rows."""

from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import ShapeLike
from endian.core.types import Array
from endian.sparse import elements
from endian.sparse.base import SparseTensor, matrix_shape, scipy_sparse
from endian.sparse.coo import Coo, trusted_coo
from endian.sparse.indices import check_bounds, check_distinct, index_array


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
        rows, columns = matrix_shape(self.shape, "CSR")
        self.indptr = index_array(indptr, "indptr")
        if self.values.ndim != 1 or self.indices.shape != self.values.shape:
            raise MalformedError(
                f"values and indices must both be [NNZ], but found {list(self.values.shape)} "
                f"and {list(self.indices.shape)}"
            )
        check_bounds(self.indices, columns, "column")
        if self.nnz or self.indptr.size:
            self._check_indptr(rows)
        counts: Array = np.diff(self.indptr.reshape(-1).astype(np.int64))
        flat = np.repeat(np.arange(counts.size, dtype=np.int64) * columns, counts)
        np.add(flat, self.indices, out=flat, dtype=np.int64, casting="unsafe")
        ascending = check_distinct(flat, self.shape)
        self._coo = trusted_coo(self.values, flat, self.shape, self.type, ascending=ascending)

    @classmethod
    def from_dense(cls, array: npt.ArrayLike) -> "Csr":
        """Every element with a bit set."""
        return Coo.from_dense(array, index_dtype=np.int64).to_csr()

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Csr":
        """Any 2-D scipy.sparse array or matrix."""
        return Coo.from_scipy(matrix).to_csr()

    def to_coo(self) -> Coo:
        return self._coo

    def to_scipy(self) -> Any:
        values = elements.for_scipy(self.values, self.type)
        indptr = self.indptr if self.indptr.size else self.to_csr().indptr
        parts = values, self.indices.astype(np.int64), indptr.astype(np.int64)
        return scipy_sparse().csr_array(parts, shape=self.shape)

    def _check_indptr(self, rows: int) -> None:
        indptr = self.indptr
        if indptr.shape != (rows + 1,):
            raise MalformedError(
                f"{rows:,} rows need indptr of shape [{rows + 1}], but found {list(indptr.shape)}"
            )
        for at, expected in ((0, 0), (rows, self.nnz)):
            if int(indptr[at]) != expected:
                raise MalformedError(
                    f"indptr entry {at} is {indptr[at]}, but must be {expected} "
                    f"for {self.nnz:,} values"
                )
        if (falls := indptr[1:] < indptr[:-1]).any():
            at = int(np.argmax(falls)) + 1
            raise MalformedError(
                f"indptr entry {at} is {indptr[at]}, less than the {indptr[at - 1]} before it"
            )


def csr_from_coo(coo: Coo, limits: Limits) -> Csr:
    rows, columns = matrix_shape(coo.shape, "CSR")
    limits.check("max_dense_bytes", 8 * (rows + 1), f"the size in bytes of {rows:,} rows' indptr")
    coo = coo.sorted(index_dtype=np.int64)
    row_starts = np.arange(rows + 1, dtype=np.int64) * columns
    indptr = np.searchsorted(coo.indices, row_starts).astype(np.int64, copy=False)
    indices = np.repeat(row_starts[:-1], np.diff(indptr))
    np.subtract(coo.indices, indices, out=indices)
    csr = Csr.__new__(Csr)  # Right by construction, so the checks would only cost time.
    csr.values, csr.shape, csr.type, csr._coo = coo.values, coo.shape, coo.type, coo
    csr.indices, csr.indptr = index_array(indices), index_array(indptr)
    return csr
