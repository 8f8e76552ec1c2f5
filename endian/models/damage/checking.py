"""A verdict for each tensor of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from endian.core.blocks import StoredType
from endian.core.codec import Buffer
from endian.core.errors import EndianError, following_subgraphs, locate, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape
from endian.core.types import ElementType
from endian.models.damage import uses
from endian.models.damage.blocks import judge_blocks
from endian.models.damage.judging import Judgement, Verdict, judge
from endian.models.damage.requirements import Requirement, sparse_indices
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.hazards import Hazard, hazards
from endian.serialization.files.external import StrPath
from endian.serialization.reader import StoredModel, open_model
from endian.serialization.stored import DenseData, Entry, storage

_WORST_FIRST: tuple[Verdict, ...] = ("damaged", "unknown", "ok")
# Graphs repeat a few small constants thousands of times.
_SMALL_BYTES = 64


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
        return min(self.values.verdict, self.indices.verdict, key=_WORST_FIRST.index)

    @property
    def evidence(self) -> str:
        if self.indices is None:
            return self.values.evidence
        parts = {"values": self.values, "indices": self.indices}
        worst = {name: part for name, part in parts.items() if part.verdict == self.verdict}
        return "; ".join(f"{name} {part.evidence}" for name, part in worst.items())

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
class Report:
    findings: list[Finding]
    hazards: list[Hazard]

    @property
    def damaged(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == "damaged"]

    def as_json(self) -> dict[str, Any]:
        return {
            "tensors": [finding.as_json() for finding in self.findings],
            "warnings": [hazard.as_json() for hazard in self.hazards],
        }


def check(source: "StrPath | Buffer", *, limits: Limits = DEFAULT_LIMITS) -> Report:
    """Judge every tensor of a model: a file, a folder or a buffer."""
    with open_model(source, limits=limits) as model:
        return check_model(model, limits)


def check_model(model: StoredModel, limits: Limits) -> Report:
    """`check`, for an open `model`."""
    judge_ = _Judge(limits)
    findings = []
    with located(str(model.path or "<buffer>")):
        with following_subgraphs():
            needs = uses.requirements(model)
        of_blocks = judge_blocks({key: storage(t).values for key, t in model.items()})
        for key, tensor in model.items():
            if key in of_blocks:
                findings.append(Finding(key, tensor.type, tensor.shape, of_blocks[key]))
                continue
            try:
                parts = judge_.entry(storage(tensor), needs.get(key, ()))
            except EndianError as error:
                locate(error, f"tensor {key!r}")
                raise
            findings.append(Finding(key, tensor.type, tensor.shape, *parts))
    return Report(findings, hazards(model))


class _Judge:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._known: dict[tuple[Any, ...], Judgement] = {}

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
            return judge(contents, needs)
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
