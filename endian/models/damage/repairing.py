"""Writing a copy of a model with its damage undone, and every other byte as it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from endian.core.errors import UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage import patches, planning
from endian.models.damage.checking import check_model
from endian.models.damage.kinds import Damage
from endian.models.damage.patches import Place
from endian.models.damage.planning import Order, Part, RepairStep
from endian.serialization.files.external import StrPath
from endian.serialization.files.splicing import Edit
from endian.serialization.reader import open_model, write_edited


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
    """Write `out` in `source`'s format and byte order, with its external data or shards."""
    with open_model(source, limits=limits) as model:
        every = list(planning.parts(model, check_model(model, limits).findings))
        with located(str(source)):
            steps = planning.plan(every, orders, unknown)
            edits = _edits(every, [step for step in steps if step.outcome == "repaired"])
        return Repair(steps, write_edited(model, edits, Path(out)))


def _edits(every: Sequence[Part], steps: Sequence[RepairStep]) -> dict[Path | None, list[Edit]]:
    """By data file or shard, and under None for the model's own."""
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
