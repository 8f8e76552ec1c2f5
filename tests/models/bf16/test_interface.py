"""Lowering keeps the names, types and shapes of inputs and outputs: `lowered` checks that."""

import numpy as np
import pytest
from onnx import helper

from endian import MalformedError, UnsupportedError
from endian.models import lower_bf16
from endian.serialization.model_files import load_model
from tests.models.bf16.build import (
    BF16,
    BOOL,
    FLOAT,
    INT64,
    W,
    X,
    assert_same,
    by_reference,
    call,
    function,
    graph,
    lowered,
    model,
    needs_opset,
    node,
    run_bare,
    sequence,
    tensor,
    value,
)


def test_a_single_cast_keeps_its_output_type():
    source = model([node("Cast", "x", "y", to=BF16)], [value("x", FLOAT)], "y")
    result = lowered(source)
    assert list(result.graph.node) == list(source.graph.node)
    (y,) = run_bare(result, x=np.array([1.5, -2, 1.00390625], np.float32))
    assert y.view(np.uint16).tolist() == [0x3FC0, 0xC000, 0x3F80]


def test_a_single_cast_from_bfloat16():
    result = lowered(model([node("Cast", "x", "y", to=FLOAT)], "x", [value("y", FLOAT)]))
    assert run_bare(result, x=X)[0].tolist() == [1.0078125, -3.015625, 258.0, 0.00390625]


def test_an_input_passed_straight_to_an_output():
    x, y = run_bare(lowered(model([node("Mul", "x x", "y")], "x", "x y")), x=X)
    assert_same(x, X)
    assert_same(y, X * X)


def test_an_initializer_as_an_output():
    result = lowered(model([node("Add", "x w", "y")], "x", "w y", [tensor("w", W)]))
    w, y = run_bare(result, x=X)
    assert_same(w, W)
    assert_same(y, X + W)


@pytest.mark.parametrize("first", ["Add", "Max"])
def test_an_output_that_also_feeds_other_nodes(first):
    source = model([node(first, "x w", "y"), node("Mul", "y x", "z")], "x w", "y z")
    y, z = run_bare(lowered(source), x=X, w=W)
    assert_same(y, X + W if first == "Add" else np.maximum(X, W))
    assert_same(z, y * X)


def test_an_overridable_initializer_stays_one():
    result = lowered(model([node("Add", "x w", "y")], "x w", "y", [tensor("w", W)]))
    assert_same(run_bare(result, x=X)[0], X + W)
    assert_same(run_bare(result, x=X, w=X)[0], X + X)


def test_value_info_follows_its_values():
    nodes = [node("Add", "x x", "t"), node("Neg", "t", "y")]
    result = lowered(model(nodes, "x", "y", value_info=[value("t"), value("y")]))
    types = {each.name: each.type.tensor_type.elem_type for each in result.graph.value_info}
    assert types == {"t": FLOAT, "y": BF16}


def test_new_names_avoid_those_of_every_scope():
    simple = lower_bf16(model([node("Add", "x x", "t"), node("Mul", "t x", "y")], "x", "y"))
    taken = sorted({name for each in simple.graph.node for name in each.output} - {"t", "y"})
    assert len(taken) >= 3
    chain = [node("Neg", a, b) for a, b in zip(["t", *taken], taken, strict=False)]
    branch = graph(chain, [], taken[-1])
    nodes = [node("Add", "x x", "t"), node("Mul", "t x", "y")]
    nodes.append(node("If", "c", "z", then_branch=branch, else_branch=branch))
    result = lowered(model(nodes, [value("x"), value("c", BOOL, [])], "y z"))
    y, z = run_bare(result, x=X, c=np.array(True))
    assert_same(y, (X + X) * X)
    assert_same(z, -(X + X) if len(taken) % 2 else X + X)


def test_a_subgraph_input_may_shadow_an_input_of_the_model():
    inputs = [value("i", INT64, []), value("go", BOOL, []), value("x")]
    steps = [node("Identity", "go", "on"), node("Add", "x w", "sum")]
    body = graph(steps, inputs, [value("on", BOOL, []), value("sum")])
    constants = [tensor("two", np.int64(2)), tensor("yes", np.True_)]
    source = model([node("Loop", "two yes x", "y", body=body)], "x w", "y", constants)
    assert_same(run_bare(lower_bf16(source), x=X, w=W)[0], X + W + W)


def test_a_model_without_bfloat16_comes_back_unchanged():
    cast = by_reference(node("Cast", "a", "b"), "to", "type")
    functions = [function("Convert", "a", "b", [cast], ["type", "size"])]
    nodes = [call("Convert", "x", "y", type=FLOAT, size=16)]  # 16 is also bfloat16's id.
    source = model(nodes, [value("x", FLOAT)], [value("y", FLOAT)], functions=functions)
    result = lower_bf16(source)
    assert result is not source
    assert result.SerializeToString() == source.SerializeToString()


def test_lowering_twice_changes_no_result():
    once = lowered(model([node("Add", "x w", "t"), node("Mul", "t x", "y")], "x w", "y"))
    assert_same(run_bare(lowered(once), x=X, w=W)[0], (X + W) * X)


def test_nodes_out_of_order_are_sorted():
    source = model([node("Mul", "t x", "y"), node("Add", "x w", "t")], "x w", "y")
    assert_same(run_bare(lowered(source), x=X, w=W)[0], (X + W) * X)


@needs_opset(24)
def test_a_sequence_in_the_interface_is_built_from_real_bfloat16():
    nodes = [node("Add", "x x", "t"), node("SplitToSequence", "t", "s")]
    result = lowered(model(nodes, "x", [sequence("s")], opset=24))
    assert helper.get_attribute_value(result.graph.node[-2].attribute[0]) == BF16


def test_a_sequence_that_no_valid_model_could_open_is_refused():
    source = model([node("SequenceAt", "s i", "y")], [sequence("s"), value("i", INT64, [])], "y")
    with pytest.raises(UnsupportedError, match=r"SequenceAt node 'y' does not take seq"):
        lower_bf16(source)


def test_an_opset_without_a_bfloat16_cast_is_refused():
    with pytest.raises(UnsupportedError, match="at opset 12, but Cast takes bfloat16 only from"):
        lower_bf16(model([node("Add", "x x", "y")], "x", "y", opset=12))


def test_training_graphs_are_refused():
    source = model([node("Add", "x x", "y")], "x", "y")
    source.training_info.add()
    with pytest.raises(UnsupportedError, match="training_info"):
        lower_bf16(source)


def test_a_name_that_is_not_utf8_is_refused():
    content = model([node("Add", "x x", "name")], "x", "name").SerializeToString()
    with pytest.raises(MalformedError, match=r"(?i)utf-?8"):
        lower_bf16(load_model(content.replace(b"name", b"n\xe4me")))


def test_wrong_arguments():
    with pytest.raises(UnsupportedError, match="float32 or float16, not to 'float64'"):
        lower_bf16(model([], "x", "x"), to="float64")
    with pytest.raises(MalformedError, match="ModelProto or a path, not int"):
        lower_bf16(3)
