"""The records of onnxruntime's flatbuffers: a model, a checkpoint and a LoRA adapter."""

from collections.abc import Callable, Set
from functools import partial

from endian.core.errors import EndianError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.copying import write_with_data
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.ort import tables
from endian.serialization.ort.index import index_adapter, index_checkpoint, index_ort
from endian.serialization.ort.outline import outline_ort
from endian.serialization.ort.reading import Flatbuffer
from endian.serialization.outline import Outline
from endian.serialization.record import FileIndex, FormatRecord


def predates_identifier(file: Mapped) -> bool:
    """Whether `file` is a model from before the format had one."""
    try:
        return Flatbuffer(file, DEFAULT_LIMITS).root("Session")["version"] in ("1", "1.4.0")
    except EndianError:
        return False


def _is_marked(identifier: bytes, largest_root: int, file: Mapped) -> bool:
    root = int.from_bytes(file.data[:4], "little")
    return file.data[4:8] == identifier and root % 4 == 0 and root < largest_root


def _record(
    identifier: bytes,
    index: Callable[[Mapped, ExternalFiles, Limits], FileIndex],
    outline: Callable[[Mapped, Set[str], Limits], Outline] = FormatRecord.outline,
) -> FormatRecord:
    return FormatRecord(
        # A flatbuffer starts with a small offset; a protobuf's name could put the letters here too.
        has_signature=partial(_is_marked, identifier, 1 << 24),
        resembles=partial(_is_marked, identifier, 1 << 32),
        index=index,
        outline=outline,
        write_edited=write_with_data,  # A checkpoint's data is named after it: no edit is needed.
    )


MODEL = _record(tables.MODEL_IDENTIFIER, index_ort, outline_ort)
CHECKPOINT = _record(tables.CHECKPOINT_IDENTIFIER, index_checkpoint)
ADAPTER = _record(tables.ADAPTER_IDENTIFIER, index_adapter)
