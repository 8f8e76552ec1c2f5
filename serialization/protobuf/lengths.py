"""Correct the lengths of nested messages when bytes inside them are replaced."""

from bisect import bisect_right
from collections.abc import Sequence

from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.protobuf import wire


def with_lengths(file: Mapped, edits: Sequence[Edit]) -> list[Edit]:
    """Return `edits`, plus the edits that correct the length of each field around them.

    An edit that changes size replaces either a field's whole value, or whole fields.
    """
    resizing = sorted((edit for edit in edits if edit.growth), key=lambda edit: edit.start)
    lengths: list[Edit] = []
    if resizing:
        _resize(file, 0, len(file), resizing, lengths)
    return [*edits, *lengths]


def _resize(file: Mapped, start: int, end: int, edits: list[Edit], lengths: list[Edit]) -> int:
    """Add the corrections within one message to `lengths`. Return the bytes that they add."""
    found = wire.fields(file.data, start, end)
    file.touch()
    starts = [first for _, first, _ in found]
    inside: dict[wire.Field, list[Edit]] = {}
    for edit in edits:
        key, first, last = field = found[bisect_right(starts, edit.start) - 1]
        if key & 7 == wire.LENGTH and first <= edit.start < last:
            inside.setdefault(field, []).append(edit)
    growth = 0
    for (_, first, last), inner in inside.items():
        is_value = (inner[0].start, inner[0].end) == (first, last)
        deeper = 0 if is_value else _resize(file, first, last, inner, lengths)
        length = wire.encode_varint(last - first + deeper + sum(edit.growth for edit in inner))
        prefix = first - 1
        while file.data[prefix - 1] > 127:  # The tag's last byte, before the length, is below this.
            prefix -= 1
        lengths.append(Edit.of(prefix, first, length))
        growth += deeper + lengths[-1].growth
    return growth
