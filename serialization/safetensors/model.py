"""Index and rewrite a safetensors model, which is one file or a JSON index and its shards."""

import codecs
import re
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.serialization.copying import folders_for, shard_edits, write_each
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.folders import files_ending
from endian.serialization.files.mapped import Mapped
from endian.serialization.keys import Catalogue
from endian.serialization.record import Edits, FileIndex, FormatRecord, IndexedFile
from endian.serialization.safetensors.header import (
    has_json_header,
    header_fits,
    json_object,
    read_header,
)
from endian.serialization.stored import SHARD, Entry, RawData, ShardData

_INDEX = re.compile(rb'(\xef\xbb\xbf)?\s*\{.*"weight_map"', re.DOTALL)
_SEARCHED_BYTES = 1 << 20


def is_index(file: Mapped) -> bool:
    return bool(_INDEX.match(bytes(file.data[:_SEARCHED_BYTES])))


def index_shards(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    """Index every tensor of every shard. As for other loaders, the index need not list all."""
    limits.check("max_header_bytes", len(file), "the index's size")
    index = json_object(bytes(file.data[:]).removeprefix(codecs.BOM_UTF8), "the index of shards")
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict) or not set(map(type, weight_map.values())) <= {str}:
        raise MalformedError("its weight_map must give a file name for each tensor")
    shards = sorted(set(weight_map.values()))
    catalogue, missing = Catalogue(len(file), limits), dict(weight_map)
    metadata: dict[str, Any] = {}
    seen: dict[tuple[int, int], str] = {}
    for shard in shards:
        status = files.path(shard, SHARD).stat()
        # Under many spellings of its name, one file could be made to count many times.
        if (other := seen.setdefault((status.st_dev, status.st_ino), shard)) != shard:
            raise MalformedError(f"the shards {other!r} and {shard!r} are the same file")
        mapped = files.file(shard, SHARD)
        with located(f"{SHARD} {shard!r}"):
            if not has_json_header(mapped):
                raise UnsupportedError(
                    "it is not a safetensors file, and pickled PyTorch checkpoints are not read"
                )
            header = read_header(mapped, limits)
        mapped.release()
        metadata = header.metadata | metadata
        for span, name, element, shape in header.tensors:
            # Where shards repeat a name, the one that the index means keeps it.
            if is_listed := weight_map.get(name) == shard:
                del missing[name]
            data = ShardData(element, shape, files, shard, span)
            catalogue.add(Entry(name, shape, data), initializer=is_listed)
    if missing:
        name, shard = next(iter(missing.items()))
        raise MalformedError(f"the index puts {name!r} in {shard!r}, which has no such tensor")
    if isinstance(own := index.get("metadata"), dict):
        metadata |= own
    return FileIndex(catalogue.keyed(), metadata.copy, shards=shards)


# transformers looks for these, in this order. A folder may also hold the weights in another form.
_USUAL_NAMES = ("model.safetensors", "model.safetensors.index.json")


def _find_in(folder: Path) -> list[Path]:
    for name in _USUAL_NAMES:
        if (folder / name).exists():
            return [folder / name]
    indexes = [path for path in files_ending(folder, ".json") if ".safetensors.index" in path.name]
    return indexes or files_ending(folder, ".safetensors")


def _index(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    if not has_json_header(file):
        return index_shards(file, files, limits)
    header = read_header(file, limits)
    entries = {
        name: Entry(name, shape, RawData(element, shape, file, span))
        for span, name, element, shape in header.tensors
    }
    return FileIndex(entries, header.metadata.copy)


def _write_shards(original: IndexedFile, edits: Edits, out: Path) -> list[Path]:
    """Write the shards under their own names. `out` is a folder, unless named like the index."""
    main, names = original.file.path, original.index.shards
    assert main is not None  # Shards are found only beside a file.
    if out.suffix.lower() != main.suffix.lower() or out.is_dir():
        out = out / main.name
    sources = [main, *(original.files.path(name, "the file") for name in names)]
    targets = [out, *(out.parent / name for name in names)]
    edits_to = shard_edits({**edits, main.resolve(): edits.get(None, ())})
    with folders_for(targets):
        return write_each(sources, targets, edits_to, original.protected)


MODEL = FormatRecord(
    has_signature=lambda file: has_json_header(file) and header_fits(file),
    resembles=lambda file: has_json_header(file) or is_index(file),
    find_in=_find_in,
    index=_index,
    write_shards=_write_shards,
)
