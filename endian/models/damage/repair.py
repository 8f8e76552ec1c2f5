"""Write a copy of a model with its damage undone, and every other byte as it was."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage import patches, repair_plan
from endian.models.damage.check import examine, open_relative
from endian.models.damage.final_verdicts import with_moved_bytes
from endian.models.damage.hazards import UNREAD, Hazard
from endian.models.damage.kinds import Damage, Reversed, fitted, parse
from endian.models.damage.patches import Place
from endian.models.damage.repair_plan import Override, RepairStep
from endian.models.damage.verdict import TensorPart
from endian.models.runtime.launch import Loading, try_loading
from endian.progress import Progress, silent
from endian.serialization.files.external import StrPath
from endian.serialization.files.splicing import Edit
from endian.serialization.formats import Format
from endian.serialization.model_set import ModelSet, check_output, open_models, write_copy

# Errors from the steps of loading that read tensors' values.
_VALUE_ERROR = re.compile(r"ShapeInferenceError|[Ss]parse|UnpackTensor|overflow|bad_alloc|signal")
_WORDS = (Reversed(4), Reversed(8))
_ASSUMED_WIDTH = Hazard(
    "assumed-width",
    (),
    "32-bit values were swapped back one by one, and are out of order if the writer swapped them "
    "in pairs, which values cannot reveal",
    "if it swapped 64-bit words, repair the original with --suspect reversed:8 or --like GOOD",
)


@dataclass(frozen=True)
class Repair:
    """The result of `repair`."""

    file: str
    steps: list[RepairStep]
    written: list[Path]
    rule: str | None
    """Which tensors the writer had reversed, if that is known."""
    left: list[RepairStep]
    """The arrays that may still be damaged in the copy."""
    loading: Loading
    hazards: list[Hazard]
    """Checksums that the copy fails, files that were copied unread, and assumptions."""

    @property
    def ok(self) -> bool:
        """Whether nothing suggests that the copy is still damaged."""
        is_damaged = self.left or any(hazard.is_damage for hazard in self.hazards)
        return not is_damaged and self.loading.status != "fails"

    @property
    def is_whole(self) -> bool:
        """The same as `ok`."""
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "ok": self.ok,
            "written": [str(path) for path in self.written],
            "tensors": [step.as_json() for step in self.steps],
            "rule": self.rule,
            "left": [step.as_json() for step in self.left],
            "loading": vars(self.loading),
            "warnings": [hazard.as_json() for hazard in self.hazards],
            "not_copied": [],
        }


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
    """Write a repaired copy in `source`'s format and byte order, check it, and try to load it.

    `like` is a healthy relative. `tensors` says what happened to some, by name or pattern, as in
    `{"fc.*": "reversed"}`. `suspect` says it for those whose neighbours may have been exchanged or
    whose width is uncertain, and `unknown` for all that are undecided.
    """
    pairs = tensors.items() if isinstance(tensors, Mapping) else tensors
    given, out = [_override(*pair) for pair in pairs], Path(out)
    of_suspects, of_unknown = (None if each is None else parse(each) for each in (suspect, unknown))
    models, relative = open_models(source, limits), open_relative(like, limits, progress)
    report, by_model = examine(models, relative, limits, progress)
    parts = {part.name: part for each in by_model.values() for part in each}
    with located(models.name):
        named = repair_plan.overrides_by_name(list(parts.values()), given)
        if _says_64_bit_words(parts, named, of_suspects):
            parts = {name: with_moved_bytes(part) for name, part in parts.items()}
        overrides: dict[str, Damage | None] = {}
        for name, part in parts.items():
            if suspect and part.judgement.doubt in ("neighbours", "width"):
                # Single bytes move only if the words were wider than those of 16-bit tensors.
                is_spared = part.data.element.swap_width == 1 and of_suspects not in _WORDS
                overrides[name] = None if is_spared else of_suspects
            elif part.judgement.doubt == "pairs" and of_suspects == Reversed(8):
                overrides[name] = of_suspects
            elif unknown and of_unknown is None and part.judgement.verdict == "unknown":
                overrides[name] = None
        overrides |= named
        steps = repair_plan.plan(list(parts.values()), overrides, of_unknown)
        repaired = {step.name: step for step in steps if step.outcome == "repaired"}
        edits = {prefix: _edits(each, repaired) for prefix, each in by_model.items()}
    protected = _protected_files(relative, out)
    check_output(out, [*models.model_files(), *protected])
    progress(f"writing {out}")
    written = write_copy(models, edits, out, protected)

    # Where nothing was reversed, a tensor that says little of itself is no reason to fear that.
    is_hit = any(step.damage not in (None, "neighbours") for step in steps)

    def is_left(step: RepairStep) -> bool:
        doubt = parts[step.name].judgement.doubt
        if step.outcome == "repaired":
            return doubt == "width" and step.name not in overrides
        return is_hit or doubt not in (None, "table")

    left = {step.name: step for step in steps if is_left(step)}
    trusted = {name for name, part in parts.items() if part.judgement.basis == "relative"}
    trusted -= overrides.keys()
    trusted |= {name for name, damage in overrides.items() if damage is None}
    copy = open_models(out if models.folder and out.is_dir() else written[0], limits)
    again, in_copy = examine(copy, None, limits, lambda doing: progress(f"{doing} of the copy"))
    for part in (part for each in in_copy.values() for part in each if part.name not in trusted):
        if part.judgement.verdict == "damaged" or part.judgement.doubt == "stretch":
            step = repair_plan.undecided(part, f"in the copy: {part.judgement.evidence}")
            left.setdefault(part.name, step)
    hazards = [hazard for hazard in again.hazards if hazard.fault in ("checksum", UNREAD)]
    guessed = (parts[name] for name in repaired if name not in overrides)
    if assumed := tuple(p.name for p in guessed if p.judgement.doubt == "pairs" and p.size >= 8):
        hazards.append(replace(_ASSUMED_WIDTH, tensors=assumed))
    loading = _load(copy, limits, progress) if load else Loading("not tried")
    return Repair(models.name, steps, written, report.rule, [*left.values()], loading, hazards)


def _says_64_bit_words(
    parts: Mapping[str, TensorPart], named: Mapping[str, Damage | None], of_suspects: Damage | None
) -> bool:
    """Return whether the user has said that 32-bit values were swapped as 64-bit words."""
    unsure = (name for name, part in parts.items() if part.judgement.doubt == "pairs")
    return any(named.get(name, of_suspects) == Reversed(8) for name in unsure)


def _override(name: str, kind: str) -> Override:
    with located(f"{name}={kind}"):
        return name, parse(kind)


def _protected_files(relative: ModelSet | None, out: Path) -> list[Path]:
    """Return the files of the healthy relative, which the copy must not replace."""
    files = [*relative.model_files(), *relative.files] if relative else []
    if files and out.resolve() == files[0].parent.resolve():  # The folder has its settings.
        raise MalformedError(f"{files[0]} is an input, and is never overwritten")
    return files


def _load(copy: ModelSet, limits: Limits, progress: Progress) -> Loading:
    """Return the worst result of loading each model that onnxruntime can run."""
    results = []
    for model in copy.models.values():
        if model.path and model.format in (Format.ONNX, Format.ORT):
            progress(f"loading {model.path} in onnxruntime")
            result = try_loading(model.path, limits)
            if result.status == "fails" and not _VALUE_ERROR.search(result.reason):
                why = f"the runtime here refuses its graph, whatever the values: {result.reason}"
                result = Loading("not tried", why)
            results.append(result)
    worst_first = ["fails", "not tried", "loads"]
    return min(results or [Loading("not tried")], key=lambda each: worst_first.index(each.status))


def _edits(
    parts: Sequence[TensorPart], steps: Mapping[str, RepairStep]
) -> dict[Path | None, list[Edit]]:
    """Return the edits to one model, by data file or shard. None is the model's own file."""
    damages = {
        part.name: fitted(damage, part.data.element)
        for part in parts
        if part.name in steps and (damage := parse(steps[part.name].damage or "intact"))
    }
    if not damages:
        return {}
    _check_sharing(parts, damages)
    edits: dict[Path | None, list[Edit]] = {}
    done: set[Place | None] = set()
    for part in (each for each in parts if each.name in damages):
        where = patches.place(part.data)
        if where is None or where not in done:
            changes = patches.edits(part.data, damages[part.name])
            edits.setdefault(where.file if where else None, []).extend(changes)
            done.add(where)
    return edits


def _check_sharing(every: Sequence[TensorPart], damages: Mapping[str, Damage]) -> None:
    """Refuse to repair tied weights differently, since they share their bytes."""
    places = [(where, part.name) for part in every if (where := patches.place(part.data))]
    places.sort(key=lambda each: (str(each[0].file), each[0].start))
    furthest, owner = Place(None, 0, 0), ""
    for where, name in places:
        if where.start == where.end:
            continue
        overlaps = where.file == furthest.file and where.start < furthest.end
        agree = damages.get(name) == damages.get(owner) and (
            where == furthest or name not in damages
        )
        if overlaps and not agree:
            raise UnsupportedError(
                f"the tensors {owner!r} and {name!r} share bytes, and so cannot be repaired "
                "differently: name the same damage for both with --tensor"
            )
        if not overlaps or where.end > furthest.end:
            furthest, owner = where, name
