"""The targets `onnx` and `onnxruntime`."""

import numpy as np
import onnx
import pytest
from onnx import helper

from endian import HostError, LimitError, UnsupportedError
from endian.models import audit_bf16
from endian.models.bf16.schemas import operator_table
from tests.models.bf16.build import (
    BF16,
    BOOL,
    FLOAT,
    INT64,
    bf16,
    doubling_functions,
    dropout_gradient,
    graph,
    lowered,
    model,
    needs_opset,
    node,
    runtime,
    tensor,
    value,
    where,
)


def problems(source, target="onnx"):
    nodes = audit_bf16(source, target=target).nodes
    return {each.name: [(p.path, p.lowest_opset) for p in each.problems] for each in nodes}


def test_where_takes_bfloat16_from_opset_16():
    result = audit_bf16(where(15), target="onnx")
    (problem,) = result.nodes[0].problems
    assert problem.reason == "Where does not take bfloat16 for X, Y, output at opset 15"
    assert problem.fix.startswith("move to opset 16")
    assert (result.is_clean, result.lowest_opset) == (False, 16)
    assert audit_bf16(where(16), target="onnx").is_clean


@needs_opset(22)
@pytest.mark.parametrize(
    "op_type", ["Conv", "MaxPool", "AveragePool", "Sin", "Atan", "LSTM", "GRU"]
)
def test_many_more_take_it_from_opset_22(op_type):
    inputs = {"Conv": "x x", "LSTM": "x x x", "GRU": "x x x"}.get(op_type, "x")
    for opset, expected in (21, [((op_type,), 22)]), (22, []):
        assert problems(model([node(op_type, inputs, "y")], "x", "y", opset=opset)) == {
            "y": expected
        }


def test_an_operator_that_never_takes_it():
    source = model([node("Binarizer", "x", "y", domain="ai.onnx.ml")], "x", "y")
    result = audit_bf16(source, target="onnx")
    assert result.nodes[0].problems[0].fix == "no opset will do: run endian bf16 lower"
    assert result.lowest_opset is None


def test_only_nodes_that_touch_bfloat16_are_listed():
    nodes = [
        node("Cast", "x", "f", to=FLOAT),
        node("Sin", "f", "g"),
        node("Cast", "g", "y", to=BF16),
    ]
    assert problems(model(nodes, "x", "y")) == {"f": [], "y": []}


def test_local_functions_are_opened():
    assert problems(dropout_gradient(15)) == {"y": [(("Backward", "DropoutGrad", "Where"), 16)]}
    assert problems(dropout_gradient(16)) == {"y": []}


@needs_opset(22)
def test_bodies_from_schemas_are_opened():
    clip = model([node("Clip", "x low", "y")], [value("x"), value("low", BF16, [])], "y", opset=13)
    onnx.checker.check_model(clip, full_check=True)  # It sees nothing wrong.
    assert problems(clip) == {"y": [(("Clip", "Where"), 16)]}
    inputs = [value("x", BF16, [2, 3]), value("labels", INT64, [2])]
    loss = model([node("SoftmaxCrossEntropyLoss", "x labels", "y")], inputs, "y")
    path = "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"
    assert problems(loss) == {"y": [(path, 22)]}


def test_nodes_in_subgraphs_are_named_by_their_path():
    branch = graph([node("Where", "c x x", "picked")], [], "picked")
    nodes = [node("If", "c", "y", then_branch=branch, else_branch=branch)]
    assert problems(model(nodes, [value("c", BOOL, []), value("x")], "y", opset=15)) == {
        "y": [(("If",), 16)],
        "y::else_branch::picked": [(("Where",), 16)],
        "y::then_branch::picked": [(("Where",), 16)],
    }


def test_an_unknown_operator_is_neither_passed_nor_failed():
    result = audit_bf16(model([node("Foo", "x", "y", domain="mine")], "x", "y"), target="onnx")
    assert result.nodes[0].allowed is None
    assert "no schema for mine.Foo" in result.nodes[0].problems[0].reason


@pytest.mark.parametrize("target", ["onnx", "nnpa-z16"])
def test_expansion_is_limited(target):
    with pytest.raises(LimitError, match="max_expansion"):
        audit_bf16(doubling_functions(29), target=target)


@pytest.mark.parametrize("opset", [13, 15, 17])
def test_verdicts_on_operators_of_one_input_agree_with_the_checker(opset):
    verdicts = set()
    for name in "Abs", "Cos", "Elu", "Erf", "LeakyRelu", "Round", "Sigmoid", "Softmax", "Softplus":
        source = model([node(name, "x", "y")], "x", "y", opset=opset)
        try:
            onnx.checker.check_model(source, full_check=True)
            passes = True
        except onnx.shape_inference.InferenceError:
            passes = False
        assert audit_bf16(source, target="onnx").is_clean is passes, name
        verdicts.add(passes)
    assert verdicts == {True, False}


def test_the_operator_table():
    table = {each.name: each for each in operator_table(16)}
    assert table["Where"] == ("Where", 16, ["X", "Y", "output"], 16)
    assert (table["Add"].since, table["Conv"].parameters, table["And"].since) == (13, [], None)
    assert "Upsample" not in table  # It is deprecated.
    with pytest.raises(UnsupportedError, match="and not 999"):
        operator_table(999)


def test_the_runtime_target_agrees_with_what_the_runtime_loads():
    ort = runtime()
    causes = {}
    for name, inputs in ("Add", "x x"), ("Transpose", "x"), ("Sin", "x"), ("Softmax", "x"):
        source = model([node(name, inputs, "y")], "x", "y")
        content = source.SerializeToString()
        causes[name] = [p.cause for p in audit_bf16(source, target="onnxruntime").nodes[0].problems]
        if causes[name]:
            with pytest.raises(Exception, match=r"NOT_IMPLEMENTED|INVALID_GRAPH"):
                ort.InferenceSession(content)
        else:
            ort.InferenceSession(content)
    assert causes == {"Add": ["kernel"], "Transpose": [], "Sin": ["schema"], "Softmax": ["kernel"]}


def test_the_runtime_target_opens_functions():
    runtime()
    paths = [("Backward", "DropoutGrad", "Div"), ("Backward", "DropoutGrad", "Where")]
    assert problems(dropout_gradient(16), "onnxruntime") == {"y": [(path, None) for path in paths]}


def test_a_lowered_model_is_clean_for_the_runtime():
    runtime()
    nodes = [node("Constant", "", "w", value=tensor("", np.ones(1, bf16))), node("Add", "x w", "y")]
    result = audit_bf16(lowered(model(nodes, "x", "y")), target="onnxruntime")
    assert {each.allowed for each in result.nodes} == {True}


def test_what_the_runtime_cannot_load_for_other_reasons_is_unknown():
    runtime()
    source = model([node("Transpose", "x", "y")], "x", "y")
    source.graph.node[0].attribute.append(helper.make_attribute("stray", 1))
    (report,) = audit_bf16(source, target="onnxruntime").nodes
    assert report.allowed is None
    assert "stray" in report.problems[0].reason


def test_a_missing_provider_is_named():
    runtime()
    with pytest.raises(HostError, match="no NoSuchProvider here"):
        audit_bf16(where(16), target="onnxruntime", providers=["NoSuchProvider"])
