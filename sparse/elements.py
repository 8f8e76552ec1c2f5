"""Move elements as raw bits, so that no arithmetic can change a value."""

import os
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from endian.core.byteorder import native
from endian.core.codec import as_array, frozen
from endian.core.errors import HostError, UnsupportedError
from endian.core.limits import Limits
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType

# An empty string is only a pointer in an array, but costs about this much once it is encoded.
_STRING_BYTES = 128
# NumPy reads indices twice, to check and to use them. This many fit in the CPU's cache.
_STEP = 1 << 16
_VALUES_PER_THREAD = 1 << 20
_MOST_THREADS = 4


def typed(array: npt.ArrayLike) -> tuple[Array, ElementType]:
    """Return a read-only native view of `array`, copying only if needed, and its element type."""
    array = as_array(array)
    element = ElementType.of(array.dtype)
    array = native(array)
    if element is ElementType.STRING:
        array = array.astype(object, copy=False)
    return frozen(array.view()), element


def bits(array: Array) -> Array:
    """View `array` as unsigned integers, which NumPy indexes much faster than ml_dtypes' types."""
    if array.dtype.kind == "O" or array.dtype.itemsize > 8:
        return array
    return array.view(f"u{array.dtype.itemsize}")


def take(values: Array, selection: Array) -> Array:
    taken: Array = bits(values)[selection]
    return taken if taken.dtype == values.dtype else taken.view(values.dtype)


def scatter(target: Array, positions: Array, values: Array) -> None:
    """Do `target[positions] = values`, for flat arrays and distinct positions."""
    target, values = bits(target), bits(values)

    def fill(where: Array, what: Array) -> None:
        for at in range(0, where.size, _STEP):
            target[where[at : at + _STEP].astype(np.intp, copy=False)] = what[at : at + _STEP]

    # Most of the time is the kernel's, clearing new pages, and that can be shared among cores.
    threads = min(positions.size // _VALUES_PER_THREAD, os.cpu_count() or 1, _MOST_THREADS)
    if threads < 2:
        fill(positions, values)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, np.array_split(positions, threads), np.array_split(values, threads)))


def nonzero(array: Array, element: ElementType) -> Array:
    """Return a mask of the elements that have any bit set."""
    if element is ElementType.STRING:
        return np.asarray((array != "") & (array != b""))
    pattern: Array
    if element is ElementType.COMPLEX128:
        pattern = bits(array.real) | bits(array.imag)
    elif element.bits < 8:
        pattern = bits(array) & np.uint8((1 << element.bits) - 1)
    else:
        pattern = bits(array)
    return np.asarray(pattern != 0)


def dense_size(shape: Shape, element: ElementType) -> int:
    """Return the bytes that count against `max_dense_bytes`."""
    item_size = _STRING_BYTES if element is ElementType.STRING else element.dtype.itemsize
    return prod(shape) * item_size


def zeros(shape: Shape, element: ElementType, limits: Limits) -> Array:
    """Return an array of zero bits, refused before it is allocated if it is over the limit."""
    size = dense_size(shape, element)
    limits.check("max_dense_bytes", size, f"the size in bytes of a dense {element} {list(shape)}")
    try:
        if element is ElementType.STRING:
            return np.full(shape, "", object)
        return np.zeros(size, np.uint8).view(element.dtype).reshape(shape)
    except MemoryError:
        raise HostError(f"there is not enough memory for {size:,} dense bytes") from None


def for_scipy(values: Array, element: ElementType) -> Array:
    """Return a copy that scipy may sort in place."""
    if element.dtype.isbuiltin != 1 or element in (ElementType.FLOAT16, ElementType.STRING):
        raise UnsupportedError(f"scipy.sparse cannot hold {element}: cast the values first")
    return values.copy()


def scipy_sparse() -> Any:
    try:
        import scipy.sparse
    except ImportError as error:
        raise HostError("scipy is not installed: pip install scipy") from error
    return scipy.sparse
