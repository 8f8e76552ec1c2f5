"""Shapes from untrusted input, checked before anything is allocated."""

import operator
import sys
from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias

import numpy as np

from endian.core.blocks import BlockType, StoredType, item_bytes
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import Limits

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = Iterable[SupportsIndex] | SupportsIndex

_NUMPY_MAX_RANK = 32 if np.__version__.startswith("1.") else 64


def checked_shape(dims: ShapeLike, element: StoredType, limits: Limits) -> Shape:
    """Return `dims` as a tuple, or raise an error if no array of `element` has that shape."""
    try:
        shape = tuple(map(operator.index, dims if isinstance(dims, Iterable) else [dims]))
    except TypeError:
        raise MalformedError(f"a shape holds whole numbers, but found {dims!r}") from None
    limits.check("max_rank", len(shape), "the rank")
    if len(shape) > _NUMPY_MAX_RANK:
        raise UnsupportedError(f"the rank is {len(shape)}, but NumPy holds {_NUMPY_MAX_RANK}")
    size = item_bytes(element)
    for dim in shape:
        if dim < 0:
            raise MalformedError(f"the shape {list(shape)} has a negative dimension")
        size *= dim or 1  # NumPy refuses an overflow even beside a dimension of zero.
    if size > sys.maxsize:
        raise MalformedError(f"the shape {list(shape)} overflows a 64-bit size")
    if isinstance(element, BlockType) and (row := shape[-1] if shape else 1) % element.block_size:
        raise MalformedError(
            f"a row has {row:,} values, but {element} comes in blocks of {element.block_size}"
        )
    return shape
