"""Pointing a model's `external_data` entries at a new data file."""

from collections.abc import Iterable, Iterator
from math import prod

from endian.core.errors import UnsupportedError
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.onnx import tags
from endian.serialization.onnx.domains import RUNTIME_DOMAIN
from endian.serialization.onnx.index import string_entry
from endian.serialization.onnx.outline import imported_domains
from endian.serialization.protobuf import wire
from endian.serialization.record import CopiedData
from endian.serialization.stored import ExternalData

_MOST_INSIDE = 127
# For each message, the fields that lead to tensors.
_LEADS_TO = {
    "model": {
        tags.MODEL_GRAPH: "graph",
        tags.MODEL_TRAINING: "training",
        tags.MODEL_FUNCTION: "function",
    },
    "training": {tags.TRAINING_INITIALIZATION: "graph", tags.TRAINING_ALGORITHM: "graph"},
    "function": {tags.FUNCTION_NODE: "node", tags.FUNCTION_ATTRIBUTE: "attribute"},
    "graph": {
        tags.GRAPH_NODE: "node",
        tags.GRAPH_INITIALIZER: "tensor",
        tags.GRAPH_SPARSE: "sparse",
    },
    "node": {tags.NODE_ATTRIBUTE: "attribute"},
    "attribute": {
        **dict.fromkeys([tags.ATTRIBUTE_TENSOR, tags.ATTRIBUTE_TENSORS], "tensor"),
        **dict.fromkeys([tags.ATTRIBUTE_GRAPH, tags.ATTRIBUTE_GRAPHS], "graph"),
        **dict.fromkeys([tags.ATTRIBUTE_SPARSE, tags.ATTRIBUTE_SPARSES], "sparse"),
    },
    "sparse": {tags.SPARSE_VALUES: "tensor", tags.SPARSE_INDICES: "tensor"},
}


def relocations(file: Mapped, data: CopiedData, *, is_model: bool) -> Iterator[Edit]:
    """onnxruntime can save shapes as external data, and then not load them: those come inside."""
    arrays, moves, read = data
    # A checksum that the original's data failed stays, so that the copy cannot hide the failure.
    failed = {array.entries["checksum"] for array in arrays if array.fails_checksum()}
    lengths = _lengths(arrays)
    most_inside = _MOST_INSIDE if is_model and RUNTIME_DOMAIN in imported_domains(file) else -1
    root = "model" if is_model else "tensor"
    for start, end in _tensors(file, root, 0, len(file)):
        spans, flags, entries = [], [], {}
        for key, first, last in wire.fields(file.data, start, end):
            if key == tags.TENSOR_EXTERNAL_DATA:
                spans.append((start, last))
                setting, value = string_entry(file.data, wire.fields(file.data, first, last))
                entries[setting] = value
            elif key == tags.TENSOR_DATA_LOCATION:
                flags.append((start, last))
            start = last
        if spans and "location" not in entries and len(moves) > 1:
            raise UnsupportedError("a tensor's external_data is split over several messages")
        if (move := moves.get(entries.get("location", ""))) is None:
            continue
        offset = int(entries.get("offset") or 0)
        length = lengths.get(frozenset(entries.items()))
        has_failed = entries.get("checksum") in failed
        if flags and length is not None and length <= most_inside and not has_failed:
            raw = read(entries["location"], offset, offset + length)
            yield Edit.of(*spans[0], _field(tags.TENSOR_RAW_DATA, raw))
            yield from (Edit.of(*span, b"") for span in spans[1:] + flags)
            continue
        entries["location"] = move.name
        if move.offset:
            entries["offset"] = str(offset + move.offset)
        if not move.is_last and length is not None:  # Without one, onnx reads to the file's end.
            entries["length"] = str(length)
        if "checksum" in entries and not has_failed:
            entries["checksum"] = move.checksum
        yield Edit.of(*spans[0], b"".join(map(_pair, entries.items())))
        yield from (Edit.of(*span, b"") for span in spans[1:])


def _lengths(arrays: Iterable[ExternalData]) -> dict[frozenset[tuple[str, str]], int | None]:
    """What the shapes need, by `external_data`. None where tensors that share it disagree."""
    lengths: dict[frozenset[tuple[str, str]], int | None] = {}
    for array in arrays:
        key, length = frozenset(array.entries.items()), array.element.nbytes(prod(array.shape))
        lengths[key] = length if lengths.get(key, length) == length else None
    return lengths


def _tensors(file: Mapped, message: str, start: int, end: int) -> Iterator[wire.Span]:
    if message == "tensor":
        file.touch()
        yield start, end
        return
    for key, first, last in wire.fields(file.data, start, end):
        if inner := _LEADS_TO[message].get(key):
            yield from _tensors(file, inner, first, last)


def _pair(entry: tuple[str, str]) -> bytes:
    key, value = (text.encode("utf-8", "surrogateescape") for text in entry)
    body = _field(tags.ENTRY_KEY, key) + _field(tags.ENTRY_VALUE, value)
    return _field(tags.TENSOR_EXTERNAL_DATA, body)


def _field(tag: int, value: bytes) -> bytes:
    return wire.header(tag >> 3, len(value)) + value
