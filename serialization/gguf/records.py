"""The record of a GGUF model."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from endian.core.byteorder import ByteOrder
from endian.core.limits import Limits
from endian.serialization.copying import shard_edits, write_each, write_with_data
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.gguf import splits
from endian.serialization.gguf.header import MAGIC, GgufHeader
from endian.serialization.record import Edits, FileIndex, FormatRecord, Original
from endian.serialization.stored import SHARD, Entry, RawData


def _index(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    header = GgufHeader(file, limits)
    if (count := header.whole_number("split.count") or 0) > 1:  # Merging leaves a count of 0.
        return splits.index_split(count, files, limits)
    entries = {name: Entry(name, data.shape, data) for name, data in header.tensors.items()}
    return FileIndex(entries, header.metadata, header.order)


def _write_edited(original: Original, edits: Edits, out: Path) -> list[Path]:
    if original.index.shards:
        return _write_shards(original, shard_edits(edits), out)
    return write_with_data(original, edits, out)


def _write_reordered(original: Original, order: ByteOrder, out: Path) -> list[Path]:
    edits_to = partial(reordering, order, original.limits)
    if original.index.shards:
        return _write_shards(original, edits_to, out)
    return write_with_data(original, {None: list(edits_to(original.file))}, out)


def _write_shards(
    original: Original, edits_to: Callable[[Mapped], Iterable[Edit]], out: Path
) -> list[Path]:
    sources = [original.files.path(shard, SHARD) for shard in original.index.shards]
    targets = splits.shard_paths(out, original.index.shards)
    return write_each(sources, targets, edits_to, original.spared)


def reordering(order: ByteOrder, limits: Limits, file: Mapped) -> Iterator[Edit]:
    """Nothing moves, and padding is kept, so converting back gives the same bytes."""

    def pieces(data: RawData) -> Iterator[memoryview]:
        return (chunk.data for chunk in data.chunks(order))

    header = GgufHeader(file, limits)
    yield Edit.of(0, header.size, header.in_order(order))
    for data in header.tensors.values():
        start, end = data.span
        if end > start:
            yield Edit(start, end, end - start, partial(pieces, data))


MODEL = FormatRecord(
    has_signature=lambda file: file.data[:4] == MAGIC,
    find_in=splits.first_files,
    index=_index,
    write_edited=_write_edited,
    write_reordered=_write_reordered,
)
