"""The arrays of compressed sparse rows, to and from row-major positions."""

import numpy as np

from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array
from endian.sparse.indices import check_bounds


def checked_positions(values: Array, indices: Array, indptr: Array, shape: Shape) -> Array:
    """Each value's position, which is in range but may not be distinct."""
    rows, columns = shape
    if values.ndim != 1 or indices.shape != values.shape:
        raise MalformedError(
            f"values and indices must both be [NNZ], but found {list(values.shape)} "
            f"and {list(indices.shape)}"
        )
    check_bounds(indices, columns, "column")
    if values.size or indptr.size:
        _check_indptr(indptr, rows, values.size)
    counts: Array = np.diff(indptr.reshape(-1).astype(np.int64))
    flat = np.repeat(np.arange(counts.size, dtype=np.int64) * columns, counts)
    np.add(flat, indices, out=flat, dtype=np.int64, casting="unsafe")
    return flat


def compress(flat: Array, rows: int, columns: int) -> tuple[Array, Array]:
    """`indices` and `indptr` for the ascending int64 positions `flat`."""
    row_starts = np.arange(rows + 1, dtype=np.int64) * columns
    indptr = np.searchsorted(flat, row_starts).astype(np.int64, copy=False)
    indices = np.repeat(row_starts[:-1], np.diff(indptr))
    np.subtract(flat, indices, out=indices)
    return indices, indptr


def _check_indptr(indptr: Array, rows: int, count: int) -> None:
    if indptr.shape != (rows + 1,):
        raise MalformedError(
            f"{rows:,} rows need indptr of shape [{rows + 1}], but found {list(indptr.shape)}"
        )
    for at, expected in ((0, 0), (rows, count)):
        if int(indptr[at]) != expected:
            raise MalformedError(
                f"indptr entry {at} is {indptr[at]}, but must be {expected} for {count:,} values"
            )
    if (falls := indptr[1:] < indptr[:-1]).any():
        at = int(np.argmax(falls)) + 1
        raise MalformedError(
            f"indptr entry {at} is {indptr[at]}, less than the {indptr[at - 1]} before it"
        )
