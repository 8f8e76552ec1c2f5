"""Protobuf's wire format: fields as positions in a buffer."""

import mmap
from collections.abc import Callable, Iterable
from typing import TypeAlias

from endian.core.errors import MalformedError

Bytes: TypeAlias = bytes | memoryview | mmap.mmap
Span: TypeAlias = tuple[int, int]
# A field's tag, and where its value starts and ends (after the length, if it has one).
Field: TypeAlias = tuple[int, int, int]

VARINT, FIXED64, LENGTH, _GROUP_START, _GROUP_END, FIXED32 = range(6)

LONGEST_VARINT = 10
LARGEST_MESSAGE = 2**31 - 1


def tag(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def fields(
    data: Bytes, position: int, end: int, on_jump: Callable[[], None] | None = None
) -> list[Field]:
    """The fields of the message in `data[position:end]`. Their values are not read.

    `on_jump` is called for each field of 16 KiB or more, after which reading goes on in new pages.
    """
    found = []
    groups = 0
    try:
        # This loop is nearly all the cost of opening a model, hence the shortcuts.
        while position < end:
            key = data[position]
            start = position + 1
            if key > 127:
                key, start = varint(data, position)
            wire_type = key & 7
            if wire_type == LENGTH:
                size = data[start]
                if size < 128:
                    start += 1
                elif (high := data[start + 1]) < 128:
                    size, start = size - 128 + (high << 7), start + 2
                else:
                    size, start = varint(data, start)
                    if on_jump:
                        on_jump()
                position = start + size
            elif wire_type == VARINT:
                position = start + 1 if data[start] < 128 else varint(data, start)[1]
            elif wire_type == FIXED32:
                position = start + 4
            elif wire_type == FIXED64:
                position = start + 8
            elif wire_type == _GROUP_START or (wire_type == _GROUP_END and groups):
                groups += 1 if wire_type == _GROUP_START else -1
                position = start
                continue
            else:
                raise MalformedError(f"byte {position:,} does not start a protobuf field")
            if groups:  # ONNX has none, so whatever a group holds is unknown.
                continue
            if key < 8:
                raise MalformedError(f"the protobuf field before byte {start:,} has number 0")
            found.append((key, start, position))
    except IndexError:
        raise MalformedError(f"the data is cut short at byte {len(data):,}") from None
    if position > end or groups:
        raise MalformedError(
            f"a protobuf field runs to byte {position:,}, but its message ends at {end:,}: "
            "the data is cut short or damaged"
        )
    return found


def merged_fields(
    data: Bytes, spans: Iterable[Span], on_jump: Callable[[], None] | None = None
) -> list[Field]:
    """The fields of a message that was given more than once, which protobuf reads as one."""
    return [field for start, end in spans for field in fields(data, start, end, on_jump)]


def spans_of(found: Iterable[Field], wanted: int) -> list[Span]:
    """Where the values lie of the fields with the tag `wanted`."""
    return [(start, end) for key, start, end in found if key == wanted]


def texts_of(data: Bytes, found: Iterable[Field], wanted: int) -> list[str]:
    """A repeated string field. Bytes that are not UTF-8 are kept as surrogates."""
    spans = spans_of(found, wanted)
    return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]


def text_of(data: Bytes, found: Iterable[Field], wanted: int) -> str:
    """A string field, as in `texts_of`. Of several, the last counts."""
    first = last = 0
    for key, start, end in found:
        if key == wanted:
            first, last = start, end
    return str(data[first:last], "utf-8", "surrogateescape")


def varint(data: Bytes, position: int) -> tuple[int, int]:
    """The unsigned varint at `position`, and the position after it."""
    if (value := data[position]) < 128:
        return value, position + 1
    value = 0
    for shift in range(0, 7 * LONGEST_VARINT, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value & 0xFFFFFFFFFFFFFFFF, position
    raise MalformedError(f"the varint before byte {position:,} is longer than 64 bits")


def signed(value: int, bits: int) -> int:
    """The low `bits` of `value` in two's complement: how protobuf reads int32 and int64."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def encode_varint(value: int) -> bytes:
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def header(number: int, size: int) -> bytes:
    """What precedes `size` bytes in the length-delimited field `number`."""
    return encode_varint(tag(number, LENGTH)) + encode_varint(size)
