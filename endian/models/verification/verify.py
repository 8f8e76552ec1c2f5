"""Decode models on this host and on s390x, and compare what each side saw."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeAlias, get_args

from endian.core.byteorder import HOST
from endian.core.errors import EndianError, HostError, MalformedError, UnsupportedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.models.damage.check import CheckReport, Finding, examine, open_relative
from endian.models.damage.hazards import SPARSE
from endian.models.digests import file_digest, stored_digest, value_digest
from endian.models.installed_runtime import need_runtime
from endian.models.runtime import worker
from endian.models.tolerance import Tolerance, for_json
from endian.models.verification.inputs import InputOptions
from endian.models.verification.loader_hazards import FOLDING, loader_hazards
from endian.models.verification.run_report import RunOptions, RunReport, run_on_both
from endian.models.verification.sample import write_sample
from endian.models.verification.sides import Engine, Side, Sides
from endian.progress import Progress, counted, silent
from endian.qemu.debian.suites import package_set
from endian.qemu.images.request import suite_name
from endian.serialization.files.external import StrPath
from endian.serialization.formats import Format
from endian.serialization.model_set import ModelSet, open_models
from endian.settings import Settings, load_settings

Outcome: TypeAlias = Literal["FAIL", "NOT PROVEN", "PASS"]

_FAILURES: dict[str | None, str] = {
    "expected outputs": "it does not give the expected outputs",
    "rounding": "rounding takes its outputs beyond the tolerance that was set",
}


@dataclass(frozen=True)
class TensorResult:
    """One tensor's verdict, and the digests of its values on each byte order."""

    finding: Finding
    little: str
    big: str | None

    @property
    def same(self) -> bool:
        return self.little == self.big


@dataclass
class ModelResult:
    """What `verify` found for one file or folder."""

    path: Path
    report: CheckReport
    tensors: list[TensorResult]
    unreadable: str | None = None
    """Why this host could not read the file."""
    guest_error: str | None = None
    runs: dict[Path, RunReport] = field(default_factory=dict)
    """The report on each model file that was run. A folder may have several."""
    sha256: dict[str, str] = field(default_factory=dict)
    """The digest of each file that was read."""

    @property
    def run(self) -> RunReport | None:
        """The worst of `runs`."""
        order = ["failed", "not run", "not proven", "passed"]
        return min(self.runs.values(), key=lambda run: order.index(run.status), default=None)

    @property
    def faults(self) -> list[str]:
        """What is known to be wrong."""
        if self.unreadable:
            return [self.unreadable]
        faults, total = [], len(self.tensors)
        if self.guest_error:
            faults.append(f"s390x cannot read it: {self.guest_error}")
        elif different := sum(not tensor.same for tensor in self.tensors):
            faults.append(f"{different:,} of {total:,} tensors read differently on s390x")
        if damaged := len(self.report.damaged):
            faults.append(f"byte-order damage in {damaged:,} of {total:,} tensors")
        faults += [hazard.text for hazard in self.report.hazards if hazard.is_damage]
        if self.run and self.run.status == "failed":
            faults.append(_FAILURES.get(self.run.cause, "it does not run the same on s390x"))
        return faults

    @property
    def doubts(self) -> list[str]:
        """What keeps the model from passing, although it may be right."""
        doubts = [hazard.text for hazard in self.report.hazards if not hazard.is_damage]
        if self.run and self.run.status in ("not run", "not proven"):
            doubts.append(self.run.reason)
        if not (self.run or any(0 not in each.finding.shape for each in self.tensors)):
            doubts.append("it holds no values to compare: use --run to compare what it computes")
        return doubts

    @property
    def outcome(self) -> Outcome:
        if self.faults:
            return "FAIL"
        return "NOT PROVEN" if self.doubts else "PASS"

    @property
    def passed(self) -> bool:
        return self.outcome == "PASS"

    def as_json(self) -> dict[str, Any]:
        runs = [{"file": str(path), **for_json(asdict(run))} for path, run in self.runs.items()]
        return {
            "file": str(self.path),
            "outcome": self.outcome,
            "passed": self.passed,
            "reasons": self.faults + self.doubts,
            "error": self.unreadable or self.guest_error,
            "warnings": [hazard.as_json() for hazard in self.report.hazards],
            "files": [{"file": path, "sha256": digest} for path, digest in self.sha256.items()],
            "run": for_json(asdict(self.run)) if self.run else None,
            "runs": runs,
        }


@dataclass(frozen=True)
class Verification:
    """The result of `verify`."""

    little: dict[str, str] | None
    """The little-endian machine. On a big-endian host, the stored bytes stand in for one."""
    big: dict[str, str]
    models: list[ModelResult]

    @property
    def outcome(self) -> Outcome:
        """The worst outcome of the models."""
        return min((model.outcome for model in self.models), key=get_args(Outcome).index)

    @property
    def ok(self) -> bool:
        return self.outcome == "PASS"

    @property
    def passed(self) -> bool:
        """The same as `ok`."""
        return self.ok

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "outcome": self.outcome,
            "passed": self.ok,
            "little": self.little,
            "big": self.big,
            "tolerance": next((model.run.tolerance for model in self.models if model.run), None),
            "models": [model.as_json() for model in self.models],
            "tensors": [
                {"file": str(model.path), **tensor.finding.as_json()}
                | {"sha256": tensor.little, "sha256_big": tensor.big, "same": tensor.same}
                for model in self.models
                for tensor in model.tensors
            ],
        }


def verify(
    models: StrPath | Iterable[StrPath] | None = None,
    *,
    like: StrPath | None = None,
    run: bool = False,
    engine: Engine = "onnxruntime",
    inputs: StrPath | None = None,
    seed: int = 0,
    dimensions: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    image: str | None = None,
    mirror: str | None = None,
    backend: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress = silent,
) -> Verification:
    """Check that each of `models` reads the same on s390x, and with `run`, computes the same.

    Without `models`, it verifies a sample of every element type. A file that cannot be opened
    raises, as does a lone one that is malformed; one of many is reported. The other arguments are
    those of `endian verify`; in `dimensions`, "*" stands for all that are not named.
    """
    if engine not in get_args(Engine):
        raise UnsupportedError(f"the engines are {' and '.join(get_args(Engine))}, not {engine!r}")
    given = InputOptions(None if inputs is None else Path(inputs), seed, dimensions or {})
    options = RunOptions(engine, given, Tolerance(rtol, atol))
    if not run and options != RunOptions("onnxruntime", InputOptions(), Tolerance()):
        raise MalformedError("an engine, inputs and tolerances need run=True")
    if run and models is None:
        raise MalformedError("--run needs a MODEL: the sample has types that no runtime computes")
    settings = load_settings(image=image, mirror=mirror, backend=backend)
    if run:
        _check_can_run(settings)
    with TemporaryDirectory(prefix="endian-") as scratch:
        paths = [write_sample(Path(scratch))] if models is None else _paths(models)
        relative = open_relative(like, limits, progress)
        results, opened = [], []
        for path in paths:  # Refuse a bad file before any image is built.
            try:
                each = open_models(path, limits)
                result = _read_here(path, each, relative, limits, progress)
            except EndianError as error:
                if len(paths) == 1:
                    raise
                each = ModelSet({})
                result = ModelResult(path, CheckReport(str(path), [], []), [], str(error))
            opened.append(each)
            results.append(result)
        files = [*paths, *(file for each in opened for file in (*each.model_files(), *each.files))]
        sides = Sides(settings, limits, Path(scratch), [p.absolute() for p in files], run, progress)
        job = {"decode": [str(path.absolute()) for path in paths]}
        guest = sides.ask(Side.BIG, job, "reading tensors")
        for result, each, seen in zip(results, opened, guest["files"], strict=True):
            if not result.unreadable:
                _add_guest(result, seen)
                result.runs = _run_each(result, each, sides, options) if run else {}
    if models is None:
        results[0].path = Path("built-in sample")
        results[0].report.hazards.clear()  # The sample has hazards on purpose.
    here = worker.describe_machine() if HOST == "little" else None
    return Verification(here, guest["host"], results)


def _paths(models: StrPath | Iterable[StrPath]) -> list[Path]:
    paths = [Path(models)] if isinstance(models, str | os.PathLike) else list(map(Path, models))
    if not paths:
        raise MalformedError("there is no model to verify")
    return paths


def _check_can_run(settings: Settings) -> None:
    if HOST == "big":
        raise HostError("--run compares s390x with a little-endian host: use it on one")
    need_runtime()
    if not package_set(suite_name(settings), "runtime"):
        raise HostError(f"the {settings.image} image has no onnxruntime: use --image forky")


def _read_here(
    path: Path, models: ModelSet, relative: ModelSet | None, limits: Limits, progress: Progress
) -> ModelResult:
    report = examine(models, relative, limits, progress)[0]
    report = replace(report, hazards=[*report.hazards, *loader_hazards(models)])
    tensors = []
    for finding in counted(report.findings, "hashing tensor", progress):
        tensor = models.tensors[finding.name]
        if HOST == "big":
            digest = stored_digest(tensor)
        else:
            digest = value_digest(tensor.numpy(copy=False), tensor.type)
        tensors.append(TensorResult(finding, digest, None))
    hashes = {str(file): file_digest(file) for file in dict.fromkeys(models.model_files())}
    return ModelResult(path, report, tensors, sha256=hashes)


def _add_guest(result: ModelResult, guest: dict[str, Any]) -> None:
    big, result.guest_error = guest["digests"], guest["error"]
    result.tensors = [replace(each, big=big.get(each.finding.name)) for each in result.tensors]
    if extra := sorted(big.keys() - {each.finding.name for each in result.tensors}):
        result.guest_error = f"it has a tensor {extra[0]!r} there, and not here"


def _run_each(
    result: ModelResult, models: ModelSet, sides: Sides, options: RunOptions
) -> dict[Path, RunReport]:
    # A run shows whether folding does harm, and Session makes sparse tensors dense.
    settled = (FOLDING.fault, SPARSE.fault) if options.engine == "session" else (FOLDING.fault,)
    hazards = [hazard for hazard in result.report.hazards if hazard.fault not in settled]
    result.report = replace(result.report, hazards=hazards)
    graphs = [m.path for m in models.models.values() if m.format in (Format.ONNX, Format.ORT)]
    if not graphs:
        return {result.path: RunReport("not run", "it has no graph that onnxruntime can run")}
    return {path: run_on_both(path, sides, options) for path in graphs if path}
