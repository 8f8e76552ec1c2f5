"""Run a model on both byte orders, and report whether s390x gets it right."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.core.types import Array, ElementType
from endian.models.bf16.value_types import BFLOAT16
from endian.models.digests import value_digest
from endian.models.runtime.launch import RunOutcome
from endian.models.tolerance import Tolerance, closeness, differences, nothing_to_compare
from endian.models.verification.diagnosis import Diagnostician, RunCause
from endian.models.verification.inputs import DataSet, InputOptions, data_sets
from endian.models.verification.sides import Engine, ModelRunner, Side, Sides
from endian.serialization.model_files import load_model
from endian.serialization.onnx.element_types import mentioned_types

# How far rounding may move an output that passes, whatever each node shows.
_LEAST_COSINE = 0.99
_MOST_ERROR = 0.1  # As a share of the output's largest magnitude.


@dataclass(frozen=True)
class RunOptions:
    engine: Engine
    inputs: InputOptions
    tolerance: Tolerance


@dataclass
class RunReport:
    """The result of running one model on this host and on s390x."""

    status: Literal["passed", "failed", "not run", "not proven"]
    reason: str = ""
    """Why the model was not run, or anything else that its outputs cannot show."""
    engine: Engine = "onnxruntime"
    inputs: str = ""
    """Where the inputs came from. Of several sets, this is the one that is reported."""
    tolerance: str = ""
    runtimes: dict[str, str] = field(default_factory=dict)
    outputs: int = 0
    differences: dict[str, str] = field(default_factory=dict)
    """How outputs on s390x differ from those here."""
    largest_errors: dict[str, float] = field(default_factory=dict)
    cosines: dict[str, float | None] = field(default_factory=dict)
    inputs_sha256: dict[str, str] = field(default_factory=dict)
    expected: int = 0
    """How many outputs were also compared with `output_*.pb` files."""
    unexpected: dict[str, str] = field(default_factory=dict)
    """How outputs on s390x differ from those files."""
    first_node: str | None = None
    detail: str = ""
    """How that node differs with equal inputs, or why no node is named."""
    cause: RunCause | None = None
    cures: dict[str, bool] = field(default_factory=dict)
    has_bf16: bool = False
    """Whether the model uses bfloat16, for which the bare runtime has few kernels."""


def run_on_both(path: Path, sides: Sides, options: RunOptions) -> RunReport:
    """Report on the first set of inputs that does not pass, or else on the closest call."""
    try:
        sets, has_bf16 = _read_inputs(path, options.inputs, sides.limits)
    except UnsupportedError as error:
        return RunReport("not run", str(error), options.engine, tolerance=str(options.tolerance))
    reports = []
    for each in sets:
        with TemporaryDirectory(dir=sides.scratch) as folder:
            runner = ModelRunner(path, each.inputs, sides, options.tolerance, Path(folder))
            reports.append(_report(runner, each, options.engine))
        reports[-1].has_bf16 = has_bf16
        if reports[-1].status != "passed":
            return reports[-1]
    return max(reports, key=lambda report: report.cause is not None)


def _read_inputs(path: Path, inputs: InputOptions, limits: Limits) -> tuple[list[DataSet], bool]:
    model = load_model(path, limits=limits)
    return data_sets(model.graph, inputs, limits), BFLOAT16 in mentioned_types(model, limits)


def _report(runner: ModelRunner, data: DataSet, engine: Engine) -> RunReport:
    def run(side: Side) -> RunOutcome:
        return runner.run(side, "running it", engine=engine)

    here, big = run(Side.HERE), run(Side.BIG)
    figures = closeness(here.arrays, big.arrays)
    report = RunReport(
        "not run", "", engine, data.origin, str(runner.tolerance), runner.runtimes, **figures
    )
    report.inputs_sha256 = {name: value_digest(array) for name, array in data.inputs.items()}
    report.outputs = len(here.arrays or big.arrays)
    if here.error and big.error:
        report.reason = f"neither host ran it. Here: {here.error}"
        if big.error != here.error:
            report.reason += f" On s390x: {big.error}"
        return report

    def unexpected(outcome: RunOutcome) -> dict[str, str]:
        return _against_expected(data.expected, outcome.arrays, runner.tolerance)

    if not big.error:
        report.unexpected = unexpected(big)
        report.expected = len(data.expected.keys() & big.arrays.keys())
    is_alike = runner.agree(here, big)
    is_as_expected = 0 < report.expected == report.outputs and not report.unexpected
    if is_as_expected and not is_alike:
        report.status = "passed"
        report.reason = "s390x gives the expected outputs, though this host does not"
    elif is_alike and not report.unexpected:
        report.status = "passed"
    elif not here.error and not runner.agree(here, run(Side.HERE)):
        report.reason = "two runs here already differ, so the model is not deterministic"
    elif is_alike:
        report.status, report.cause = "failed", "expected outputs"
    else:
        _diagnose(runner, engine, here, big, report)
        if report.cause == "rounding" and report.unexpected and unexpected(here):
            report.status, report.cause = "failed", "expected outputs"
    if report.status == "passed" and (reason := nothing_to_compare(big.arrays)):
        report.status, report.reason = "not proven", reason
    return report


def _diagnose(
    runner: ModelRunner, engine: Engine, here: RunOutcome, big: RunOutcome, report: RunReport
) -> None:
    if here.error or big.error:
        failed = Side.HERE if here.error else Side.BIG
        report.reason = f"it does not run {failed.value}: {here.error or big.error}"
    else:
        report.differences = differences(here.arrays, big.arrays, runner.tolerance)
    diagnostician = Diagnostician(runner, engine, here, big)
    found = diagnostician.diagnosis()
    report.cause, report.first_node, report.detail = found.cause, found.first_node, found.detail
    # A tolerance that the user set is a demand, whatever breaks it.
    is_harmless = found.cause == "rounding" and runner.tolerance == Tolerance()
    report.status = "passed" if is_harmless else "failed"
    if is_harmless and (far := [n for n in report.differences if not _is_near(n, here, report)]):
        report.status = "not proven"
        report.reason = (
            f"each node only rounds differently, but that moves the output {far[0]!r} too far: "
            "try real inputs with --inputs, or say what is near enough with --rtol and --atol"
        )
    if found.cause != "rounding":
        report.cures = diagnostician.cures()


def _is_near(name: str, here: RunOutcome, report: RunReport) -> bool:
    if (cosine := report.cosines.get(name)) is None:
        return False
    element = ElementType.of(here.arrays[name].dtype)
    if element.kind not in ("float", "complex") and element.bits > 16:  # Such as a class label.
        return False
    sizes = np.abs(here.arrays[name].astype(np.complex128))
    largest = float(sizes.max(where=np.isfinite(sizes), initial=0))
    return cosine >= _LEAST_COSINE and report.largest_errors[name] <= _MOST_ERROR * largest


def _against_expected(
    expected: Mapping[str, Array], found: Mapping[str, Array], tolerance: Tolerance
) -> dict[str, str]:
    """Compare the outputs that have an expected value. A run returns no sub-byte values."""
    kept = {n: a for n, a in expected.items() if not 0 < ElementType.of(a.dtype).bits < 8}
    sequences = {name.rpartition("[")[0] for name in kept if name.endswith("]")}
    asked = {n: a for n, a in found.items() if n in kept or n.rpartition("[")[0] in sequences}
    return differences(kept, asked, tolerance)
