"""The index arrays of COO and CSR tensors, and their conversion to and from row-major positions.

Indices are checked first, and widened to 64 bits before any arithmetic.
"""

from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.byteorder import native
from endian.core.codec import as_array, frozen
from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array, DTypeLike, ElementType

_SIGNED = [np.dtype(f"i{width}") for width in (1, 2, 4, 8)]


def index_array(indices: npt.ArrayLike, what: str = "indices") -> Array:
    """Return a read-only native view of integer `indices`."""
    array = native(as_array(indices))
    if array.dtype.kind not in "iu":
        if array.size:
            raise MalformedError(f"{what} must be integers of 8 to 64 bits, not {array.dtype}")
        # NumPy takes an empty list for floats. A wider type could overflow a shape like [2**62, 0].
        array = np.empty(array.shape, np.int64 if array.itemsize >= 8 else np.int8)
    return frozen(array.view())


def check_bounds(indices: Array, bound: int, what: str, entry: str = "entry") -> None:
    """Refuse any of the flat `indices` that is negative, or not below `bound`."""
    # Read as unsigned, a negative index is a huge one, so one pass finds both faults.
    unsigned = indices.view(f"u{indices.itemsize}")
    ceiling = min(bound, int(np.iinfo(indices.dtype).max) + 1)
    if indices.size and int(unsigned.max()) >= ceiling:
        at = int(np.argmax(unsigned >= unsigned.dtype.type(ceiling)))
        fault = "is negative" if indices[at] < 0 else f"is out of range: it must be below {bound}"
        raise MalformedError(f"{entry} {at}: the {what} {indices[at]} {fault}")


def flatten(columns: list[Array], shape: Shape, count: int) -> Array:
    """Convert one checked array of coordinates for each axis to row-major positions."""
    if not columns:
        return np.zeros(count, np.int64)
    flat = columns[0].astype(np.int64)
    for column, dim in zip(columns[1:], shape[1:], strict=True):
        flat *= dim
        np.add(flat, column, out=flat, dtype=np.int64, casting="unsafe")
    return flat


def unflatten(flat: Array, shape: Shape) -> list[Array]:
    """Return the coordinates on each axis of the int64 positions `flat`."""
    columns = []
    for dim in shape[:0:-1]:
        outer = flat // max(dim, 1)  # NumPy divides by a scalar far faster than it takes `%`.
        inner = outer * dim
        columns.append(np.subtract(flat, inner, out=inner))
        flat = outer
    return [flat, *columns[::-1]] if shape else []


def check_distinct(flat: Array, shape: Shape, entries: str = "entries") -> bool:
    """Refuse a position that is given twice. Returns whether the positions ascend."""
    if (flat[1:] > flat[:-1]).all():
        return True
    ordered = np.sort(flat)
    repeats = ordered[1:] == ordered[:-1]
    if repeats.any():
        position = ordered[np.argmax(repeats)]
        first, second = np.flatnonzero(flat == position)[:2]
        where = str(position)
        if len(shape) > 1:
            where = f"{list(map(int, np.unravel_index(position, shape)))} (linear {position})"
        raise MalformedError(
            f"{entries} {first} and {second} are duplicates: both have the index {where}"
        )
    return False


def index_type(largest: int, wanted: "DTypeLike | None") -> np.dtype[Any]:
    """Return `wanted` if it can hold `largest`. None picks the narrowest signed type."""
    if wanted is None:
        return next(dtype for dtype in _SIGNED if largest <= np.iinfo(dtype).max)
    element = ElementType.of(wanted)
    if element.dtype.kind not in "iu":
        raise MalformedError(f"indices must be integers of 8 to 64 bits, not {element}")
    if largest > np.iinfo(element.dtype).max:
        raise MalformedError(f"the index {largest} does not fit {element}")
    return element.dtype


def matrix_shape(shape: Shape, layout: str) -> tuple[int, int]:
    if len(shape) != 2:
        raise MalformedError(f"{layout} needs a 2-D shape, but found {list(shape)}")
    return shape[0], shape[1]


def coo_positions(values: Array, indices: Array, shape: Shape) -> Array:
    """Check the arrays of a COO tensor, and return each value's row-major position."""
    if values.ndim != 1:
        raise MalformedError(f"values must be [NNZ], but found {list(values.shape)}")
    count, rank = values.size, len(shape)
    if indices.shape not in ((count,), (count, rank)):
        raise MalformedError(
            f"{count:,} values need indices of shape [{count}] or [{count}, {rank}], "
            f"but found {list(indices.shape)}"
        )
    if indices.ndim == 1:
        check_bounds(indices, prod(shape), "index")
        return indices
    columns = list(indices.T)
    for axis, column in enumerate(columns):
        check_bounds(column, shape[axis], f"axis {axis} coordinate")
    return flatten(columns, shape, count)


def coo_indices(
    flat: Array, shape: Shape, index_dtype: "DTypeLike | None", linear: bool, ascending: bool
) -> Array:
    """Convert the positions `flat` to COO indices of `index_dtype`, or of the narrowest type."""
    if linear:
        largest = flat[-1] if ascending and flat.size else flat.max(initial=0)
        return flat.astype(index_type(int(largest), index_dtype), copy=False)
    columns = unflatten(flat, shape)
    largest = max((int(column.max(initial=0)) for column in columns), default=0)
    indices = np.empty((flat.size, len(shape)), index_type(largest, index_dtype))
    for axis, column in enumerate(columns):
        indices[:, axis] = column
    return indices


def csr_positions(values: Array, indices: Array, indptr: Array, shape: Shape) -> Array:
    """Check the arrays of a CSR matrix, and return each value's row-major position."""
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


def csr_indices(flat: Array, rows: int, columns: int) -> tuple[Array, Array]:
    """Convert the ascending int64 positions `flat` to CSR's `indices` and `indptr`."""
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
