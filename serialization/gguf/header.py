"""One GGUF file's header: its metadata, and where its tensors lie."""

from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from endian.core.blocks import StoredType
from endian.core.byteorder import ByteOrder
from endian.core.errors import EndianError, MalformedError, UnsupportedError, locate
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.serialization.files.mapped import Mapped
from endian.serialization.gguf.cursor import HeaderCursor, ReorderingCursor
from endian.serialization.gguf.types import BOOL, NUMBER_TYPES, tensor_type
from endian.serialization.stored import RawData

MAGIC = b"GGUF"

_VERSIONS = (2, 3)
_USUAL_ALIGNMENT = 32
# A tensor is a name's length, a rank, a type and an offset. A pair is a length, a type and a byte.
_SMALLEST_TENSOR, _SMALLEST_PAIR = 24, 13


class _Declared(NamedTuple):
    type: StoredType
    shape: Shape
    offset: int


class GgufHeader:
    def __init__(self, file: Mapped, limits: Limits) -> None:
        self._file, self._limits = file, limits
        if file.data[:4] != MAGIC:
            raise MalformedError("it does not start with GGUF")
        # The version is a small uint32, so its first two bytes are zero only in a big-endian file.
        self.order: ByteOrder = "big" if file.data[4:6] == b"\0\0" else "little"
        cursor = HeaderCursor(file, self.order, limits, 0)
        self._pairs, declared = _walk(cursor, limits)
        self.size = cursor.position
        self.tensors = self._placed(declared)

    def metadata(self) -> dict[str, Any]:
        self._file.check_size()  # This may be another shard than the file that was opened.
        return {key: self._value(key) for key in self._pairs}

    def whole_number(self, key: str) -> int | None:
        if key not in self._pairs:
            return None
        kind = self._pairs[key][0]
        if kind == BOOL or kind not in NUMBER_TYPES or NUMBER_TYPES[kind].kind == "float":
            raise MalformedError(f"{key} must be a whole number")
        return int(self._value(key))

    def in_order(self, wanted: ByteOrder) -> bytes:
        """Return the header's bytes, with every number in the order `wanted`."""
        copy = bytearray(self._file.view(0, self.size).data)
        _walk(ReorderingCursor(self._file, self.order, self._limits, copy, wanted), self._limits)
        return bytes(copy)

    def _value(self, key: str) -> Any:
        kind, position = self._pairs[key]
        return HeaderCursor(self._file, self.order, self._limits, position).values(kind)[0]

    def _placed(self, declared: dict[str, _Declared]) -> dict[str, RawData]:
        stated = self.whole_number("general.alignment")
        alignment = _USUAL_ALIGNMENT if stated is None else stated
        if alignment < 1 or alignment.bit_count() != 1:
            raise MalformedError(f"general.alignment must be a power of two, not {alignment:,}")
        base, tensors = self.size + -self.size % alignment, {}
        for name, (kind, shape, offset) in declared.items():
            start, end = base + offset, base + offset + kind.nbytes(prod(shape))
            if offset % alignment:
                raise MalformedError(
                    f"tensor {name!r}: its offset {offset:,} is not a multiple of {alignment:,}"
                )
            if end > len(self._file) and end > start:
                raise MalformedError(
                    f"tensor {name!r} lies at bytes {start:,} to {end:,}, but the GGUF file has "
                    f"{len(self._file):,}: it is cut short or damaged"
                )
            span = (start, end) if end > start else (0, 0)
            tensors[name] = RawData(kind, shape, self._file, span, order=self.order)
        spans = sorted((data.span, name) for name, data in tensors.items())
        for ((_, end), first), ((start, _), second) in pairwise(spans):
            if start < end:
                raise MalformedError(f"the tensors {first!r} and {second!r} overlap")
        return tensors


def _walk(
    cursor: HeaderCursor, limits: Limits
) -> tuple[dict[str, tuple[int, int]], dict[str, _Declared]]:
    """Read the header. Return each metadata key's type and position, and the declared tensors."""
    cursor.position = len(MAGIC)
    if (version := cursor.u32()) not in _VERSIONS:
        raise UnsupportedError(f"its GGUF version is {version:,}, but endian reads 2 and 3")
    tensor_count = cursor.count("tensors", _SMALLEST_TENSOR)
    pairs: dict[str, tuple[int, int]] = {}
    for _ in range(cursor.count("metadata keys", _SMALLEST_PAIR)):
        if (key := cursor.text()) in pairs:
            raise MalformedError(f"the metadata key {key!r} appears twice")
        try:
            pairs[key] = cursor.kind(), cursor.position
            cursor.skip(pairs[key][0])
        except EndianError as error:
            locate(error, f"metadata {key[:200]!r}")
            raise
    tensors: dict[str, _Declared] = {}
    for _ in range(tensor_count):
        if (name := cursor.text()) in tensors:
            raise MalformedError(f"two tensors are called {name!r}")
        try:
            tensors[name] = _declared(cursor, limits)
        except EndianError as error:
            locate(error, f"tensor {name[:200]!r}")
            raise
    return pairs, tensors


def _declared(cursor: HeaderCursor, limits: Limits) -> _Declared:
    limits.check("max_rank", rank := cursor.u32(), "the rank")
    dims = [cursor.u64() for _ in range(rank)]  # The fastest axis comes first.
    kind = tensor_type(cursor.u32())
    return _Declared(kind, checked_shape(dims[::-1], kind, limits), cursor.u64())
