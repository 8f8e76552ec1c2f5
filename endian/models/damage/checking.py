"""A verdict for each tensor of a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from endian.core.blocks import StoredType
from endian.core.codec import Buffer
from endian.core.errors import EndianError, following_subgraphs, locate, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape
from endian.core.types import ElementType
from endian.models.damage import neighbours, rules, uses
from endian.models.damage.blocks import judge_blocks
from endian.models.damage.judging import OK, Judgement, Verdict, judge
from endian.models.damage.parts import INDICES, Part
from endian.models.damage.relative import apply_relative
from endian.models.damage.requirements import Requirement, sparse_indices
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.hazards import Hazard, hazards
from endian.progress import Progress, counted, silent
from endian.serialization.files.external import StrPath
from endian.serialization.formats import Format
from endian.serialization.onnx.domains import RUNTIME_DOMAIN
from endian.serialization.reader import StoredModel, open_model, read_domains
from endian.serialization.stored import DenseData, Entry, storage

WORST_FIRST: tuple[Verdict, ...] = ("damaged", "unknown", "ok")
# Graphs repeat a few small constants thousands of times.
_SMALL_BYTES = 64
# After so many large tensors in a row that are plainly reversed, the next is expected to be.
_STREAK = 8


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    type: StoredType
    shape: Shape
    values: Judgement
    indices: Judgement | None = None
    """Only a sparse tensor has this."""

    @property
    def verdict(self) -> Verdict:
        if self.indices is None:
            return self.values.verdict
        return min(self.values.verdict, self.indices.verdict, key=WORST_FIRST.index)

    @property
    def evidence(self) -> str:
        if self.indices is None:
            return self.values.evidence
        parts = {"values": self.values, "indices": self.indices}
        worst = {name: part for name, part in parts.items() if part.verdict == self.verdict}
        return "; ".join(f"{name} {part.evidence}" for name, part in worst.items())

    @property
    def damage(self) -> str | None:
        """What happened to its values, as `repair` takes it, such as "reversed:4"."""
        damage = self.values.damage
        return damage.spelling if damage and self.values.verdict == "damaged" else None

    def as_json(self) -> dict[str, Any]:
        described = {
            "name": self.name,
            "type": self.type.name,
            "shape": list(self.shape),
            "verdict": self.verdict,
            "evidence": self.evidence,
        }
        for field, part in ("damage", self.values), ("indices_damage", self.indices):
            if part and part.verdict == "damaged" and part.damage:
                described[field] = part.damage.spelling
        return described


@dataclass(frozen=True)
class CheckReport:
    findings: list[Finding]
    hazards: list[Hazard]
    rule: str | None = None
    """Which tensors the writer reversed, as in "every tensor in external data", if known."""

    @property
    def damaged(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == "damaged"]

    def as_json(self) -> dict[str, Any]:
        return {
            "tensors": [finding.as_json() for finding in self.findings],
            "warnings": [hazard.as_json() for hazard in self.hazards],
            "rule": self.rule,
        }


def check(
    source: "StrPath | Buffer", *, limits: Limits = DEFAULT_LIMITS, progress: Progress = silent
) -> CheckReport:
    """Judge every tensor of a model: a file, a folder or a buffer."""
    with open_model(source, limits=limits) as model:
        return check_model(model, limits, progress)


def check_model(
    model: StoredModel, limits: Limits, progress: Progress, like: StoredModel | None = None
) -> CheckReport:
    """`check`, for an open `model`. `like` is a healthy relative."""
    findings = _each_alone(model, limits, progress)
    is_runtimes = RUNTIME_DOMAIN in read_domains(model)
    if like is None and not is_runtimes and all(f.verdict != "damaged" for f in findings):
        return CheckReport(findings, hazards(model))

    parts = list(parts_of(model, findings))
    if like is not None:
        apply_relative(parts, model, like, progress)
    cause = rules.apply_rule(parts, is_ort=model.format is Format.ORT)
    is_whole = model.format is Format.ONNX and not any(part.data.is_beside for part in parts)
    if cause.runtime_odds > -OK:
        neighbours.mark_small(parts, is_certain=cause.runtime_odds >= rules.SURE)
    elif is_whole and (is_runtimes or cause.has_runtime_limit):
        neighbours.mark_large(parts)
    revised = (part.judgement for part in parts)  # In the order in which they were taken.
    findings = [
        Finding(each.name, each.type, each.shape, next(revised), each.indices and next(revised))
        for each in findings
    ]
    return CheckReport(findings, hazards(model) + neighbours.suspects(parts), cause.rule)


def parts_of(model: StoredModel, findings: Sequence[Finding]) -> Iterator[Part]:
    for each in findings:
        entry = storage(model[each.name])
        yield Part(each.name, entry.values, each.shape, each.values, entry.is_sparse)
        if (indices := entry.indices) and each.indices:
            yield Part(each.name + INDICES, indices, indices.shape, each.indices, is_sparse=True)


def _each_alone(model: StoredModel, limits: Limits, progress: Progress) -> list[Finding]:
    judge_ = _Judge(limits)
    findings = []
    with located(str(model.path or "<buffer>")):
        with following_subgraphs():
            needs = uses.requirements(model)
        of_blocks = judge_blocks({key: storage(t).values for key, t in model.items()})
        for key, tensor in counted(model.items(), "checking tensor", progress):
            if key in of_blocks:
                findings.append(Finding(key, tensor.type, tensor.shape, of_blocks[key]))
                continue
            try:
                parts = judge_.entry(storage(tensor), needs.get(key, ()))
            except EndianError as error:
                locate(error, f"tensor {key!r}")
                raise
            findings.append(Finding(key, tensor.type, tensor.shape, *parts))
    return findings


class _Judge:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._known: dict[tuple[Any, ...], Judgement] = {}
        self._streak = 0

    def entry(
        self, entry: Entry, needs: Sequence[Requirement]
    ) -> tuple[Judgement, Judgement | None]:
        if not entry.is_sparse:
            return self._dense(entry.values, needs), None
        with located("values"):
            values = self._dense(entry.values, ())
        indices = entry.indices
        if indices is None or not _are_indices(indices, entry):
            entry.coo(self._limits)  # Says what is wrong, unless there are simply no values.
            return values, None
        with located("indices"):
            row = indices.shape[1] if len(indices.shape) == 2 else 1
            verdict = judge(TensorBytes(indices), sparse_indices(entry.shape, indices.shape), row)
        if verdict.verdict != "damaged" and not TensorBytes(entry.values).entries:
            entry.coo(self._limits)  # Indices that no damage explains must be valid.
        return values, verdict

    def _dense(self, data: DenseData, needs: Sequence[Requirement]) -> Judgement:
        if data.element is ElementType.STRING:
            return Judgement("ok", "has no byte order")
        contents = TensorBytes(data)
        needs = [need for need in needs if need.suits(contents.element)]
        if contents.size > _SMALL_BYTES or contents.entries:
            verdict = judge(contents, needs, expect_reversed=self._streak >= _STREAK)
            if verdict.verdict == "damaged":
                self._streak = 0 if verdict.lead is None else self._streak + 1
            return verdict
        held = contents.read(0, contents.size).tobytes()
        key = (data.element, data.shape, held, *(need.text for need in needs))
        if (found := self._known.get(key)) is None:
            found = self._known[key] = judge(contents, needs)
        return found


def _are_indices(indices: DenseData, entry: Entry) -> bool:
    count = entry.values.shape
    fitting = (count, (*count, len(entry.shape)))
    is_integer = indices.element.dtype.kind in "iu"
    return is_integer and len(count) == 1 and indices.shape in fitting and 0 not in indices.shape
