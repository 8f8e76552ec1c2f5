"""The protocol's datatypes, and a tensor's raw form: little-endian, row-major, unpadded."""

import io
import struct
from math import prod
from typing import Any

import numpy as np

from endian.core import codec
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.core.strings import encode_strings, length_prefixed, object_array
from endian.core.types import Array, ElementType
from endian.serialization.kserve.chunks import Chunk, raw_chunk
from endian.serialization.kserve.messages import OBJECT_BYTES, Budget, brief, text

# In the order of Triton's `DataType` enum, which starts at 1.
DATATYPES = {
    "BOOL": ElementType.BOOL,
    "UINT8": ElementType.UINT8,
    "UINT16": ElementType.UINT16,
    "UINT32": ElementType.UINT32,
    "UINT64": ElementType.UINT64,
    "INT8": ElementType.INT8,
    "INT16": ElementType.INT16,
    "INT32": ElementType.INT32,
    "INT64": ElementType.INT64,
    "FP16": ElementType.FLOAT16,
    "FP32": ElementType.FLOAT,
    "FP64": ElementType.DOUBLE,
    "BYTES": ElementType.STRING,
    "BF16": ElementType.BFLOAT16,
}
# Neither JSON nor gRPC's typed contents can hold these.
RAW_ONLY = frozenset({"FP16", "BF16"})

_NAMES = {element: name for name, element in DATATYPES.items()}
_PREFIX = struct.Struct("<I")
_BATCH = 512


def datatype_of(element: ElementType) -> str:
    if element not in _NAMES:
        raise UnsupportedError(f"KServe v2 has no datatype for {element}")
    return _NAMES[element]


def describe(values: Any) -> tuple[Array, str]:
    """Convert a caller's `values` to an array, and return that with its datatype."""
    array = codec.as_array(values)
    if array.dtype.kind in "SU" and not isinstance(values, np.ndarray):
        array = np.array(values, object)  # Numbers among text are refused, not spelt out.
    return array, datatype_of(ElementType.of(array.dtype))


def declared(entry: dict[str, Any], limits: Limits) -> tuple[str, Shape]:
    """Return the datatype and shape that a peer's `entry` claims."""
    datatype, dims = text(entry.get("datatype"), "the datatype"), entry.get("shape")
    if datatype not in DATATYPES:
        raise MalformedError(f"the datatype {brief(datatype)} is none of {', '.join(DATATYPES)}")
    if not isinstance(dims, list) or any(type(d) is not int or d.bit_length() > 64 for d in dims):
        raise MalformedError(f"the shape must be a list of 64-bit integers, not {brief(dims)}")
    return datatype, checked_shape(dims, DATATYPES[datatype], limits)


def check_count(found: int, datatype: str, shape: Shape, unit: str = "elements") -> None:
    expected = DATATYPES[datatype].nbytes(prod(shape)) if unit == "bytes" else prod(shape)
    if found != expected:
        raise MalformedError(
            f"{datatype} {list(shape)} needs {expected:,} {unit}, but found {found:,}"
        )


def to_raw(array: Array, datatype: str) -> Chunk:
    if datatype != "BYTES":
        return raw_chunk(array)
    items, out = to_items(array), io.BytesIO()
    try:
        # Work in batches, so that the prefixed copies of the elements reuse the same memory.
        for start in range(0, len(items), _BATCH):
            out.write(length_prefixed(items[start : start + _BATCH]))
    except OverflowError:
        raise UnsupportedError("a BYTES element must be shorter than 4 GiB") from None
    return out.getvalue()


def from_raw(data: memoryview, datatype: str, shape: Shape, budget: Budget) -> Array:
    if datatype == "BYTES":
        return from_items(_split(data, prod(shape), budget), shape)
    check_count(len(data), datatype, shape, "bytes")
    return codec.decode(codec.as_bytes(data), DATATYPES[datatype], shape, "little", copy=False)


def to_items(array: Array) -> list[bytes]:
    if array.dtype == object and set(map(type, items := array.reshape(-1).tolist())) == {bytes}:
        return list(items)
    return encode_strings(array)


def from_items(items: list[bytes], shape: Shape) -> Array:
    """Make a BYTES tensor. Its elements stay `bytes`, since the protocol does not promise text."""
    check_count(len(items), "BYTES", shape)
    return codec.frozen(object_array(items, len(items)).reshape(shape))


def _split(view: memoryview, count: int, budget: Budget) -> list[bytes]:
    if count * _PREFIX.size > len(view):
        raise MalformedError(
            f"{count:,} BYTES elements need at least {count * _PREFIX.size:,} bytes, "
            f"but found {len(view):,}"
        )
    budget.spend(count * OBJECT_BYTES)
    data, unpack = bytes(view), _PREFIX.unpack_from
    items: list[bytes] = []
    end, total = 0, len(data)
    try:
        for _ in range(count):
            start = end + 4
            end = start + unpack(data, end)[0]
            if end > total:
                raise _overrun(len(items), data[start - 4 : start], total - start)
            items.append(data[start:end])
    except struct.error:
        raise MalformedError(f"the data ends after {len(items):,} of {count:,} elements") from None
    if end < total:
        raise MalformedError(f"{total - end:,} bytes follow the last of {count:,} elements")
    return items


def _overrun(index: int, prefix: bytes, left: int) -> MalformedError:
    fits_reversed = int(codec.from_bytes(prefix, ElementType.UINT32, byteorder="big")[0]) <= left
    return MalformedError(
        f"element {index} claims {_PREFIX.unpack(prefix)[0]:,} bytes, but {left:,} are left"
        + ("; its length prefix looks big-endian" if fits_reversed else "")
    )
