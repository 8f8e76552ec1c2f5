"""Swap bytes. No other module decides whether bytes need swapping.

Every copy here goes through unsigned integers: floating-point moves may quiet a signalling NaN,
and ml_dtypes ignores the byte order of its dtypes in several operations.
"""

import struct
import sys
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from endian.core.blocks import BlockType, StoredType
from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType

ByteOrder: TypeAlias = Literal["little", "big"]

HOST: ByteOrder = sys.byteorder

_SCRATCH_BYTES = 1 << 18
_SMALL_BYTES = 1 << 14
_CAST_BYTES = 1 << 22


def is_foreign(byteorder: str) -> bool:
    """Return whether `byteorder` is the opposite of this host's."""
    if byteorder not in ("little", "big"):
        raise MalformedError(f"byteorder must be 'little' or 'big', not {byteorder!r}")
    return byteorder != HOST


def order_of(spelling: str) -> ByteOrder | None:
    """Return the order that the first character of a NumPy type string states, if it states one."""
    marks: dict[str, ByteOrder] = {"<": "little", ">": "big", "=": HOST}
    return marks.get(spelling[:1])


def order_to_read(dtype: object, byteorder: ByteOrder | None) -> ByteOrder:
    """Return the order that a caller asked for with a type and a `byteorder`, which must agree."""
    stated = order_of(dtype) if isinstance(dtype, str) else None
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        stated = "little" if HOST == "big" else "big"
        if stated == "big" and byteorder is None:
            raise MalformedError(
                f"on a big-endian host, the dtype object {dtype} looks like a plain one, and would "
                "be read as little-endian: pass byteorder='big'"
            )
    if stated and byteorder and stated != byteorder:
        raise MalformedError(f"the dtype {dtype} is {stated}-endian, but byteorder={byteorder!r}")
    return byteorder or stated or "little"


def native(array: npt.ArrayLike) -> Array:
    """Return the same values in this host's byte order. A native array is returned as it is."""
    array = np.asanyarray(array)
    if array.dtype.isnative:
        return array
    if array.dtype.type is ElementType.BFLOAT16.dtype.type:
        return array.view(np.uint16).byteswap().view(ElementType.BFLOAT16.dtype)
    if array.dtype.itemsize == 1 and array.dtype.names is None:  # ml_dtypes lets these be marked.
        return array.view(np.dtype(array.dtype.type))
    if type(array) is not np.ndarray or array.dtype.kind not in "iufc" or array.dtype.char in "gG":
        return array.astype(array.dtype.newbyteorder("="))  # Such as text, dates or records.
    return copied(array, ElementType.of(array.dtype), swap=True)


def copied(array: Array, element: ElementType, *, swap: bool) -> Array:
    """Return an aligned, writable, row-major copy of `array`'s bytes as `element`s, in one pass."""
    result = np.empty(array.shape, element.dtype)
    _copy(units(result, element), units(array, element), swap)
    return result


def copy_into(target: memoryview, array: Array, element: ElementType, *, swap: bool) -> None:
    """Write `array`'s bytes to `target` in row-major order, in one pass."""
    source = units(array, element)
    _copy(np.frombuffer(target, source.dtype).reshape(source.shape), source, swap)


def _copy(target: Array, source: Array, swap: bool) -> None:
    # A casting copy is NumPy's fastest swap. On unaligned data, which is what a protobuf holds, it
    # is up to three times slower on s390x, and for 2-byte units everywhere.
    is_slow = not source.flags.aligned and (HOST == "big" or source.itemsize == 2)
    if not (swap and is_slow and source.flags.c_contiguous and source.nbytes > _SMALL_BYTES):
        np.copyto(target, _as_swapped(source) if swap else source)
        return
    # Aligning it in a buffer that stays in the cache costs far less.
    target, source = target.reshape(-1), source.reshape(-1)
    step = _SCRATCH_BYTES // source.itemsize
    scratch = np.empty(min(step, source.size), source.dtype)
    scratch_bytes, swapped = scratch.view(np.uint8), _as_swapped(scratch)
    for start in range(0, source.size, step):
        part = source[start : start + step]
        scratch_bytes[: part.nbytes] = part.view(np.uint8)
        target[start : start + step] = swapped[: part.size]


def units(array: Array, element: ElementType) -> Array:
    """Return a view of `array`'s bytes as native unsigned integers of the swap width.

    Complex arrays gain a last axis of two halves.
    """
    if element.kind == "complex":
        array = array[..., np.newaxis]  # An axis of length one can be split under any strides.
    return array.view(_UNSIGNED[element.swap_width])


def reversed_units(data: Array, width: int) -> Array:
    """Return a copy of the bytes `data`, with each run of `width` (2, 4 or 8) reversed."""
    unsigned = _UNSIGNED[width]
    return _as_swapped(data.view(unsigned)).astype(unsigned).view(np.uint8)


def reordered(data: Array, kind: StoredType, stored: ByteOrder, wanted: ByteOrder) -> Array:
    """Return the bytes `data`, which are whole elements or blocks, in the order `wanted`."""
    if stored == wanted or kind.swap_width == 1:
        return data
    if isinstance(kind, BlockType):
        return reversed_fields(data, kind)
    element = ElementType.of(_UNSIGNED[kind.swap_width])
    return copied(data.view(element.dtype), element, swap=True).view(np.uint8)


def reversed_fields(data: Array, block: BlockType) -> Array:
    """Return a copy of `data`, with each field of each block reversed at its own width."""
    result = data.copy()
    fields = _wide_fields(result.view(block.dtype)), _wide_fields(data.view(block.dtype))
    for target, source in zip(*fields, strict=True):
        np.copyto(target, _as_swapped(source))
    return result


def _wide_fields(blocks: Array) -> Iterator[Array]:
    for name in blocks.dtype.names or ():
        field = blocks[name]
        if field.dtype.names:
            yield from _wide_fields(field)
        elif field.itemsize > 1:
            yield field.view(_UNSIGNED[field.itemsize])


def number_layout(codes: str, byteorder: ByteOrder) -> struct.Struct:
    """Return a `Struct` for the numbers of a header in the given byte order."""
    return struct.Struct({"little": "<", "big": ">"}[byteorder] + codes)


def cast_to_little(array: Array, element: StoredType) -> Iterator[memoryview]:
    """Yield a native array's little-endian bytes in pieces, to check the codecs against.

    NumPy does this swap, and shares no code with the codecs. If it did, a decoder and an encoder
    with the same fault would cancel out and hide it.
    """
    unit = element.dtype if isinstance(element, BlockType) else _UNSIGNED[element.swap_width]
    numbers = np.ascontiguousarray(array).reshape(-1).view(unit)
    step = _CAST_BYTES // unit.itemsize
    for start in range(0, numbers.size, step):
        little = numbers[start : start + step].astype(unit.newbyteorder("<"), copy=False)
        yield little.view(np.uint8).data


def _as_swapped(unsigned: Array) -> Array:
    return unsigned.view(unsigned.dtype.newbyteorder())


_UNSIGNED: dict[int, np.dtype[Any]] = {width: np.dtype(f"u{width}") for width in (1, 2, 4, 8)}
