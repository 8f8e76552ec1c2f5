"""Write a copy of a model whose tensors may lie in data files or in shards."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import MalformedError
from endian.serialization.files.external import PAGE, data_path, new_sha1
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.output import atomic_outputs, write_through
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.record import CopiedData, DataFileMove, Edits, FormatRecord, IndexedFile
from endian.serialization.stored import SHARD, ExternalData


def files_of(original: IndexedFile) -> list[Path]:
    """Return the paths of the model's own file, its data files and its shards."""
    own = [original.file.path] if original.file.path else []
    shards = [original.files.path(name, SHARD) for name in original.index.shards]
    return [*own, *_data_files(original).values(), *shards]


def _external(original: IndexedFile) -> list[ExternalData]:
    entries = original.index.entries.values()
    arrays = (data for entry in entries for data in (entry.values, entry.indices))
    return [data for data in arrays if isinstance(data, ExternalData)]


def _data_files(original: IndexedFile) -> dict[str, Path]:
    locations = dict.fromkeys(data.entries.get("location", "") for data in _external(original))
    return {location: original.files.path(location).resolve() for location in locations}


def write_edited(
    record: FormatRecord, original: IndexedFile, edits: Edits, out: Path
) -> list[Path]:
    """Write an edited copy to `out`, with all external data in `OUT.data`. Return the new files."""
    if original.index.shards and record.write_shards:
        return record.write_shards(original, edits, out)
    paths = _data_files(original)
    written = [out, data_path(out)] if paths else [out]
    own = [original.file.path] if original.file.path else []
    with atomic_outputs(written, inputs=[*own, *paths.values(), *original.protected]) as outputs:
        copied = None
        if paths:
            moves = _join(outputs[1], written[1].name, paths, edits, _has_checksum(original))
            copied = CopiedData(_external(original), moves, _reader(paths, edits))
        own_edits = record.finish(original, edits, copied)
        write_through(outputs[0], edited(original.file, own_edits))
    return written


def data_in_place(original: IndexedFile, edits: Edits) -> CopiedData | None:
    """Describe the data files of a copy in which they keep their names and offsets."""
    paths, moves, has_checksum = _data_files(original), {}, _has_checksum(original)
    for location, path in paths.items():
        digest = new_sha1()
        if has_checksum:
            for piece in edited(Mapped.open(path), edits.get(path, ())):
                digest.update(piece)
        moves[location] = DataFileMove(location, 0, True, digest.hexdigest())
    return CopiedData(_external(original), moves, _reader(paths, edits)) if paths else None


def _has_checksum(original: IndexedFile) -> bool:
    return any("checksum" in data.entries for data in _external(original))


def _reader(paths: Mapping[str, Path], edits: Edits) -> Callable[[str, int, int], bytes]:
    @cache
    def opened(path: Path) -> tuple[Mapped, dict[tuple[int, int], Edit]]:
        return Mapped.open(path), {(edit.start, edit.end): edit for edit in edits.get(path, ())}

    def read(location: str, start: int, end: int) -> bytes:
        file, by_span = opened(paths[location])
        edit = by_span.get((start, end))
        return b"".join(edit.pieces()) if edit else bytes(file.data[start:end])

    return read


def _join(
    out: BinaryIO, name: str, paths: dict[str, Path], edits: Edits, checksum: bool
) -> dict[str, DataFileMove]:
    """Copy the data files one after another into `out`. Returns where each location went."""
    digest, offsets = new_sha1(), {}
    for path in dict.fromkeys(paths.values()):
        file, padding = Mapped.open(path), bytes(-out.tell() % PAGE)
        offsets[path] = out.tell() + len(padding)
        for piece in chain([padding], edited(file, edits.get(path, ()))):
            out.write(piece)
            if checksum:
                digest.update(piece)
    last = next(reversed(offsets))
    return {
        location: DataFileMove(name, offsets[path], path == last, digest.hexdigest())
        for location, path in paths.items()
    }


def check_unclaimed(targets: Sequence[Path]) -> None:
    """Refuse to replace the files beside the main one, `targets[0]`, unless that is there too."""
    taken = [target for target in targets if target.exists()]
    if taken and taken[0] != targets[0]:
        raise MalformedError(
            f"{taken[0]} exists and is not part of an earlier copy: choose another place"
        )


def write_each(
    sources: Sequence[Path],
    targets: list[Path],
    edits_to: Callable[[Mapped], Iterable[Edit]],
    protected: Iterable[Path],
) -> list[Path]:
    """Copy each of `sources` to its target, so that all appear or none. The main file is first."""
    with atomic_outputs(targets, inputs=[*sources, *protected]) as outputs:
        check_unclaimed(targets)
        for source, output in zip(sources, outputs, strict=True):
            file = Mapped.open(source)
            write_through(output, edited(file, edits_to(file)))
    return targets


def shard_edits(edits: Edits) -> Callable[[Mapped], Sequence[Edit]]:
    """Return the `edits_to` function that `write_each` needs, for a model that is in shards."""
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
