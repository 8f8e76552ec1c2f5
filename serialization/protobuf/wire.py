"""Protobuf's wire format: fields as positions in a buffer."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from endian.core.errors import MalformedError
from endian.serialization.files.mapped import Bytes

Span: TypeAlias = tuple[int, int]
# A field's tag, and where its value starts and ends (after the length, if it has one).
Field: TypeAlias = tuple[int, int, int]

VARINT, FIXED64, LENGTH, _GROUP_START, _GROUP_END, FIXED32 = range(6)
FIXED_SIZES = {FIXED32: 4, FIXED64: 8}
# How the start tag and the end tag of a group change the nesting depth.
GROUP_ENDS = {_GROUP_START: 1, _GROUP_END: -1}
# The one-byte tags of length-delimited fields, and of varints.
_SHORT_DELIMITED, _SHORT_NUMBERS = (frozenset(range(8 + each, 128, 8)) for each in (LENGTH, VARINT))

LONGEST_VARINT = 10
# Skipping a field this long lands on memory pages that have not been read yet.
JUMP = 1 << 14
LARGEST_MESSAGE = 2**31 - 1


def tag(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def fields(
    data: Bytes, position: int, end: int, on_jump: Callable[[], None] | None = None
) -> list[Field]:
    """Return the fields of the message in `data[position:end]`. Their values are not read.

    `on_jump` is called for each field of `JUMP` bytes or more.
    """
    found = []
    try:
        # This loop is nearly all the cost of opening a model, hence the shortcuts.
        while position < end:
            key, size = data[position], data[position + 1]
            if key in _SHORT_DELIMITED and size < 128:
                start = position + 2
                position = start + size
            elif key in _SHORT_DELIMITED and (high := data[position + 2]) < 128:
                start = position + 3
                position = start + size - 128 + (high << 7)
            elif key in _SHORT_NUMBERS and size < 128:
                start, position = position + 1, position + 2
            else:
                key, start, position = next_field(data, position)
                if key & 7 in GROUP_ENDS:  # Groups are obsolete, so they are skipped.
                    position = _past_group(data, key, position, end)
                    continue
                if on_jump and position - start >= JUMP:
                    on_jump()
            found.append((key, start, position))
    except IndexError:
        raise MalformedError(f"the data is cut short at byte {len(data):,}") from None
    if position > end:
        raise MalformedError(
            f"a protobuf field runs to byte {position:,}, but its message ends at {end:,}: "
            "the data is cut short or damaged"
        )
    return found


def next_field(data: Bytes, position: int) -> Field:
    """Read the field at `position`, which may run past `data`. A group's ends have no value."""
    key, start = varint(data, position)
    wire_type = key & 7
    if key < 8 or wire_type > FIXED32:
        raise MalformedError(f"byte {position:,} is not protobuf: no field starts with {key:#x}")
    if wire_type == LENGTH:
        size, start = varint(data, start)
        return key, start, start + size
    if wire_type == VARINT:
        return key, start, varint(data, start)[1]
    return key, start, start + FIXED_SIZES.get(wire_type, 0)


def _past_group(data: Bytes, key: int, position: int, end: int) -> int:
    depth = GROUP_ENDS[key & 7]
    while depth > 0 and position < end:
        key, _, position = next_field(data, position)
        depth += GROUP_ENDS.get(key & 7, 0)
    if depth:
        raise MalformedError(f"the protobuf group before byte {position:,} lacks one of its ends")
    return position


def merged_fields(
    data: Bytes, spans: Iterable[Span], on_jump: Callable[[], None] | None = None
) -> list[Field]:
    """Return the fields of a message that was given more than once, which protobuf reads as one."""
    found = []
    for start, end in spans:
        found += fields(data, start, end, on_jump)
    return found


def spans_of(found: Iterable[Field], wanted: int) -> list[Span]:
    """Return where the values lie of the fields with the tag `wanted`."""
    return [(start, end) for key, start, end in found if key == wanted]


def texts_of(data: Bytes, found: Iterable[Field], wanted: int) -> list[str]:
    """Read a repeated string field. Bytes that are not UTF-8 are kept as surrogates."""
    spans = spans_of(found, wanted)
    return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]


def text_of(data: Bytes, found: Iterable[Field], wanted: int) -> str:
    """Read a string field, as `texts_of` does. If it is given more than once, the last counts."""
    first = last = 0
    for key, start, end in found:
        if key == wanted:
            first, last = start, end
    return str(data[first:last], "utf-8", "surrogateescape")


def varint(data: Bytes, position: int) -> tuple[int, int]:
    """Return the unsigned varint at `position`, and the position after it."""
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
    """Read the low `bits` of `value` in two's complement, as protobuf does for int32 and int64."""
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
    """Return the tag and the length that precede `size` bytes in the field `number`."""
    return encode_varint(tag(number, LENGTH)) + encode_varint(size)
