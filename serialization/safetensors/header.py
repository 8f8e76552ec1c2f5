"""One safetensors file's header, held to the format's own rules."""

import json
import re
from collections import Counter
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

from endian.core.errors import EndianError, MalformedError, UnsupportedError, locate
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.core.types import ElementType
from endian.serialization.files.mapped import Mapped

_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000
_JSON_START = re.compile(rb"[ \t\r\n]*\{")
_NOT_TEXT = re.compile(rb"[\0\xff]")
_PARTS = itemgetter("dtype", "shape", "data_offsets")

DTYPES = {
    "BOOL": ElementType.BOOL,
    "F4": ElementType.FLOAT4E2M1,
    "F6_E2M3": ElementType.FLOAT6E2M3,
    "F6_E3M2": ElementType.FLOAT6E3M2,
    "U8": ElementType.UINT8,
    "I8": ElementType.INT8,
    "F8_E5M2": ElementType.FLOAT8E5M2,
    "F8_E4M3": ElementType.FLOAT8E4M3FN,
    "F8_E8M0": ElementType.FLOAT8E8M0,
    "F8_E4M3FNUZ": ElementType.FLOAT8E4M3FNUZ,
    "F8_E5M2FNUZ": ElementType.FLOAT8E5M2FNUZ,
    "I16": ElementType.INT16,
    "U16": ElementType.UINT16,
    "F16": ElementType.FLOAT16,
    "BF16": ElementType.BFLOAT16,
    "I32": ElementType.INT32,
    "U32": ElementType.UINT32,
    "F32": ElementType.FLOAT,
    "C64": ElementType.COMPLEX64,
    "F64": ElementType.DOUBLE,
    "I64": ElementType.INT64,
    "U64": ElementType.UINT64,
}


class SafetensorsHeader(NamedTuple):
    tensors: list[tuple[tuple[int, int], str, ElementType, Shape]]
    """Each tensor's span in the file, name, type and shape, in the order of their data."""
    metadata: dict[str, str]


def has_json_header(file: Mapped) -> bool:
    """Return whether a JSON object follows eight binary bytes, which may be its length."""
    head = bytes(file.data[:72])
    return bool(_JSON_START.match(head, _LENGTH_BYTES) and _NOT_TEXT.search(head, 0, _LENGTH_BYTES))


def header_fits(file: Mapped) -> bool:
    return _LENGTH_BYTES + _stated_length(file) <= len(file)


def read_header(file: Mapped, limits: Limits) -> SafetensorsHeader:
    length = _stated_length(file)
    if length > _LARGEST_HEADER:
        raise MalformedError(
            f"its header claims {length:,} bytes, but safetensors allows {_LARGEST_HEADER:,}"
        )
    if not header_fits(file):
        raise MalformedError(
            f"its safetensors header claims {length:,} bytes, but the file has {len(file):,}: "
            "it is cut short"
        )
    base = _LENGTH_BYTES + length
    header = json_object(bytes(file.data[_LENGTH_BYTES:base]), "its safetensors header")
    if (metadata := header.pop("__metadata__", None)) is None:
        metadata = {}
    if not isinstance(metadata, dict) or not set(map(type, metadata.values())) <= {str}:
        raise MalformedError("__metadata__ must map text to text")
    found = SafetensorsHeader(_tensors(header, base, limits), metadata)
    _check_tiling(found, base, len(file))
    return found


def json_object(text: bytes, what: str) -> dict[str, Any]:
    try:
        found = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except MalformedError:  # A repeated key. This is a ValueError too.
        raise
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise MalformedError(f"{what} is not a JSON object")
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, which the format forbids because readers disagree about it."""
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise MalformedError(f"the key {key!r} appears twice")
    return found


def _stated_length(file: Mapped) -> int:
    return int.from_bytes(file.data[:_LENGTH_BYTES], "little")


def _tensors(
    header: dict[str, Any], base: int, limits: Limits
) -> list[tuple[tuple[int, int], str, ElementType, Shape]]:
    tensors = []
    known: dict[tuple[Any, ...], tuple[ElementType, Shape, int]] = {}  # Models repeat a few shapes.
    for name, described in header.items():
        try:
            dtype, dims, (start, end) = _PARTS(described)
            is_whole = type(dims) is list and {type(start), type(end), *map(type, dims)} == {int}
        except (KeyError, TypeError, ValueError):
            is_whole = False
        try:
            if not is_whole or type(dtype) is not str or start < 0:
                raise MalformedError(
                    "it needs a dtype, a shape of whole numbers, and two data_offsets of 0 or more"
                )
            if (kind := known.get(key := (dtype, *dims))) is None:
                kind = known[key] = _declared(dtype, dims, limits)
            element, shape, size = kind
            if end - start != size:
                raise MalformedError(
                    f"{dtype} {dims} needs {size:,} bytes, but its offsets span {end - start:,}"
                )
        except EndianError as error:
            locate(error, f"tensor {name!r}")
            raise
        tensors.append(((base + start, base + end), name, element, shape))
    tensors.sort()
    return tensors


def _declared(dtype: str, dims: list[int], limits: Limits) -> tuple[ElementType, Shape, int]:
    if (element := DTYPES.get(dtype)) is None:
        raise UnsupportedError(f"{dtype!r} is not a safetensors dtype that endian knows")
    shape = checked_shape(dims, element, limits)
    if prod(shape) * element.bits % 8:
        raise MalformedError(f"{dtype} {dims} does not fill whole bytes")
    return element, shape, element.nbytes(prod(shape))


def _check_tiling(header: SafetensorsHeader, base: int, size: int) -> None:
    """Check that each byte belongs to one tensor, so that the file cannot hide other content."""
    position, before = base, "the header"
    for (start, end), name, _, _ in header.tensors:
        if start < position:
            raise MalformedError(f"the tensors {before!r} and {name!r} overlap")
        if start > position:
            raise MalformedError(f"there is a gap of {start - position:,} bytes before {name!r}")
        position, before = end, name
    if position > size:
        raise MalformedError(
            f"its tensors end at byte {position:,}, but the file has {size:,}: it is cut short"
        )
    if position < size:
        raise MalformedError(f"{size - position:,} bytes follow its last tensor")
