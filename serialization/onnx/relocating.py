"""Point a model's `external_data` entries at the data file of its copy."""

from collections.abc import Iterator
from math import prod

from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.onnx import tags
from endian.serialization.onnx.domains import RUNTIME_DOMAIN
from endian.serialization.onnx.outline import imported_opsets
from endian.serialization.protobuf import wire
from endian.serialization.record import CopiedData
from endian.serialization.stored import ExternalData

# onnxruntime can save a shape as external data, and then fails to load it. So in a model that it
# saved, tensors of fewer bytes than this move into the model.
_SMALL_BYTES = 128


def relocations(file: Mapped, data: CopiedData, *, is_model: bool) -> Iterator[Edit]:
    """Yield the edits that give each external tensor its new location, offset and checksum."""
    inlines_small = is_model and RUNTIME_DOMAIN in imported_opsets(file)
    for array in data.arrays:
        entries, stale = dict(array.entries), _field_spans(file, array, tags.TENSOR_EXTERNAL_DATA)
        move, offset = data.moves[entries["location"]], int(entries.get("offset") or 0)
        length = array.element.nbytes(prod(array.shape))
        # A checksum that the original data failed stays, so that the copy cannot hide the failure.
        has_failed = array.fails_checksum()
        if inlines_small and length < _SMALL_BYTES and not has_failed:
            raw = data.read(entries["location"], offset, offset + length)
            replacement = _field(tags.TENSOR_RAW_DATA, raw)
            stale += _field_spans(file, array, tags.TENSOR_DATA_LOCATION)
        else:
            entries["location"] = move.name
            if move.offset:
                entries["offset"] = str(offset + move.offset)
            if not move.is_last:  # Without a length, onnx reads to the end of the file.
                entries["length"] = str(length)
            if "checksum" in entries and not has_failed:
                entries["checksum"] = move.checksum
            replacement = b"".join(map(_pair, entries.items()))
        yield Edit.of(*stale[0], replacement)
        yield from (Edit.of(*span, b"") for span in stale[1:])


def _field_spans(file: Mapped, array: ExternalData, wanted: int) -> list[wire.Span]:
    """Find the fields of the tensor's message that have the tag `wanted`, including their tags."""
    spans = []
    for start, end in array.message:
        file.touch()
        for key, _, field_end in wire.fields(file.data, start, end):
            if key == wanted:
                spans.append((start, field_end))
            start = field_end
    return spans


def _pair(entry: tuple[str, str]) -> bytes:
    key, value = (text.encode("utf-8", "surrogateescape") for text in entry)
    body = _field(tags.ENTRY_KEY, key) + _field(tags.ENTRY_VALUE, value)
    return _field(tags.TENSOR_EXTERNAL_DATA, body)


def _field(tag: int, value: bytes) -> bytes:
    return wire.header(tag >> 3, len(value)) + value
