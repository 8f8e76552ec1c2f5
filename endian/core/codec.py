"""Convert arrays to and from the bytes that `raw_data` holds."""

import io
from math import prod
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from endian.core.blocks import BlockType, StoredType, item_bytes
from endian.core.byteorder import (
    ByteOrder,
    copied,
    copy_into,
    is_foreign,
    native,
    order_to_read,
    reversed_fields,
)
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.packing import pack, unpack
from endian.core.shapes import Shape, ShapeLike, checked_shape
from endian.core.types import Array, DTypeLike, ElementType

# Anything with the buffer protocol; `collections.abc.Buffer` needs Python 3.12.
Buffer: TypeAlias = Any


def as_array(values: npt.ArrayLike) -> Array:
    """Convert a caller's values to an array. Strings in a list keep their trailing NULs, which
    NumPy's own string types would drop."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise MalformedError(f"the values do not form an array: {error}") from None
    if array.dtype.kind in "SU" and not isinstance(values, np.ndarray):
        whole = np.array(values, object)
        return whole if all(isinstance(each, str | bytes) for each in whole.flat) else array
    return array


def to_bytes(array: npt.ArrayLike, *, byteorder: ByteOrder = "little") -> bytes:
    """Return the bytes of `array` in row-major order, with sub-byte types packed. The array may
    also hold the blocks of a `BlockType`."""
    array = as_array(array)
    if array.dtype.names:
        blocks = np.ascontiguousarray(native(array)).reshape(-1)
        block = next((each for each in BlockType if each.dtype == blocks.dtype), None)
        if block is None:
            raise UnsupportedError(f"no block type has the fields {array.dtype}")
        data = blocks.view(np.uint8)
        return (reversed_fields(data, block) if is_foreign(byteorder) else data).tobytes()
    element = _fixed_width(array.dtype)
    swap = _needs_swap(array, element, byteorder)
    if element is ElementType.BOOL and _has_stray_bits(array.view(np.uint8)):
        array = array.view(np.uint8) != 0
    if array.size == 0 or (element.bits >= 8 and not swap and array.flags.c_contiguous):
        return array.tobytes()
    # BytesIO is the one way to fill a `bytes` in place: it hands over its buffer without a copy.
    out = io.BytesIO(bytes(element.nbytes(array.size)))
    with out.getbuffer() as target:
        if element.bits < 8:
            pack(array.view(np.uint8).reshape(-1), element.bits, np.frombuffer(target, np.uint8))
        else:
            copy_into(target, array, element, swap=swap)
    return out.getvalue()


def to_buffer(array: Array) -> memoryview:
    """Return the same bytes as `to_bytes`, but share the array's memory where possible."""
    element = _fixed_width(array.dtype)
    in_order = not _needs_swap(array, element, "little")
    if in_order and element.bits >= 8 and element.kind != "bool" and array.flags.c_contiguous:
        return array.reshape(-1).view(np.uint8).data.toreadonly()
    return memoryview(to_bytes(array))


def from_bytes(
    buffer: Buffer,
    dtype: "DTypeLike | BlockType",
    shape: ShapeLike | None = None,
    *,
    byteorder: ByteOrder | None = None,
    copy: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Array:
    """Decode `buffer` into a native array. Without `shape`, the array is flat and takes every byte.

    The bytes are little-endian unless `byteorder` or the text of `dtype` says otherwise. The result
    is read-only on every host, and shares `buffer` where it can; `copy=True` makes it writable.
    """
    if isinstance(dtype, str):
        dtype = BlockType.__members__.get(dtype, dtype)
    element = dtype if isinstance(dtype, BlockType) else _fixed_width(dtype)
    data, order = as_bytes(buffer), order_to_read(dtype, byteorder)
    if shape is None:
        shape = int(data.size * 8 // element.bits)
        if element.nbytes(shape) != data.size:
            raise MalformedError(
                f"{element} needs a multiple of {item_bytes(element)} bytes, "
                f"but found {data.size:,}"
            )
    return decode(data, element, checked_shape(shape, element, limits), order, copy)


def decode(
    data: Array, element: StoredType, shape: Shape, byteorder: ByteOrder, copy: bool
) -> Array:
    """Do the work of `from_bytes`, for a type and a shape that are already checked.

    A block type gives a structured array, whose last axis counts blocks.
    """
    swap = is_foreign(byteorder) and element.swap_width > 1
    check_length(data.size, element, shape)
    if element is ElementType.BOOL and _has_stray_bits(data):
        index = int(np.argmax(data > 1))
        raise MalformedError(f"element {index} is {data[index]}, but BOOL holds 0 or 1")
    if isinstance(element, BlockType):
        if swap:
            data = reversed_fields(data, element)
        elif copy:
            data = data.copy()
        array = data.view(element.dtype).reshape(*shape[:-1], shape[-1] // element.block_size)
    elif element.bits < 8:
        array = unpack(data, element.bits, prod(shape)).view(element.dtype).reshape(shape)
    else:
        array = data.view(element.dtype).reshape(shape)
        if swap or copy:
            array = copied(array, element, swap=swap)
    return array if copy else frozen(array)


def check_length(found: int, element: StoredType, shape: Shape) -> None:
    expected = element.nbytes(prod(shape))
    if found != expected:
        raise MalformedError(
            f"{element} {list(shape)} needs {expected:,} bytes, but found {found:,}"
        )


def as_bytes(buffer: Buffer) -> Array:
    """Return `buffer` as a flat array of bytes, without a copy if it is contiguous."""
    try:
        return np.frombuffer(buffer, np.uint8)
    except (BufferError, ValueError):
        return np.frombuffer(memoryview(buffer).tobytes(), np.uint8)
    except TypeError:
        raise MalformedError(f"expected bytes or a buffer, not {type(buffer).__name__}") from None


def frozen(array: Array) -> Array:
    """Make an array read-only. The array must not be a caller's."""
    array.flags.writeable = False
    return array


def _needs_swap(array: Array, element: ElementType, wanted: ByteOrder) -> bool:
    is_swapped = not array.dtype.isnative
    return is_swapped != is_foreign(wanted) and element.swap_width > 1


def _fixed_width(dtype: DTypeLike) -> ElementType:
    element = ElementType.of(dtype)
    if element is ElementType.STRING:
        raise UnsupportedError("STRING has no fixed width, and so no raw bytes")
    return element


def _has_stray_bits(data: Array) -> bool:
    return bool(data.max(initial=0) > 1)
