"""A model whose tensors lie in several safetensors files, which a JSON index names."""

import codecs
import re
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.keys import Catalogue
from endian.serialization.record import FileIndex
from endian.serialization.safetensors.header import json_object, read_header, starts_like_one
from endian.serialization.stored import SHARD, Entry, ShardData

_INDEX = re.compile(rb'(\xef\xbb\xbf)?\s*\{.*"weight_map"', re.DOTALL)
_SEARCHED_BYTES = 1 << 20


def is_index(file: Mapped) -> bool:
    return bool(_INDEX.match(bytes(file.data[:_SEARCHED_BYTES])))


def index_shards(file: Mapped, files: ExternalFiles, limits: Limits) -> FileIndex:
    """Every tensor of every shard, as loaders take them: the index need not list them all."""
    limits.check("max_header_bytes", len(file), "the index's size")
    index = json_object(bytes(file.data[:]).removeprefix(codecs.BOM_UTF8), "the index of shards")
    homes = index.get("weight_map")
    if not isinstance(homes, dict) or not set(map(type, homes.values())) <= {str}:
        raise MalformedError("its weight_map must give a file name for each tensor")
    shards = sorted(set(homes.values()))
    catalogue, missing = Catalogue(len(file), limits), dict(homes)
    metadata: dict[str, Any] = {}
    seen: dict[tuple[int, int], str] = {}
    for shard in shards:
        status = files.path(shard, SHARD).stat()
        # Under many spellings of its name, one file could be made to count many times.
        if (other := seen.setdefault((status.st_dev, status.st_ino), shard)) != shard:
            raise MalformedError(f"the shards {other!r} and {shard!r} are the same file")
        mapped = files.file(shard, SHARD)
        with located(f"{SHARD} {shard!r}"):
            if not starts_like_one(mapped):
                raise UnsupportedError(
                    "it is not a safetensors file, and pickled PyTorch checkpoints are not read"
                )
            header = read_header(mapped, limits)
        mapped.release()
        metadata = header.metadata | metadata
        for span, name, element, shape in header.tensors:
            # Where shards repeat a name, the one that the index means keeps it.
            if is_listed := homes.get(name) == shard:
                del missing[name]
            data = ShardData(element, shape, files, shard, span)
            catalogue.add(Entry(name, shape, data), initializer=is_listed)
    for name, shard in missing.items():
        raise MalformedError(f"the index puts {name!r} in {shard!r}, which has no such tensor")
    if isinstance(own := index.get("metadata"), dict):
        metadata |= own
    return FileIndex(catalogue.keyed(), metadata.copy, shards=shards)
