"""The arrays of the coordinate format, to and from row-major positions."""

from math import prod

import numpy as np

from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array, DTypeLike
from endian.sparse.indices import check_bounds, flatten, index_type, unflatten


def checked_positions(values: Array, indices: Array, shape: Shape) -> Array:
    """Each value's position, which is in range but may not be distinct."""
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


def indices_at(
    flat: Array, shape: Shape, index_dtype: "DTypeLike | None", linear: bool, ascending: bool
) -> Array:
    """The positions `flat` as they are, or as coordinates, in the type asked or the narrowest."""
    if linear:
        largest = 0 if not flat.size else flat[-1] if ascending else flat.max()
        return flat.astype(index_type(int(largest), index_dtype), copy=False)
    columns = unflatten(flat, shape)
    largest = max((int(column.max(initial=0)) for column in columns), default=0)
    indices = np.empty((flat.size, len(shape)), index_type(largest, index_dtype))
    for axis, column in enumerate(columns):
        indices[:, axis] = column
    return indices
