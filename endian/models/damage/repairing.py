"""Writing a copy of a model with its damage undone, and every other byte as it was."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import LimitError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage import patches, planning
from endian.models.damage.checking import check_model
from endian.models.damage.kinds import Damage
from endian.models.damage.patches import Place
from endian.models.damage.planning import Order, Part, RepairStep
from endian.serialization.files.external import PAGE, ExternalFiles, StrPath, data_path
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.output import atomic_outputs
from endian.serialization.files.splicing import Edit, edited
from endian.serialization.formats import Format
from endian.serialization.onnx.relocating import DataFileMove, relocations
from endian.serialization.protobuf.lengths import with_lengths
from endian.serialization.protobuf.wire import LARGEST_MESSAGE
from endian.serialization.reader import StoredModel
from endian.serialization.stored import ExternalData

_PROTOBUF = (Format.ONNX, Format.TENSOR)


@dataclass(frozen=True)
class Repair:
    steps: list[RepairStep]
    written: list[Path]


def repair(
    source: StrPath,
    out: StrPath,
    *,
    orders: Sequence[Order] = (),
    unknown: Damage | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Repair:
    """Write `out` in `source`'s format, and all its external data to `OUT.data`."""
    source, out = Path(source), Path(out)
    file = Mapped.open(source)
    with StoredModel(file, None, limits) as model:
        findings = check_model(file, model, limits).findings
        every = list(planning.parts(model, findings))
        with located(str(source)):
            steps = planning.plan(every, orders, unknown)
            edits = _edits(every, [step for step in steps if step.outcome == "repaired"])
        external = [part.data for part in every if isinstance(part.data, ExternalData)]
        files = ExternalFiles(source)
        locations = dict.fromkeys(data.entries["location"] for data in external)
        paths = {location: files.path(location).resolve() for location in locations}
        written = [out, data_path(out)] if paths else [out]
        with atomic_outputs(written, inputs=[source, *paths.values()]) as outputs:
            own = edits.get(None, [])
            if paths:
                wants_checksum = any("checksum" in data.entries for data in external)
                moves, checksum = _write_data(outputs[1], paths, edits, wants_checksum)
                if model.format in _PROTOBUF:  # A checkpoint's data is named after it.
                    is_model = model.format is Format.ONNX
                    own += relocations(file, moves, written[1].name, checksum, is_model=is_model)
            if model.format in _PROTOBUF:
                own = with_lengths(file, own)
                _check_size(len(file), own)
            outputs[0].writelines(edited(file, own))
    return Repair(steps, written)


def _edits(every: Sequence[Part], steps: Sequence[RepairStep]) -> dict[Path | None, list[Edit]]:
    """By data file, and under None for the model's own."""
    if not steps:
        return {}
    _check_sharing(every, {step.name: step for step in steps})
    edits: dict[Path | None, list[Edit]] = {}
    done: set[Place | None] = set()
    for step in steps:
        where = patches.place(step.data)
        if step.damage and (where is None or where not in done):
            edits.setdefault(where and where.file, []).extend(patches.edits(step.data, step.damage))
            done.add(where)
    return edits


def _check_sharing(every: Sequence[Part], steps: dict[str, RepairStep]) -> None:
    """Tied weights share their bytes, so that neither can be changed without the other."""

    def fate(name: str) -> Damage | None:
        return steps[name].damage if name in steps else None

    places = [(where, part.name) for part in every if (where := patches.place(part.data))]
    places.sort(key=lambda each: (str(each[0].file), each[0].start))
    furthest, owner = Place(None, 0, 0), ""
    for where, name in places:
        if where.start == where.end:
            continue
        overlaps = where.file == furthest.file and where.start < furthest.end
        agree = fate(name) == fate(owner) and (where == furthest or fate(name) is None)
        if overlaps and not agree:
            raise UnsupportedError(
                f"the tensors {owner!r} and {name!r} share bytes, and so cannot be mended "
                "differently: name the same damage for both with --tensor"
            )
        if not overlaps or where.end > furthest.end:
            furthest, owner = where, name


def _write_data(
    out: BinaryIO, paths: dict[str, Path], edits: dict[Path | None, list[Edit]], checksum: bool
) -> tuple[dict[str, DataFileMove], str]:
    """Copy the data files one after another. Returns where each location went, and the SHA-1."""
    digest = hashlib.sha1(usedforsecurity=False)
    distinct = list(dict.fromkeys(paths.values()))
    moves = {}
    for path in distinct:
        file, padding = Mapped.open(path), bytes(-out.tell() % PAGE)
        moves[path] = DataFileMove(out.tell() + len(padding), len(file), path == distinct[-1])
        for pieces in [padding], edited(file, edits.get(path, ())):
            for piece in pieces:
                out.write(piece)
                if checksum:
                    digest.update(piece)
    return {location: moves[path] for location, path in paths.items()}, digest.hexdigest()


def _check_size(size: int, edits: Sequence[Edit]) -> None:
    if size <= LARGEST_MESSAGE < (grown := size + sum(edit.growth for edit in edits)):
        raise LimitError(f"the repaired model would take {grown:,} bytes, but protobuf holds 2 GiB")
