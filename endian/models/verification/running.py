"""Running a model on both byte orders, and finding out why the outputs differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from onnx import ModelProto

from endian.core.errors import EndianError, UnsupportedError
from endian.core.types import Array
from endian.models.verification.exchange import read_arrays, write_arrays
from endian.models.verification.inputs import given_inputs, seeded_inputs
from endian.models.verification.sides import Side, Sides, WorkerError
from endian.models.verification.tolerance import Tolerance, differences
from endian.serialization.model_files import load_model, save_model
from endian.serialization.onnx.dataflow import implicit_inputs, in_running_order, node_label
from endian.serialization.onnx.densify import densify
from endian.serialization.onnx.traversal import is_constant, sparse_tensors


@dataclass(frozen=True)
class RunOptions:
    inputs: Path | None = None
    seed: int = 0
    dimensions: Mapping[str, int] = field(default_factory=dict)
    tolerance: Tolerance = field(default_factory=Tolerance)


@dataclass
class RunReport:
    status: Literal["passed", "failed", "not run"]
    reason: str = ""
    """Why it was not run, or how it failed where no output can show that."""
    runtimes: dict[str, str] = field(default_factory=dict)
    outputs: int = 0
    differences: dict[str, str] = field(default_factory=dict)
    first_node: str | None = None
    cause: Literal["s390x only", "package versions"] | None = None
    cures: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class _Outcome:
    arrays: dict[str, Array]
    error: str | None = None


def run_on_both(path: Path, sides: Sides, options: RunOptions) -> RunReport:
    limits = sides.limits
    try:
        graph = load_model(path, limits=limits).graph
        if options.inputs:
            sets = given_inputs(graph, options.inputs, limits)
        else:
            sets = [seeded_inputs(graph, options.seed, options.dimensions, limits)]
    except UnsupportedError as error:
        return RunReport("not run", str(error))
    for inputs in sets:
        report = _Trial(path, inputs, sides, options.tolerance).report()
        if report.status != "passed":
            break
    return report


class _Trial:
    """One model on one set of inputs."""

    def __init__(
        self, path: Path, inputs: Mapping[str, Array], sides: Sides, tolerance: Tolerance
    ) -> None:
        self._path, self._sides, self._tolerance = path, sides, tolerance
        self._inputs = sides.scratch / "inputs.onnx"
        self._runtimes: dict[str, str] = {}
        write_arrays(self._inputs, inputs)

    def report(self) -> RunReport:
        here, big = self._run(Side.HERE), self._run(Side.BIG)
        report = RunReport("not run", runtimes=self._runtimes, outputs=len(here.arrays))
        if here.error and big.error:
            report.reason = f"neither host ran it. Here: {here.error}"
            if big.error != here.error:
                report.reason += f" On s390x: {big.error}"
        elif not (here.error or big.error or here.arrays or big.arrays):
            report.reason = "it has no output that can be compared"
        elif self._agree(here, big):
            report.status = "passed"
        elif not here.error and not self._agree(here, self._run(Side.HERE)):
            report.reason = "two runs here already differ, so the model is not deterministic"
        else:
            self._diagnose(here, big, report)
        return report

    def _diagnose(self, here: _Outcome, big: _Outcome, report: RunReport) -> None:
        report.status = "failed"
        if here.error or big.error:
            failed = Side.HERE if here.error else Side.BIG
            report.reason = f"it does not run {failed.value}: {here.error or big.error}"
        else:
            report.differences = differences(here.arrays, big.arrays, self._tolerance)
        twin = self._run(Side.TWIN)
        alike = self._agree(twin, big) or bool(twin.error and big.error)
        report.cause = "package versions" if alike else "s390x only"
        # The twin is the better reference: between it and s390x, only the CPU differs.
        side, reference = (Side.HERE, here) if alike or twin.error else (Side.TWIN, twin)
        if reference.error:
            return
        if not big.error:
            report.first_node = self._first_node(side)
        cured = self._run(Side.BIG, through_session=True)
        report.cures["Session"] = self._agree(reference, cured)
        model = self._model()
        if next(sparse_tensors(model, self._sides.limits), None) is not None:
            report.cures["convert --densify"] = self._agree(reference, self._run_dense(model))

    def _first_node(self, reference: Side) -> str | None:
        """Run again with every value as an output, and name the first node that goes wrong."""
        model = self._model()
        graph = model.graph
        nodes = in_running_order(graph.node)
        shown = {value.name for value in graph.output}
        for name in (name for node in nodes for name in node.output):
            if name and name not in shown:
                graph.output.add(name=name)
        sparse = {each.values.name for each in graph.sparse_initializer}
        for node in filter(is_constant, nodes):
            if any(attribute.HasField("sparse_tensor") for attribute in node.attribute):
                sparse.update(node.output)
        exposed = self._saved(model)
        expected, found = self._run(reference, exposed), self._run(Side.BIG, exposed)
        if expected.error or found.error:
            return None
        wrong = differences(expected.arrays, found.arrays, self._tolerance)
        # The members of a sequence or a map are named after it.
        names = {*wrong, *(name.partition("[")[0] for name in wrong if name not in shown)}
        for node in nodes:
            if names.intersection(node.output):
                read = [name for name in (*node.input, *implicit_inputs(node)) if name in sparse]
                source = f", which reads the sparse tensor {read[0]!r}" if read else ""
                return node_label(node) + source
        stored = sorted(names.intersection(sparse))
        return f"the sparse initializer {stored[0]!r}, which is an output" if stored else None

    def _run_dense(self, model: ModelProto) -> _Outcome:
        try:
            densify(model, self._path, limits=self._sides.limits)
        except EndianError as error:
            return _Outcome({}, str(error))
        return self._run(Side.BIG, self._saved(model))

    def _model(self) -> ModelProto:
        return load_model(self._path, limits=self._sides.limits)

    def _saved(self, model: ModelProto) -> Path:
        path = self._sides.scratch / "changed.onnx"
        return save_model(model, path, source=self._path, limits=self._sides.limits)[0]

    def _run(self, side: Side, path: Path | None = None, through_session: bool = False) -> _Outcome:
        outputs = self._sides.scratch / "outputs.onnx"
        job = {
            "model": str((path or self._path).absolute()),
            "inputs": str(self._inputs),
            "outputs": str(outputs),
            "through_session": through_session,
        }
        try:
            result = self._sides.ask(side, {"run": job})
        except WorkerError as error:
            return _Outcome({}, str(error))
        self._runtimes[side.value] = result["runtime"]
        return (
            _Outcome({}, result["error"]) if "error" in result else _Outcome(read_arrays(outputs))
        )

    def _agree(self, expected: _Outcome, found: _Outcome) -> bool:
        if expected.error or found.error:
            return False
        return not differences(expected.arrays, found.arrays, self._tolerance)
