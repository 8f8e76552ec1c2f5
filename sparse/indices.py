"""Index arrays: checked, and widened to 64 bits before any arithmetic."""

from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.byteorder import native
from endian.core.codec import frozen
from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array, DTypeLike, ElementType

_SIGNED = [np.dtype(f"i{width}") for width in (1, 2, 4, 8)]


def index_array(indices: npt.ArrayLike, what: str = "indices") -> Array:
    """A read-only native view of integer `indices`."""
    array = native(np.asarray(indices))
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
    """Row-major positions, from one checked array of coordinates for each axis."""
    if not columns:
        return np.zeros(count, np.int64)
    flat = columns[0].astype(np.int64)
    for column, dim in zip(columns[1:], shape[1:], strict=True):
        flat *= dim
        np.add(flat, column, out=flat, dtype=np.int64, casting="unsafe")
    return flat


def unflatten(flat: Array, shape: Shape) -> list[Array]:
    """The coordinates on each axis of the int64 positions `flat`."""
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
        where = [int(axis) for axis in np.unravel_index(position, shape)]
        raise MalformedError(
            f"{entries} {first} and {second} are duplicates: both have the index "
            f"{position if len(shape) < 2 else f'{where} (linear {position})'}"
        )
    return False


def index_type(largest: int, wanted: "DTypeLike | None") -> np.dtype[Any]:
    """`wanted` if it holds `largest`; by default, the narrowest signed type that does."""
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
