"""A model that is split over files called NAME-00001-of-00003.gguf, each a whole GGUF file."""

import re
from collections.abc import Sequence
from pathlib import Path

from endian.core.errors import MalformedError, located
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.folders import files_ending
from endian.serialization.gguf.header import GgufHeader
from endian.serialization.record import FileIndex
from endian.serialization.stored import SHARD, Entry, ShardData

_NAME = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-\d{5}(?P<suffix>\.gguf)", re.I | re.S)


def index_split(count: int, files: ExternalFiles, limits: Limits) -> FileIndex:
    """The whole model, whichever of its `count` files was opened."""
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
    """Where a copy's files go: named after `out`, or into it if it is a folder."""
    if out.is_dir():
        return [out / shard for shard in shards]
    parts = _NAME.fullmatch(out.name)
    stem = parts["stem"] if parts else out.stem if out.suffix.lower() == ".gguf" else out.name
    return [out.with_name(_name(stem, at, len(shards), ".gguf")) for at in range(len(shards))]


def first_files(folder: Path) -> list[Path]:
    """The GGUF models in `folder`, each once."""
    named = ((path, _NAME.fullmatch(path.name)) for path in files_ending(folder, ".gguf"))
    return [path for path, parts in named if not parts or int(parts["number"]) == 1]


def _name(stem: str, number: int, count: int, suffix: str) -> str:
    return f"{stem}-{number + 1:05}-of-{count:05}{suffix}"
