"""Running a model on both byte orders, and saying whether s390x gets it right."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.core.types import Array, ElementType
from endian.models.bf16.value_types import BFLOAT16
from endian.models.verification.diagnosis import Diagnostician, RunCause
from endian.models.verification.inputs import DataSet, InputOptions, data_sets
from endian.models.verification.runner import Engine, Runner, RunOutcome
from endian.models.verification.sides import Side, Sides
from endian.models.verification.tolerance import Tolerance, differences
from endian.serialization.model_files import load_model
from endian.serialization.onnx.element_types import mentioned_types


@dataclass(frozen=True)
class RunOptions:
    engine: Engine
    inputs: InputOptions
    tolerance: Tolerance


@dataclass
class RunReport:
    status: Literal["passed", "failed", "not run"]
    reason: str = ""
    """Why it was not run, or what else happened that no output can show."""
    engine: Engine = "onnxruntime"
    inputs: str = ""
    """Where they came from. Of several sets, this is the one that the report is about."""
    tolerance: str = ""
    runtimes: dict[str, str] = field(default_factory=dict)
    outputs: int = 0
    differences: dict[str, str] = field(default_factory=dict)
    """How outputs on s390x differ from those here."""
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
    """The bare runtime has few kernels for bfloat16."""


def run_on_both(path: Path, sides: Sides, options: RunOptions) -> RunReport:
    """The report on the first set of inputs that does not pass, or else on the closest call."""
    try:
        sets, has_bf16 = _surveyed(path, options.inputs, sides.limits)
    except UnsupportedError as error:
        return RunReport("not run", str(error), options.engine, tolerance=str(options.tolerance))
    reports = []
    for each in sets:
        with TemporaryDirectory(dir=sides.scratch) as folder:
            runner = Runner(path, each.inputs, sides, options.tolerance, Path(folder))
            reports.append(_report(runner, each, options.engine))
        reports[-1].has_bf16 = has_bf16
        if reports[-1].status != "passed":
            return reports[-1]
    return max(reports, key=lambda report: report.cause is not None)


def _surveyed(path: Path, inputs: InputOptions, limits: Limits) -> tuple[list[DataSet], bool]:
    model = load_model(path, limits=limits)
    return data_sets(model.graph, inputs, limits), BFLOAT16 in mentioned_types(model, limits)


def _report(runner: Runner, data: DataSet, engine: Engine) -> RunReport:
    def run(side: Side) -> RunOutcome:
        return runner.run(side, "running it", engine=engine)

    here, big = run(Side.HERE), run(Side.BIG)
    report = RunReport("not run", "", engine, data.origin, str(runner.tolerance), runner.runtimes)
    report.outputs = len(here.arrays or big.arrays)
    if here.error and big.error:
        report.reason = f"neither host ran it. Here: {here.error}"
        if big.error != here.error:
            report.reason += f" On s390x: {big.error}"
        return report
    if not (here.error or big.error or report.outputs):
        report.reason = "it has no output that can be compared"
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
    return report


def _diagnose(
    runner: Runner, engine: Engine, here: RunOutcome, big: RunOutcome, report: RunReport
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
    if found.cause != "rounding":
        report.cures = diagnostician.cures()


def _against_expected(
    expected: Mapping[str, Array], found: Mapping[str, Array], tolerance: Tolerance
) -> dict[str, str]:
    """Not every output need have a file, and a run gives no sub-byte values."""
    kept = {n: a for n, a in expected.items() if not 0 < ElementType.of(a.dtype).bits < 8}
    sequences = {name.rpartition("[")[0] for name in kept if name.endswith("]")}
    asked = {n: a for n, a in found.items() if n in kept or n.rpartition("[")[0] in sequences}
    return differences(kept, asked, tolerance)
