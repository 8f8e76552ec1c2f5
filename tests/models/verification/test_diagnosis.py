"""Rounding against faults. The runtime is real; what stands for s390x is this host, with a flaw.

`test_verify.py` has the real s390x. These cover what no known kernel there gets wrong.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from endian import Limits
from endian.models.runtime import worker
from endian.models.tolerance import Tolerance
from endian.models.verification import nodewise
from endian.models.verification.inputs import InputOptions
from endian.models.verification.run_report import RunOptions, run_on_both
from endian.models.verification.sides import Side
from endian.serialization import from_array
from endian.serialization.model_files import load_model, save_model
from tests.serialization.models import model_of, value
from tests.support import save

pytestmark = pytest.mark.endian("little")
node = helper.make_node


def quantized_sum(*more):
    """Half of its sums lie midway between two steps."""
    nodes = [
        node("DequantizeLinear", ["a", "fine", "zero"], ["x"]),
        node("DequantizeLinear", ["b", "fine", "zero"], ["y"]),
        node("Add", ["x", "y"], ["sum"]),
        node("QuantizeLinear", ["sum", "coarse", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "coarse", "zero"], ["out"]),
        *more,
    ]
    scales = {"fine": np.float32(0.1), "coarse": np.float32(0.2), "zero": np.uint8(3)}
    weights = [from_array(array, name) for name, array in scales.items()]
    inputs, output = [value(name, 2, [1000]) for name in "ab"], nodes[-1].output[0]
    return model_of(nodes, inputs, [value(output, 1, [1000])], weights)


@dataclass
class FlawedSides:
    """On `flawed` sides, an operator reads each constant of `factors` times that factor."""

    scratch: Path
    factors: dict
    flawed: tuple = (Side.BIG,)
    only_optimized: bool = False
    limits: Limits = field(default_factory=Limits)

    def ask(self, side, job, doing):
        run = dict(job["run"])
        if side in self.flawed and (run["optimize"] or not self.only_optimized):
            model = load_model(run["model"])
            for each in model.graph.node:
                for place, name in enumerate(each.input):
                    if factor := self.factors.get((each.op_type, name)):
                        each.input[place] = f"{name} flawed"
                        (stored,) = (t for t in model.graph.initializer if t.name == name)
                        changed = np.frombuffer(stored.raw_data, "<f4")[0] * np.float32(factor)
                        model.graph.initializer.append(from_array(changed, each.input[place]))
            run["model"] = str(
                save_model(model, self.scratch / "flawed.onnx", source=run["model"])[0]
            )
        return worker.work({"run": run, "limits": {}})


ONE_STEP = {("QuantizeLinear", "coarse"): 1.00001, ("QLinearAdd", "coarse"): 1.00001}


@pytest.fixture
def report(tmp_path):
    pytest.importorskip("onnxruntime")

    def run(factors, engine="onnxruntime", inputs=None, tolerance=None, **flaw):
        model = quantized_sum(node("Mul", ["out", "fine"], ["scaled"]))
        options = RunOptions(engine, InputOptions(inputs), tolerance or Tolerance())
        sides = FlawedSides(tmp_path, factors, **flaw)
        return run_on_both(save(tmp_path / "m.onnx", model), sides, options)

    return run


@pytest.mark.parametrize("engine", ["onnxruntime", "session"])
def test_one_step_is_rounding(report, engine):
    found = report(ONE_STEP, engine)
    assert (found.status, found.cause, list(found.differences)) == (
        "passed",
        "rounding",
        ["scaled"],
    )


def test_a_tolerance_that_was_set_holds_against_rounding_too(report):
    found = report(ONE_STEP, tolerance=Tolerance(atol=1e-4))
    assert (found.status, found.cause) == ("failed", "rounding")


def test_two_steps_are_a_fault(report):
    found = report(dict.fromkeys(ONE_STEP, 1.01))
    assert (found.status, found.cause) == ("failed", "s390x only") and "'q'" in found.first_node


@pytest.mark.parametrize(
    ("flawed", "cause"), [([Side.BIG], "s390x only"), ([Side.BIG, Side.TWIN], "package versions")]
)
def test_rounding_does_not_hide_a_later_fault(report, flawed, cause):
    found = report(ONE_STEP | {("Mul", "fine"): 1.01}, flawed=flawed)
    assert (found.status, found.cause) == ("failed", cause)
    assert found.first_node == "the Mul node 'scaled'"


def test_a_fault_of_the_optimizer_is_not_rounding(report):
    found = report({("Mul", "fine"): 2}, only_optimized=True)
    assert (found.status, found.first_node) == ("failed", "the Mul node 'scaled'")


def test_expected_outputs_decide_where_this_host_is_wrong(report, tmp_path):
    for place in 0, 1:
        save(tmp_path / f"input_{place}.pb", from_array(np.full(1000, 13, np.uint8)))
    save(tmp_path / "output_0.pb", from_array(np.full(1000, 0.2, np.float32)))
    wrong = {("Mul", "fine"): 2}
    assert report(wrong, inputs=tmp_path, flawed=[Side.HERE]).status == "passed"
    assert report(wrong, inputs=tmp_path).cause == "s390x only"
    assert report(wrong, inputs=tmp_path, flawed=list(Side)).cause == "expected outputs"


@pytest.mark.parametrize(
    ("operator", "expected", "found", "is_rounding"),
    [
        ("Mul", [2e-5], [0.0], False),  # A scale, smaller than the tolerance of outputs.
        ("Add", [-3e38, -3e38, 1], [-3e38, -3e38, 1.5], False),  # Beside a mask.
        ("MatMul", [*[5e3] * 200, 0.01], [*[5e3] * 200, 0.011], True),
        ("Sigmoid", [1e-7], [2e-7], True),
        ("QLinearConv", np.uint8([255]), np.uint8([254]), True),
        ("QLinearConv", np.uint8([255]), np.uint8([0]), False),
        ("Cast", np.int16([1]), np.int16([2]), False),
    ],
)
def test_what_one_rounding_can_do(operator, expected, found, is_rounding):
    graph = model_of([node(operator, [], ["y"])]).graph
    sides = ({"y": np.float32(v) if isinstance(v, list) else v} for v in (expected, found))
    assert [each.is_rounding for each in nodewise.node_differences(graph, *sides)] == [is_rounding]


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ([node("Sub", ["out", "sum"], ["rest"])], "moves the output 'rest' too far"),
        ([node("Sub", ["sum", "sum"], ["z"]), node("Div", ["z", "z"], ["nan"])], "all NaN"),
    ],
)
def test_what_proves_nothing_does_not_pass(tmp_path, last, reason):
    pytest.importorskip("onnxruntime")
    options = RunOptions("onnxruntime", InputOptions(), Tolerance())
    path = save(tmp_path / "m.onnx", quantized_sum(*last))
    found = run_on_both(path, FlawedSides(tmp_path, ONE_STEP), options)
    assert found.status == "not proven" and reason in found.reason
