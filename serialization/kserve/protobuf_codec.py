"""Encode and decode protobuf messages as dictionaries, following the tables in `schema`.

The protobuf library is not used. Its generated code is tied to its version and claims names that
`tritonclient` claims too; it copies every tensor; and its pure-Python build, which is what
Debian has on s390x, is slow and alters NaNs.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from endian.core.errors import MalformedError
from endian.serialization.kserve.chunks import Chunk, join, size
from endian.serialization.kserve.messages import OBJECT_BYTES, Budget, text
from endian.serialization.protobuf import wire

# The last three are repeated numbers left as one run of bytes, for NumPy to convert in bulk.
Scalar: TypeAlias = Literal[
    "string", "bytes", "bool", "int", "uint", "double", "varints", "fixed32s", "fixed64s"
]
Enum: TypeAlias = tuple[str, ...]
Chunks: TypeAlias = list[Chunk]

_RUNS = {"varints": wire.VARINT, "fixed32s": wire.FIXED32, "fixed64s": wire.FIXED64}
_WIRE_TYPES = {"string": wire.LENGTH, "bytes": wire.LENGTH, "double": wire.FIXED64, **_RUNS}
_DEFAULTS = {"string": "", "bool": False, "int": 0}
_DOUBLE = struct.Struct("<d")


@dataclass(frozen=True)
class Field:
    number: int
    kind: "Scalar | Enum | Message"
    repeated: bool = False

    @property
    def wire_type(self) -> int:
        """The wire type of one value. Repeated numbers may also come packed."""
        if isinstance(self.kind, Message):
            return wire.LENGTH
        return _WIRE_TYPES.get(str(self.kind), wire.VARINT)


class Message:
    """A message type, with its fields in the order of their numbers."""

    oneof = False

    def __init__(self, **fields: Field) -> None:
        self.fields = fields
        self._by_number = {f.number: (name, f, f.wire_type) for name, f in fields.items()}

    def encode(self, values: Mapping[str, Any]) -> bytes:
        return join(self._chunks(values))

    def decode(self, data: bytes | memoryview, budget: Budget) -> dict[str, Any]:
        """Decode the known fields of `data`. Fields of the kind `bytes` are views of it."""
        values = self._defaults()
        try:
            self._merge(memoryview(data), values, budget)
        except IndexError:
            raise MalformedError("the protobuf message is cut short") from None
        except UnicodeDecodeError as error:
            raise MalformedError(f"a protobuf string is not UTF-8: {error.reason}") from None
        return values

    def _chunks(self, values: Mapping[str, Any]) -> Chunks:
        out: Chunks = []
        for name, field in self.fields.items():
            value = values.get(name)
            if field.repeated and field.kind == "int" and value:
                packed = b"".join(map(_varint, value))
                out += wire.header(field.number, len(packed)), packed
            elif field.repeated:
                for item in value or ():
                    out += _encoded(name, field, item)
            elif value or (value is not None and (self.oneof or isinstance(field.kind, Message))):
                out += _encoded(name, field, value)
        return out

    def _defaults(self) -> dict[str, Any]:
        return {
            name: [] if field.repeated else _DEFAULTS[str(field.kind)]
            for name, field in self.fields.items()
            if not self.oneof and (field.repeated or field.kind in _DEFAULTS)
        }

    def _merge(self, data: memoryview, values: dict[str, Any], budget: Budget) -> None:
        position = 0
        while position < len(data):
            budget.spend(4 * OBJECT_BYTES)
            number, wire_type, start, position = _next_field(data, position)
            if number not in self._by_number:
                continue
            name, field, expected = self._by_number[number]
            kind, payload = field.kind, data[start:position]
            packable = kind in _RUNS or (field.repeated and kind == "int")
            if wire_type != expected and not (packable and wire_type == wire.LENGTH):
                raise MalformedError(f"the protobuf field {name!r} has the wire type {wire_type}")
            if self.oneof:
                values.clear()
            if kind in _RUNS:
                _extend_run(values, name, payload, expected)
            elif packable:
                budget.spend(2 * OBJECT_BYTES * len(payload))
                values[name] += _integers(payload)
            elif not isinstance(kind, Message):
                if field.repeated:
                    values[name].append(_decoded(kind, payload))
                else:
                    values[name] = _decoded(kind, payload)
            else:
                budget.spend(8 * OBJECT_BYTES)
                if field.repeated:
                    values[name].append(child := kind._defaults())
                else:  # A message given twice is read as one.
                    child = values.setdefault(name, kind._defaults())
                kind._merge(payload, child, budget)


class OneOf(Message):
    """A message whose fields exclude one another, and have no defaults."""

    oneof = True


def _next_field(data: memoryview, position: int) -> tuple[int, int, int, int]:
    """Read one field, and return its number, its wire type and the span of its value."""
    key, start, end = wire.next_field(data, position)
    if key & 7 in wire.GROUP_ENDS:
        raise MalformedError(f"byte {position:,} is not protobuf 3: it starts or ends a group")
    if end > len(data):
        raise IndexError
    return key >> 3, key & 7, start, end


def _extend_run(values: dict[str, Any], name: str, payload: memoryview, wire_type: int) -> None:
    if wire_type == wire.VARINT:
        whole = not payload or payload[-1] < 128
    else:
        whole = len(payload) % wire.FIXED_SIZES[wire_type] == 0
    if not whole:
        raise MalformedError(f"the protobuf field {name!r} ends inside a value")
    if name not in values:
        values[name] = payload
        return
    if isinstance(values[name], memoryview):
        values[name] = bytearray(values[name])
    values[name] += payload


def _integers(payload: memoryview) -> list[int]:
    found, position = [], 0
    while position < len(payload):
        value, position = wire.varint(payload, position)
        found.append(wire.signed(value, 64))
    return found


def _decoded(kind: Scalar | Enum, payload: memoryview) -> Any:
    if kind == "string":
        return str(payload, "utf-8")
    if kind == "bytes":
        return payload
    if kind == "double":
        return _DOUBLE.unpack(payload)[0]
    value = wire.varint(payload, 0)[0]
    if isinstance(kind, tuple):
        return kind[value] if value < len(kind) else value
    if kind == "bool":
        return value != 0
    return wire.signed(value, 64) if kind == "int" else value


def _encoded(name: str, field: Field, value: Any) -> Chunks:
    kind = field.kind
    if isinstance(kind, Message):
        chunks = kind._chunks(value)
        return [wire.header(field.number, size(chunks)), *chunks]
    if kind in ("string", "bytes", *_RUNS):
        payload = text(value, name).encode() if kind == "string" else value
        return [wire.header(field.number, len(payload)), payload]
    key = wire.encode_varint(wire.tag(field.number, field.wire_type))
    if kind == "double":
        return [key, _DOUBLE.pack(value)]
    return [key, _varint(kind.index(value) if isinstance(kind, tuple) else value)]


def _varint(value: int) -> bytes:
    return wire.encode_varint(value % 2**64)
