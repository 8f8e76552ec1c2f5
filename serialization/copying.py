"""Writing a copy of a model whose tensors may lie in data files, or in shards."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from endian.serialization.files.external import PAGE, data_path
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.output import atomic_outputs, write_through
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.record import Edits, Original
from endian.serialization.stored import SHARD, ExternalData


class DataFileMove(NamedTuple):
    """Where an old data file lies in the new one."""

    offset: int
    is_last: bool


class JoinedData(NamedTuple):
    """The one data file of a copy."""

    name: str
    arrays: Sequence[ExternalData]
    """What it holds, as the original describes them."""
    moves: Mapping[str, DataFileMove]
    """By old location."""
    checksum: str
    """Its SHA-1, if some tensor states one."""
    read: Callable[[str, int, int], bytes]
    """The new bytes of one tensor, by its old location, start and end."""


def files_of(original: Original) -> list[Path]:
    """Its own file, its data files and its shards."""
    shards = (original.files.path(name, SHARD) for name in original.index.shards)
    data = _data_files(original, _external(original))
    return [*filter(None, [original.file.path]), *data.values(), *shards]


def _external(original: Original) -> list[ExternalData]:
    arrays = (
        data for entry in original.index.entries.values() for data in (entry.values, entry.indices)
    )
    return [data for data in arrays if isinstance(data, ExternalData)]


def _data_files(original: Original, external: Iterable[ExternalData]) -> dict[str, Path]:
    locations = dict.fromkeys(data.entries["location"] for data in external)
    return {location: original.files.path(location).resolve() for location in locations}


def write_with_data(
    original: Original,
    edits: Edits,
    out: Path,
    finish: Callable[[list[Edit], JoinedData | None], list[Edit]] = lambda edits, data: edits,
) -> list[Path]:
    """Write `out`, and all external data to `OUT.data`. `finish` completes the edits to `out`."""
    external = _external(original)
    paths = _data_files(original, external)
    written = [out, data_path(out)] if paths else [out]
    inputs = filter(None, [original.file.path, *paths.values(), *original.spared])
    with atomic_outputs(written, inputs=inputs) as outputs:
        joined = None
        if paths:
            wants_checksum = any("checksum" in data.entries for data in external)
            moves, checksum = _join(outputs[1], paths, edits, wants_checksum)
            joined = JoinedData(written[1].name, external, moves, checksum, _reader(paths, edits))
        own = finish(list(edits.get(None, ())), joined)
        write_through(outputs[0], edited(original.file, own))
    return written


def _reader(paths: Mapping[str, Path], edits: Edits) -> Callable[[str, int, int], bytes]:
    @cache
    def opened(path: Path) -> tuple[Mapped, dict[tuple[int, int], Edit]]:
        return Mapped.open(path), {edit[:2]: edit for edit in edits.get(path, ())}

    def read(location: str, start: int, end: int) -> bytes:
        file, by_span = opened(paths[location])
        edit = by_span.get((start, end))
        return b"".join(edit.pieces()) if edit else bytes(file.data[start:end])

    return read


def _join(
    out: BinaryIO, paths: dict[str, Path], edits: Edits, checksum: bool
) -> tuple[dict[str, DataFileMove], str]:
    """Copy the data files one after another. Returns where each location went, and the SHA-1."""
    digest = hashlib.sha1(usedforsecurity=False)
    distinct = list(dict.fromkeys(paths.values()))
    moves = {}
    for path in distinct:
        file, padding = Mapped.open(path), bytes(-out.tell() % PAGE)
        moves[path] = DataFileMove(out.tell() + len(padding), path == distinct[-1])
        for pieces in [padding], edited(file, edits.get(path, ())):
            for piece in pieces:
                out.write(piece)
                if checksum:
                    digest.update(piece)
    return {location: moves[path] for location, path in paths.items()}, digest.hexdigest()


def write_each(
    sources: Sequence[Path],
    targets: list[Path],
    edits_to: Callable[[Mapped], Iterable[Edit]],
    spared: Iterable[Path],
) -> list[Path]:
    """Copy each of `sources` to its target: all of them, or none. The first is the main file."""
    with atomic_outputs(targets, inputs=[*sources, *spared]) as outputs:
        for source, output in zip(sources, outputs, strict=True):
            file = Mapped.open(source)
            write_through(output, edited(file, edits_to(file)))
    return targets


def shard_edits(edits: Edits) -> Callable[[Mapped], Sequence[Edit]]:
    """For `write_each`, where every tensor lies in a shard."""
    return lambda file: edits.get(file.path.resolve(), ()) if file.path else ()


@contextmanager
def folders_for(targets: Iterable[Path]) -> Iterator[None]:
    """Make the folders that `targets` go in. They are removed again if the block fails."""
    missing = sorted({each for target in targets for each in target.parents if not each.exists()})
    try:
        for folder in missing:
            folder.mkdir()
        yield
    except BaseException:
        for folder in reversed(missing):
            with suppress(OSError):
                folder.rmdir()
        raise
