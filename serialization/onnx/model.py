"""Recognise, index and rewrite an ONNX model or a file that holds one TensorProto."""

from collections.abc import Set
from functools import partial

from endian.core.errors import LimitError, MalformedError
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.onnx import tags
from endian.serialization.onnx.index import index_model, index_tensor, string_entries
from endian.serialization.onnx.outline import Outliner, describe_graphs, imported_opsets
from endian.serialization.onnx.relocating import relocations
from endian.serialization.protobuf import wire
from endian.serialization.protobuf.lengths import with_lengths
from endian.serialization.record import CopiedData, Edits, FileIndex, FormatRecord, IndexedFile


def why_not(file: Mapped) -> str:
    """Say why `file` is neither a model nor a tensor."""
    try:
        wire.fields(file.data, 0, len(file))
    except MalformedError as error:
        return str(error)
    return "it parses as protobuf, but has neither a graph nor a tensor's type"


def _top_tags(file: Mapped) -> Set[int]:
    try:
        return {key for key, _, _ in wire.fields(file.data, 0, len(file))}
    except MalformedError:
        return set()


def _is_tensor(file: Mapped) -> bool:
    return tags.TENSOR_DATA_TYPE in _top_tags(file)  # In a model, field 2 is text.


def _is_model(file: Mapped) -> bool:
    found = _top_tags(file)
    return tags.MODEL_GRAPH in found and tags.TENSOR_DATA_TYPE not in found


def _index_model(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    return FileIndex(index_model(file, files, limits), partial(_metadata, file))


def _metadata(file: Mapped) -> dict[str, str]:
    spans = wire.spans_of(wire.fields(file.data, 0, len(file)), tags.MODEL_METADATA)
    return string_entries(file.data, spans)


def _finish(original: IndexedFile, edits: Edits, data: CopiedData | None) -> list[Edit]:
    file, own = original.file, list(edits.get(None, ()))
    if data:
        own += relocations(file, data, is_model=_is_model(file))
    own = with_lengths(file, own)
    grown = len(file) + sum(edit.growth for edit in own)
    if len(file) <= wire.LARGEST_MESSAGE < grown:
        raise LimitError(f"the new model would take {grown:,} bytes, but protobuf holds 2 GiB")
    return own


MODEL = FormatRecord(
    resembles=_is_model,
    index=_index_model,
    outline=lambda file, operators, limits: Outliner(file, operators).model(),
    domains=lambda file: imported_opsets(file).keys(),
    describe=lambda file, limits: describe_graphs(file),
    finish=_finish,
)
TENSOR = FormatRecord(
    resembles=_is_tensor,
    index=lambda file, files, limits: FileIndex(index_tensor(file, files, limits)),
    finish=_finish,
)
