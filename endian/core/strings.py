"""STRING tensors: arrays of `str` objects in memory, UTF-8 when stored."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from endian.core.byteorder import native
from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array


def encode_strings(array: Array) -> list[bytes]:
    """Return each element of a `str`, `bytes` or object array as bytes, in row-major order."""
    items = native(array).reshape(-1).tolist()
    try:
        return list(map(str.encode, items))
    except (TypeError, UnicodeEncodeError):
        return [_encoded(index, item) for index, item in enumerate(items)]


def decode_strings(items: Sequence[bytes], shape: Shape) -> Array:
    """Return an object array of `str`. NumPy's own text types would drop trailing NULs."""
    if len(items) != prod(shape):
        raise MalformedError(
            f"STRING {list(shape)} needs {prod(shape):,} strings, but found {len(items):,}"
        )
    try:
        return object_array(map(bytes.decode, items), len(items)).reshape(shape)
    except UnicodeDecodeError as error:
        index = list(items).index(error.object)
        raise MalformedError(f"string {index} is not UTF-8: {error.reason}") from None


def object_array(items: Iterable[object], count: int) -> Array:
    return np.fromiter(items, object, count)


def length_prefixed(items: Iterable[bytes]) -> bytes:
    """Return each item after its length, which is a little-endian uint32."""
    return b"".join([len(item).to_bytes(4, "little") + item for item in items])


def _encoded(index: int, item: object) -> bytes:
    if isinstance(item, bytes):
        return bytes(item)
    if not isinstance(item, str):
        raise MalformedError(f"element {index} is {type(item).__name__}, not str or bytes")
    try:
        return item.encode()
    except UnicodeEncodeError as error:
        raise MalformedError(f"string {index} has no UTF-8 form: {error.reason}") from None
