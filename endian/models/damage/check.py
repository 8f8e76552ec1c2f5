"""Give a verdict on each tensor of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from endian.core.blocks import StoredType
from endian.core.errors import EndianError, MalformedError, following_subgraphs, locate, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape
from endian.core.types import ElementType
from endian.models.damage import from_graph
from endian.models.damage.final_verdicts import WriterInfo, infer
from endian.models.damage.from_graph import Requirement, sparse_indices
from endian.models.damage.from_relative import compare_with_relative
from endian.models.damage.from_scales import judge_blocks
from endian.models.damage.from_values import judge
from endian.models.damage.hazards import Hazard, find_hazards
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.damage.verdict import INDICES, Judgement, TensorPart, Verdict
from endian.models.damage.writer_rules import SMALL_BYTES
from endian.progress import Progress, counted, silent
from endian.serialization.formats import Source
from endian.serialization.model_set import ModelSet, open_models
from endian.serialization.reader import StoredModel
from endian.serialization.stored import DenseData, Entry, storage

WORST_FIRST: tuple[Verdict, ...] = ("damaged", "unknown", "ok")
# After so many large tensors in a row that are plainly reversed, the next is expected to be.
_STREAK = 8


@dataclass(frozen=True)
class Finding:
    """The verdict on one tensor, with the evidence for it."""

    name: str
    type: StoredType
    shape: Shape
    verdict: Verdict
    evidence: str
    damage: str | None = None
    """What happened to the values of a damaged tensor, as `repair` takes it: "reversed:4"."""
    indices_damage: str | None = None
    """The same for the indices of a sparse tensor, which `repair` calls NAME::indices."""

    def as_json(self) -> dict[str, Any]:
        described = vars(self) | {"type": self.type.name, "shape": list(self.shape)}
        return {key: value for key, value in described.items() if value is not None}


@dataclass(frozen=True)
class CheckReport:
    """The result of `check`."""

    file: str
    findings: list[Finding]
    hazards: list[Hazard]
    rule: str | None = None
    """Which tensors the writer reversed, as in "every tensor in external data", if known."""

    @property
    def damaged(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == "damaged"]

    @property
    def ok(self) -> bool:
        """Whether nothing is known to be damaged. Hazards that only warn do not count."""
        return not (self.damaged or any(hazard.is_damage for hazard in self.hazards))

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "ok": self.ok,
            "tensors": [finding.as_json() for finding in self.findings],
            "warnings": [hazard.as_json() for hazard in self.hazards],
            "rule": self.rule,
        }


def check(
    source: Source,
    *,
    like: Source | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> CheckReport:
    """Judge every tensor of a file, a buffer or a whole folder. `like` is a healthy relative."""
    models = open_models(source, limits)
    return examine(models, open_relative(like, limits, progress), limits, progress)[0]


def open_relative(source: Source | None, limits: Limits, progress: Progress) -> ModelSet | None:
    if source is None:
        return None
    models = open_models(source, limits)
    report = examine(models, None, limits, progress)[0]
    if not report.ok:
        reasons = [f"its {each.name!r} is {each.evidence}" for each in report.damaged]
        reasons += [hazard.text for hazard in report.hazards if hazard.is_damage]
        raise MalformedError(f"{models.name} is no healthy relative: {reasons[0]}")
    return models


def examine(
    models: ModelSet, like: ModelSet | None, limits: Limits, progress: Progress
) -> tuple[CheckReport, dict[str, list[TensorPart]]]:
    """Return the report, and the arrays of each model with their final judgements."""
    alone = {
        prefix: list(_judge_each(prefix, model, limits, progress))
        for prefix, model in models.models.items()
    }
    compared = {}
    if like is not None:
        every = [part for parts in alone.values() for part in parts]
        compared = compare_with_relative(every, models, like, progress)
    final, rules, findings = {}, set(), list[Finding]()
    for prefix, model in models.models.items():
        final[prefix], rule = infer(alone[prefix], compared, WriterInfo.of(model))
        findings += _findings(final[prefix])
        rules.add(rule)
    named = " and ".join(sorted(filter(None, rules))) or None
    return CheckReport(models.name, findings, find_hazards(models, final), named), final


def _findings(parts: Sequence[TensorPart]) -> Iterator[Finding]:
    def damage(found: Judgement) -> str | None:
        return found.damage.spelling if found.damage and found.verdict == "damaged" else None

    for part, following in zip_longest(parts, parts[1:]):
        if part.is_indices:
            continue
        own, indices_damage = part.judgement, None
        verdict, evidence = own.verdict, own.evidence
        if following and following.is_indices:
            both = {"values": own, "indices": following.judgement}
            verdict = min((each.verdict for each in both.values()), key=WORST_FIRST.index)
            evidence = "; ".join(
                f"{k} {j.evidence}" for k, j in both.items() if j.verdict == verdict
            )
            indices_damage = damage(following.judgement)
        element, shape = part.data.element, part.shape
        yield Finding(part.name, element, shape, verdict, evidence, damage(own), indices_damage)


def _judge_each(
    prefix: str, model: StoredModel, limits: Limits, progress: Progress
) -> Iterator[TensorPart]:
    """Judge each array by its own values and by the graph's uses of it."""
    judge_ = _CachingJudge(limits)
    with located(str(model.path or "<buffer>")):
        with following_subgraphs():
            needs = from_graph.requirements(model)
        entries = {key: storage(tensor) for key, tensor in model.items()}
        of_blocks = judge_blocks({key: entry.values for key, entry in entries.items()})
        for key, entry in counted(entries.items(), "checking tensor", progress):
            values, indices = of_blocks.get(key), None
            try:
                if values is None:
                    values, indices = judge_.entry(entry, needs.get(key, ()))
            except EndianError as error:
                locate(error, f"tensor {key!r}")
                raise
            yield TensorPart(prefix + key, entry.values, entry.shape, values, entry.is_sparse)
            if indices and entry.indices:
                name = prefix + key + INDICES
                yield TensorPart(
                    name, entry.indices, entry.indices.shape, indices, True, is_indices=True
                )


class _CachingJudge:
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
            entry.coo(self._limits)  # This raises an error, unless the tensor is just empty.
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
        if contents.size > SMALL_BYTES or contents.entries:
            verdict = judge(contents, needs, expect_reversed=self._streak >= _STREAK)
            if verdict.verdict == "damaged":
                self._streak = 0 if verdict.log_odds is None else self._streak + 1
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
