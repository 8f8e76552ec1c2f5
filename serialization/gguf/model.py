"""Index and rewrite a GGUF model.

A model is one file, or is split over files called NAME-00001-of-00003.gguf, each of which is a
whole GGUF file.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from endian.core.byteorder import ByteOrder
from endian.core.errors import MalformedError, located
from endian.core.limits import Limits
from endian.serialization.copying import shard_edits, write_each, write_edited
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.folders import files_ending
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.gguf.header import MAGIC, GgufHeader
from endian.serialization.record import FileIndex, FormatRecord, IndexedFile
from endian.serialization.stored import SHARD, Entry, RawData, ShardData

_NAME = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-\d{5}(?P<suffix>\.gguf)", re.I | re.S)


def index_split(count: int, files: ExternalFiles, limits: Limits) -> FileIndex:
    """Index the whole model, whichever of its `count` files was opened."""
    name = files.model_name(f"the model is split over {count:,} GGUF files")
    if not (parts := _NAME.fullmatch(name)):
        raise MalformedError(
            f"the model is split over {count:,} files, but this one's name does not lead to the "
            f"others: they must be called like {_name('NAME', 0, count, '.gguf')}"
        )
    shards, entries = [], {}
    for number in range(count):
        shards.append(shard := _name(parts["stem"], number, count, parts["suffix"]))
        file = files.file(shard, SHARD)
        with located(f"{SHARD} {shard!r}"):
            header = GgufHeader(file, limits)
            _check_place(header, number, count)
            for key, raw in header.tensors.items():
                if key in entries:
                    raise MalformedError(f"an earlier shard has a tensor {key!r} too")
                data = ShardData(raw.element, raw.shape, files, shard, raw.span, order=raw.order)
                entries[key] = Entry(key, raw.shape, data)
        file.release()
        if number == 0:
            first = header
    if (expected := first.whole_number("split.tensors.count")) not in (None, len(entries)):
        raise MalformedError(f"its shards should hold {expected:,} tensors, not {len(entries):,}")
    return FileIndex(entries, first.metadata, first.order, shards)


def _check_place(header: GgufHeader, number: int, count: int) -> None:
    found = header.whole_number("split.no"), header.whole_number("split.count")
    if found != (number, count):
        raise MalformedError(
            f"its split.no and split.count should be {number} and {count}, "
            f"not {found[0]} and {found[1]}"
        )


def shard_paths(out: Path, shards: Sequence[str]) -> list[Path]:
    """Return the paths for a copy's shards, which go into `out` or are named after it."""
    if out.is_dir():
        return [out / shard for shard in shards]
    stem = out.stem if out.suffix.lower() == ".gguf" else out.name
    if parts := _NAME.fullmatch(out.name):
        stem = parts["stem"]
    return [out.with_name(_name(stem, at, len(shards), ".gguf")) for at in range(len(shards))]


def first_files(folder: Path) -> list[Path]:
    """Return the GGUF models in `folder`, each once."""
    named = ((path, _NAME.fullmatch(path.name)) for path in files_ending(folder, ".gguf"))
    return [path for path, parts in named if not parts or int(parts["number"]) == 1]


def _name(stem: str, number: int, count: int, suffix: str) -> str:
    return f"{stem}-{number + 1:05}-of-{count:05}{suffix}"


def _index(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    header = GgufHeader(file, limits)
    if (count := header.whole_number("split.count") or 0) > 1:  # Merging leaves a count of 0.
        return index_split(count, files, limits)
    entries = {name: Entry(name, data.shape, data) for name, data in header.tensors.items()}
    return FileIndex(entries, header.metadata, header.order)


def _write_reordered(original: IndexedFile, order: ByteOrder, out: Path) -> list[Path]:
    edits_to = partial(reordering, order, original.limits)
    if original.index.shards:
        return _write_shards(original, edits_to, out)
    return write_edited(MODEL, original, {None: list(edits_to(original.file))}, out)


def _write_shards(
    original: IndexedFile, edits_to: Callable[[Mapped], Iterable[Edit]], out: Path
) -> list[Path]:
    sources = [original.files.path(shard, SHARD) for shard in original.index.shards]
    targets = shard_paths(out, original.index.shards)
    return write_each(sources, targets, edits_to, original.protected)


def reordering(order: ByteOrder, limits: Limits, file: Mapped) -> Iterator[Edit]:
    """Yield the edits that put `file` in `order`.

    Nothing moves and padding is kept, so converting back gives the same bytes.
    """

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
    find_in=first_files,
    index=_index,
    write_shards=lambda original, edits, out: _write_shards(original, shard_edits(edits), out),
    write_reordered=_write_reordered,
)
