"""Writing a copy of a model with its damage undone, and every other byte as it was."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage import patches, planning
from endian.models.damage.checking import check_model, parts_of
from endian.models.damage.kinds import Damage, Neighbours, parse
from endian.models.damage.loading import Loading, try_loading
from endian.models.damage.neighbours import is_suspect
from endian.models.damage.parts import Part
from endian.models.damage.patches import Place
from endian.models.damage.planning import Order, RepairStep
from endian.progress import Progress, silent
from endian.serialization.files.external import StrPath
from endian.serialization.files.splicing import Edit
from endian.serialization.formats import Format
from endian.serialization.reader import StoredModel, open_model, write_edited

_RUNTIME_FORMATS = {Format.ONNX: "ONNX", Format.ORT: "ORT"}


@dataclass(frozen=True)
class Repair:
    steps: list[RepairStep]
    written: list[Path]
    rule: str | None
    """Which tensors the writer had reversed, if that is known."""
    left: list[RepairStep]
    """The arrays that may still be damaged in the copy."""
    loading: Loading

    @property
    def is_whole(self) -> bool:
        """Whether nothing suggests that the copy is still damaged."""
        return not self.left and self.loading.status != "fails"


def repair(
    source: StrPath,
    out: StrPath,
    *,
    like: StrPath | None = None,
    tensors: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    unknown: str | None = None,
    suspect: str | None = None,
    load: bool = True,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> Repair:
    """Write a mended copy in `source`'s format and byte order, check it, and try to load it.

    `like` is a healthy relative. `tensors` says what happened to some, by name or pattern, as in
    `{"fc.*": "reversed"}`. `suspect` says it for those whose neighbours may have been exchanged,
    and `unknown` for all that are undecided.
    """
    orders = [
        _order(*pair) for pair in (tensors.items() if isinstance(tensors, Mapping) else tensors)
    ]
    of_suspects, of_unknown = (None if each is None else parse(each) for each in (suspect, unknown))
    with open_model(source, limits=limits) as model, _healthy(like, limits, progress) as relative:
        report = check_model(model, limits, progress, relative)
        every = list(parts_of(model, report.findings))
        suspects = {part.name for part in every if is_suspect(part.judgement)}
        with located(str(source)):
            told = dict.fromkeys(suspects if suspect else (), of_suspects)
            if unknown and of_unknown is None:
                told = {p.name: None for p in every if p.judgement.verdict == "unknown"} | told
            told |= planning.told_kinds(every, orders)
            steps = planning.plan(every, told, of_unknown)
            edits = _edits(every, [step for step in steps if step.outcome == "repaired"])
        progress(f"writing {out}")
        written = write_edited(model, edits, Path(out), sparing=relative)
        runtime_format = _RUNTIME_FORMATS.get(model.format)

    # Where nothing was reversed, a tensor that says little of itself is no reason to fear that.
    is_hit = any(step.damage not in (None, Neighbours()) for step in steps)
    left = [s for s in steps if s.outcome != "repaired" and (is_hit or s.name in suspects)]
    vouched = {name for name, damage in told.items() if damage is None}
    vouched.update(
        part.name for part in every if part.judgement.is_compared and part.name not in told
    )
    left += _still_damaged(written[0], vouched.union(s.name for s in left), limits, progress)
    loading = Loading("not tried")
    if load and runtime_format:
        progress(f"loading {out} in onnxruntime")
        loading = try_loading(written[0], runtime_format)
    return Repair(steps, written, report.rule, left, loading)


def _order(name: str, kind: str) -> Order:
    with located(f"{name}={kind}"):
        return name, parse(kind)


@contextmanager
def _healthy(
    path: StrPath | None, limits: Limits, progress: Progress
) -> Iterator[StoredModel | None]:
    if path is None:
        yield None
        return
    with open_model(path, limits=limits) as model:
        if damaged := check_model(model, limits, progress).damaged:
            name, evidence = damaged[0].name, damaged[0].evidence
            raise MalformedError(f"{path} is no healthy relative: its {name!r} is {evidence}")
        yield model


def _still_damaged(
    path: Path, settled: Set[str], limits: Limits, progress: Progress
) -> list[RepairStep]:
    with open_model(path, limits=limits) as model:
        report = check_model(model, limits, lambda doing: progress(f"{doing} of the copy"))
        return [
            RepairStep(p.name, p.data, p.shape, "undecided", None, f"in the copy: {found.evidence}")
            for p in parts_of(model, report.damaged)
            if (found := p.judgement).verdict == "damaged" and p.name not in settled
        ]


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
