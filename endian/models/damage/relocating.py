"""Pointing a model's `external_data` entries at a new data file."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from endian.core.errors import UnsupportedError
from endian.models.damage.splicing import Edit
from endian.serialization import wire
from endian.serialization.formats import Format
from endian.serialization.mapped import Mapped

# From onnx.proto: for each message, the fields that lead to tensors.
_LEADS_TO = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 10: "tensor", 6: "graph", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_EXTERNAL_DATA, _KEY, _VALUE = 13, 1, 2


class Move(NamedTuple):
    """Where an old data file lies in the new one."""

    offset: int
    size: int
    is_last: bool


def relocations(
    file: Mapped, found: Format, moves: Mapping[str, Move], name: str, checksum: str
) -> Iterator[Edit]:
    """`moves` is by old location. `checksum` is the new file's, for the tensors that state one."""
    root = "tensor" if found is Format.TENSOR else "model"
    for start, end in _tensors(file, root, 0, len(file)):
        spans, entries = [], {}
        for key, first, last in wire.fields(file.data, start, end):
            if key == wire.tag(_EXTERNAL_DATA, wire.LENGTH):
                spans.append((start, last))
                pair = _texts(file, first, last)
                entries[pair.get(_KEY, "")] = pair.get(_VALUE, "")
            start = last
        if spans and "location" not in entries and len(moves) > 1:
            raise UnsupportedError("a tensor's external_data is split over several messages")
        if (move := moves.get(entries.get("location", ""))) is None:
            continue
        offset = int(entries.get("offset") or 0)
        entries["location"] = name
        if move.offset:
            entries["offset"] = str(offset + move.offset)
        if not move.is_last and not entries.get("length"):  # It meant "to the end of the file".
            entries["length"] = str(move.size - offset)
        if "checksum" in entries:
            entries["checksum"] = checksum
        yield Edit.of(*spans[0], b"".join(map(_pair, entries.items())))
        yield from (Edit.of(*span, b"") for span in spans[1:])


def _tensors(file: Mapped, message: str, start: int, end: int) -> Iterator[wire.Span]:
    if message == "tensor":
        file.view(start, end)  # Counts the visit, so that pages are given back.
        yield start, end
        return
    for key, first, last in wire.fields(file.data, start, end):
        if key & 7 == wire.LENGTH and (inner := _LEADS_TO[message].get(key >> 3)):
            yield from _tensors(file, inner, first, last)


def _texts(file: Mapped, start: int, end: int) -> dict[int, str]:
    return {
        key >> 3: str(file.data[first:last], "utf-8", "surrogateescape")
        for key, first, last in wire.fields(file.data, start, end)
        if key & 7 == wire.LENGTH
    }


def _pair(entry: tuple[str, str]) -> bytes:
    key, value = (text.encode("utf-8", "surrogateescape") for text in entry)
    body = wire.header(_KEY, len(key)) + key + wire.header(_VALUE, len(value)) + value
    return wire.header(_EXTERNAL_DATA, len(body)) + body
