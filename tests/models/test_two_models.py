"""`diff --run`, and the float16 `.ort` files that `convert` writes."""

import json

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from endian.serialization import ort
from tests.models.damage.build import outputs
from tests.support import CASES, save

pytestmark = pytest.mark.endian("little")


def value(name, element, shape=(2,)):
    return helper.make_tensor_value_info(name, element, shape)


def saved(path, nodes, element, weights=(), inputs=()):
    given = [value("x", element), *inputs]
    graph = helper.make_graph(nodes, "g", given, [value("y", element)], weights)
    opsets = [helper.make_opsetid("", 14)]
    return save(path, helper.make_model(graph, ir_version=8, opset_imports=opsets))


def adding(path, amount, element=TensorProto.FLOAT):
    weight = helper.make_tensor("w", element, [2], [amount, amount])
    return saved(path, [helper.make_node("Add", ["x", "w"], ["y"])], element, [weight])


def test_a_model_and_its_lowering_compute_the_same(cli, tmp_path):
    source = adding(tmp_path / "a.onnx", 1.5, TensorProto.BFLOAT16)
    cli("bf16", "lower", source, "-o", tmp_path / "b.onnx")
    result = cli("diff", source, tmp_path / "b.onnx", "--run")
    assert result.code == 0 and "SAME" in result.out


@pytest.mark.slow
def test_outputs_decide_within_the_tolerance(cli, tmp_path):
    a, b = adding(tmp_path / "a.onnx", 1), adding(tmp_path / "b.onnx", 1.25)
    result = cli("diff", a, b, "--run", "--json")
    report = json.loads(result.out)["run"]
    assert result.code == 1 and list(report["differences"]) == ["y"]
    assert report["largest_errors"]["y"] == pytest.approx(0.25)
    assert cli("diff", a, b, "--run", "--atol", "0.3").code == 0


def test_a_model_that_does_not_run_is_named(cli):
    result = cli("diff", CASES / "mlp.onnx", CASES / "mlp.damaged.onnx", "--run")
    assert result.code == 1 and "mlp.damaged.onnx does not run" in result.out


def test_a_float16_ort_file_runs_on_the_cpu(cli, tmp_path):
    half, node = TensorProto.FLOAT16, helper.make_node
    branch = helper.make_graph([node("Mul", ["sum", "w"], ["z"])], "b", [], [value("z", half)])
    nodes = [
        node("Sub", ["x", "w"], ["less"]),
        node("Relu", ["less"], ["positive"]),
        node("Add", ["positive", "positive"], ["sum"]),
        node("If", ["c"], ["y"], then_branch=branch, else_branch=branch),
    ]
    weights = [numpy_helper.from_array(np.float16([0.5, 3]), "w")]
    source = saved(tmp_path / "m.onnx", nodes, half, weights, [value("c", TensorProto.BOOL, ())])
    feeds = {"x": np.float16([2, 1]), "c": np.array(True)}
    assert "Casts around 5 float16 nodes" in cli("convert", source, tmp_path / "m.ort").out
    assert outputs(tmp_path / "m.ort", feeds)[0].tolist() == [1.5, 0]
    assert ort.from_onnx(onnx.load(source)) == (tmp_path / "m.ort").read_bytes()
    cli("convert", source, tmp_path / "bare.ort", "--no-casts")
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        outputs(tmp_path / "bare.ort", feeds)


@pytest.mark.skipif(not onnx.defs.has("BitCast"), reason="BitCast came with opset 26")
def test_a_bit_cast_keeps_its_float16(cli, tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 26]> g (int16[2] x) => (int16[2] y) {
        half = BitCast<to = 10>(x)
        negated = Neg(half)
        y = BitCast<to = 5>(negated)
    }"""
    source = save(tmp_path / "m.onnx", onnx.parser.parse_model(text))
    assert "Casts around 1 float16 node," in cli("convert", source, tmp_path / "m.ort").out
    (y,) = outputs(tmp_path / "m.ort", {"x": np.int16([0x3E00, 0x4000])})
    assert y.view(np.uint16).tolist() == [0xBE00, 0xC000]
