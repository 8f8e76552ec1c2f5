"""The record of a safetensors model: one file, or an index and its shards."""

from pathlib import Path

from endian.core.limits import Limits
from endian.serialization.copying import folders_for, shard_edits, write_each, write_with_data
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.folders import files_ending
from endian.serialization.files.mapped import Mapped
from endian.serialization.record import Edits, FileIndex, FormatRecord, Original
from endian.serialization.safetensors.header import header_fits, read_header, starts_like_one
from endian.serialization.safetensors.shards import index_shards, is_index
from endian.serialization.stored import Entry, RawData

# What transformers loads, in its order. Some folders hold the same weights in another form too.
_USUAL_NAMES = ("model.safetensors", "model.safetensors.index.json")


def _find_in(folder: Path) -> list[Path]:
    usual = [folder / name for name in _USUAL_NAMES if (folder / name).exists()]
    indexes = [path for path in files_ending(folder, ".json") if ".safetensors.index" in path.name]
    return usual[:1] or indexes or files_ending(folder, ".safetensors")


def _index(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    if not starts_like_one(file):
        return index_shards(file, files, limits)
    header = read_header(file, limits)
    entries = {
        name: Entry(name, shape, RawData(element, shape, file, span))
        for span, name, element, shape in header.tensors
    }
    return FileIndex(entries, header.metadata.copy)


def _write_edited(original: Original, edits: Edits, out: Path) -> list[Path]:
    """Shards keep their names. So `out` is a folder, unless it is named like the index."""
    main, names = original.file.path, list(original.index.shards)
    if main is None or not names:
        return write_with_data(original, edits, out)
    if out.suffix.lower() != main.suffix.lower() or out.is_dir():
        out = out / main.name
    sources = [main, *(original.files.path(name, "the file") for name in names)]
    targets = [out, *(out.parent / name for name in names)]
    edits_to = shard_edits({**edits, main.resolve(): edits.get(None, ())})
    with folders_for(targets):
        return write_each(sources, targets, edits_to, original.spared)


MODEL = FormatRecord(
    has_signature=lambda file: starts_like_one(file) and header_fits(file),
    resembles=lambda file: starts_like_one(file) or is_index(file),
    find_in=_find_in,
    index=_index,
    write_edited=_write_edited,
)
