"""Compare the tensors and metadata of two models, and on request what they compute."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from endian.core.errors import MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage.pairing import ONLY_IN_A, ONLY_IN_B, Pair, pair_models, within
from endian.models.damage.relations import CLOSE, IDENTICAL
from endian.models.digests import file_digest
from endian.models.inspection import finite
from endian.models.tolerance import Tolerance
from endian.progress import Progress, silent
from endian.serialization.files.external import StrPath
from endian.serialization.formats import Format, Source
from endian.serialization.model_set import ModelSet, open_models
from endian.serialization.onnx.domains import RUNTIME_DOMAIN
from endian.serialization.reader import StoredModel, indexed_file, read_domains

if TYPE_CHECKING:
    from endian.models.verification.two_models import ComparedRuns

# These keys say how a model is spread over files, and nothing about the model.
_SHARD_KEYS = ("split.", "total_size", "total_parameters")


class MetadataDifference(NamedTuple):
    """A metadata key, a node of the graph, or a file beside the model. None means absent."""

    name: str
    in_a: Any
    in_b: Any


@dataclass(frozen=True)
class Comparison:
    """The result of `diff`."""

    a: str
    b: str
    pairs: list[Pair]
    """The tensors of A in their order, followed by those that only B has."""
    metadata: list[MetadataDifference]
    run: "ComparedRuns | None" = None

    @property
    def differing(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.relation.name not in (IDENTICAL.name, CLOSE)]

    @property
    def ok(self) -> bool:
        """Whether the outputs agree, or if the models were not run, the stored data."""
        return self.run.agree if self.run else not (self.differing or self.metadata)

    @property
    def is_same(self) -> bool:
        """The same as `ok`."""
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return {
            "a": self.a,
            "b": self.b,
            "ok": self.ok,
            "tensors": [pair.as_json() for pair in self.pairs],
            "metadata": [finite(each._asdict()) for each in self.metadata],
            "run": self.run.as_json() if self.run else None,
        }


def diff(
    a: Source,
    b: Source,
    *,
    common: bool = False,
    run: bool = False,
    inputs: StrPath | None = None,
    seed: int = 0,
    dimensions: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> Comparison:
    """Name how each tensor of `b` relates to `a`'s. With `run`, also compare their outputs.

    `rtol` and `atol` bound the differences of stored values, and with `run` those of the outputs.
    """
    if not run and (inputs or seed or dimensions):
        raise MalformedError("inputs, a seed and dimensions need run=True")
    tolerance, left, right = Tolerance(rtol, atol), open_models(a, limits), open_models(b, limits)
    pairs = pair_models(left.tensors, right.tensors, progress)
    if tolerance != Tolerance():
        pairs = [within(pair, right.tensors, rtol or 0, atol or 0) for pair in pairs]
    metadata = list(_metadata(left, right, limits))
    if common:  # Files with nothing in common must not pass as equal.
        pairs = [each for each in pairs if each.relation not in (ONLY_IN_A, ONLY_IN_B)] or pairs
        metadata = [each for each in metadata if each.in_a is not None and each.in_b is not None]
    if not run:
        return Comparison(left.name, right.name, pairs, metadata)
    # These import onnx, which takes longer than comparing most files.
    from endian.models.verification.inputs import InputOptions
    from endian.models.verification.two_models import run_both

    given = InputOptions(None if inputs is None else Path(inputs), seed, dimensions or {})
    runs = run_both(_runnable(left), _runnable(right), given, tolerance, limits, progress)
    return Comparison(left.name, right.name, pairs, metadata, runs)


def _runnable(models: ModelSet) -> Path:
    paths = [model.path for model in models.models.values()]
    if len(paths) > 1 or paths[0] is None:
        raise MalformedError(f"{models.name}: to run a model, name its file")
    return paths[0]


def _metadata(left: ModelSet, right: ModelSet, limits: Limits) -> Iterator[MetadataDifference]:
    ours: dict[str, Any] = {}
    theirs: dict[str, Any] = {}
    for prefix in left.models.keys() & right.models.keys():
        a, b = left.models[prefix], right.models[prefix]
        ours |= {prefix + key: value for key, value in _comparable(a, b, limits).items()}
        theirs |= {prefix + key: value for key, value in _comparable(b, a, limits).items()}
    for models, found in (left, ours), (right, theirs):
        settings = filter(_is_setting, models.files) if left.folder and right.folder else ()
        for path in (*models.unread, *settings):
            found[f"file {path.relative_to(models.folder or '').as_posix()}"] = file_digest(path)
    for key in sorted(ours.keys() | theirs.keys()):
        if finite(ours.get(key)) != finite(theirs.get(key)):
            yield MetadataDifference(key, ours.get(key), theirs.get(key))


def _is_setting(path: Path) -> bool:
    return path.suffix.lower() == ".json" and ".index." not in path.name


def _comparable(model: StoredModel, other: StoredModel, limits: Limits) -> dict[str, Any]:
    """Return the metadata and nodes of `model` that the format of `other` can hold too."""
    formats = {model.format, other.format}
    if len(formats) > 1 and formats != {Format.ONNX, Format.ORT}:
        return {}
    found = {key: value for key, value in model.metadata.items() if not key.startswith(_SHARD_KEYS)}
    # onnxruntime rewrites a graph as it saves it, without changing what it computes.
    saved = {RUNTIME_DOMAIN in read_domains(each) for each in (model, other)}
    if model.format is other.format and len(saved) == 1:
        found |= model.format.record.describe(indexed_file(model).file, limits)
    return found
