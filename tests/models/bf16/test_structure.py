"""Lowering reaches bfloat16 in attributes, sequences, subgraphs, functions and foreign nodes."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from endian import LimitError, Limits, MalformedError, UnsupportedError
from endian.models import lower_bf16
from tests.models.bf16.build import (
    BF16,
    BOOL,
    FLOAT,
    INT64,
    W,
    X,
    assert_same,
    bf16,
    by_reference,
    call,
    doubling_functions,
    function,
    graph,
    lowered,
    model,
    needs_opset,
    node,
    run_bare,
    runtime,
    sequence,
    tensor,
    value,
)

YES = np.array(True)


def test_constant_and_constant_of_shape():
    nodes = [
        node("Constant", "", "w", value=tensor("", W)),
        node("Shape", "x", "shape"),
        node("ConstantOfShape", "shape", "filled", value=tensor("", W[:1])),
        node("Add", "x filled", "t"),
        node("Mul", "t w", "y"),
    ]
    assert_same(run_bare(lowered(model(nodes, "x", "y")), x=X)[0], (X + W[:1]) * W)


def test_a_dtype_attribute():
    nodes = [
        node("RandomUniform", "", "r", dtype=BF16, shape=[64]),
        node("Cast", "r", "y", to=FLOAT),
    ]
    (y,) = run_bare(lowered(model(nodes, [], [value("y", FLOAT)])))
    assert len(set(y.tolist())) > 20
    assert not (y.view(np.uint32) & 0xFFFF).any()


@pytest.mark.parametrize("to", ["float32", "float16"])
def test_a_stash_type(to):
    nodes = [node("LayerNormalization", "x x", "y mean", stash_type=BF16)]
    source = model(
        nodes, [value("x", BF16, [4])], [value("y", BF16, [4]), value("mean", BF16, [1])]
    )
    assert run_bare(lowered(source, to=to), x=X)[1].tolist() == [64.0]


def test_sequences():
    item = graph([node("Mul", "item w", "product")], "item", "product")
    nodes = [
        node("SequenceEmpty", "", "none", dtype=BF16),
        node("SequenceInsert", "none x", "one"),
        node("SequenceInsert", "one w", "both"),
        node("SequenceMap", "both", "products", body=item),
        node("ConcatFromSequence", "products", "joined", axis=0),
        node("Mul", "joined joined", "y"),
    ]
    source = model(nodes, "x w", [value("y", BF16, ["m"])], value_info=[sequence("both")])
    joined = np.concatenate([X * W, W * W])
    assert_same(run_bare(lowered(source), x=X, w=W)[0], joined * joined)


def test_optionals():
    nodes = [
        node("Optional", "", "empty", type=helper.make_tensor_type_proto(BF16, None)),
        node("OptionalHasElement", "empty", "has"),
        node("Optional", "x", "full"),
        node("OptionalGetElement", "full", "t"),
        node("Mul", "t t", "y"),
    ]
    y, has = run_bare(lowered(model(nodes, "x", [value("y"), value("has", BOOL, [])])), x=X)
    assert_same(y, X * X)
    assert not has


def test_nested_ifs_with_their_own_weights():
    add = graph([node("Add", "x w", "t"), node("Sub", "t x", "a")], [], "a", [tensor("w", W)])
    same = graph([node("Identity", "x", "b")], [], "b")
    outer = graph([node("If", "c", "i", then_branch=add, else_branch=same)], [], "i")
    nodes = [node("If", "c", "y", then_branch=outer, else_branch=same)]
    result = lowered(model(nodes, [value("x"), value("c", BOOL, [])], "y"))
    assert_same(run_bare(result, x=X, c=YES)[0], X + W - X)
    assert_same(run_bare(result, x=X, c=np.array(False))[0], X)


def test_a_loop_rounds_on_every_turn():
    inputs = [value("i", INT64, []), value("go", BOOL, []), value("state")]
    steps = [node("Identity", "go", "on"), node("Add", "state w", "sum"), node("Neg", "sum", "out")]
    body = graph(steps, inputs, [value("on", BOOL, []), value("sum"), value("out")])
    constants = [tensor("three", np.int64(3)), tensor("yes", YES)]
    outputs = [value("y"), value("trail", BF16, [3, "n"])]
    source = model([node("Loop", "three yes x", "y trail", body=body)], "x w", outputs, constants)
    y, trail = run_bare(lowered(source), x=X, w=W)
    assert_same(y, X + W + W + W)
    assert_same(trail, -np.stack([X + W, X + W + W, y]))


def test_scan():
    steps = [node("Add", "state row", "sum"), node("Mul", "sum row", "out")]
    scan = node("Scan", "x rows", "y outs", body=graph(steps, "state row", "sum out"))
    scan.attribute.append(helper.make_attribute("num_scan_inputs", 1))
    inputs, outputs = (
        [value(a), value(b, BF16, [2, "n"])] for a, b in [("x", "rows"), ("y", "outs")]
    )
    y, outs = run_bare(lowered(model([scan], inputs, outputs)), x=X, rows=np.stack([W, X]))
    assert_same(y, X + W + X)
    assert_same(outs, np.stack([(X + W) * W, y * X]))


def test_a_function_rounds_only_where_it_is_given_bfloat16():
    inner = function("Inner", "a b", "c", [node("Add", "a b", "t"), node("Sub", "t a", "c")])
    outer = function("Outer", "a b", "c", [call("Inner", "a b", "c")])
    nodes = [call("Outer", "x w", "y"), call("Outer", "w x", "z"), call("Inner", "f g", "h")]
    inputs = [value("x"), value("w"), value("f", FLOAT), value("g", FLOAT)]
    outputs = [value("y"), value("z"), value("h", FLOAT)]
    result = lowered(model(nodes, inputs, outputs, functions=[inner, outer]))
    assert [each.name for each in result.functions] == ["Inner", "Inner_lowered", "Outer_lowered"]
    y, z, h = run_bare(result, x=X, w=W, f=X.astype(np.float32), g=W.astype(np.float32))
    assert_same(y, X + W - X)
    assert_same(z, W + X - W)
    assert_same(h, W.astype(np.float32))


def test_function_attributes_by_reference():
    steps = [
        by_reference(node("Cast", "a", "cast"), "to", "type"),
        by_reference(node("Constant", "", "k"), "value", "addend", AttributeProto.TENSOR),
        node("Add", "cast k", "sum"),
        node("Cast", "sum", "b", to=FLOAT),
    ]
    inner = function("Inner", "a", "b", steps, ["type", "addend"])
    passing = by_reference(call("Inner", "a", "b"), "type", "t")
    passing = by_reference(passing, "addend", "k", AttributeProto.TENSOR)
    functions = [inner, function("Outer", "a", "b", [passing], ["t", "k"])]
    nodes = [
        call("Outer", "x", "y", t=BF16, k=tensor("", W)),
        call("Outer", "x", "z", t=FLOAT, k=tensor("", W.astype(np.float32))),
    ]
    outputs = [value("y", FLOAT), value("z", FLOAT)]
    x = np.array([257, 259, 1.001, 3], np.float32)
    y, z = run_bare(lowered(model(nodes, [value("x", FLOAT)], outputs, functions=functions)), x=x)
    assert_same(y, (x.astype(bf16) + W).astype(np.float32))
    assert_same(z, x + W.astype(np.float32))


@needs_opset(19)
def test_a_function_attribute_that_defaults_to_bfloat16():
    steps = [by_reference(node("Cast", "a", "t"), "to", "type"), node("Mul", "t t", "u")]
    square = function("Square", "a", "b", [*steps, node("Cast", "u", "b", to=FLOAT)], opset=19)
    square.attribute_proto.append(helper.make_attribute("type", BF16))
    x, y = value("x", FLOAT), value("y", FLOAT)
    source = model([call("Square", "x", "y")], [x], [y], functions=[square], opset=19)
    assert run_bare(lowered(source), x=np.array([17.01], np.float32))[0].tolist() == [288]


def test_functions_that_fan_out_are_limited():
    assert len(lower_bf16(doubling_functions(12)).functions) == 12
    with pytest.raises(LimitError, match=r"functions expand the model.*max_expansion"):
        lower_bf16(doubling_functions(29))
    assert (
        len(lower_bf16(doubling_functions(29), limits=Limits(max_expansion=10**6)).functions) == 29
    )


def test_deep_and_recursive_functions_are_refused():
    with pytest.raises(LimitError, match="nesting of functions"):
        lower_bf16(doubling_functions(40))
    functions = [function(a, "a", "b", [call(b, "a", "b")]) for a, b in ("FG", "GF")]
    with pytest.raises(MalformedError, match="'F' calls itself: F > G > F"):
        lower_bf16(model([call("F", "x", "y")], "x", "y", functions=functions))


def test_an_attribute_that_is_copied_many_times_is_limited():
    steps = [
        by_reference(node("Constant", "", f"k{index}"), "value", "k", AttributeProto.TENSOR)
        for index in range(50)
    ]
    functions = [function("F", "", "k0", steps, ["k"])]
    source = model(
        [call("F", "", "y", k=tensor("", np.ones(2**18, bf16)))], [], "y", functions=functions
    )
    with pytest.raises(LimitError, match="functions expand the model"):
        lower_bf16(source, limits=Limits(max_expansion=1))


def test_an_unknown_operator_still_gets_bfloat16():
    nodes = [node("Add", "x x", "t"), node("Foo", "t", "u", domain="mine"), node("Neg", "u", "y")]
    with pytest.raises(UnsupportedError, match=r"Foo node 'u' has no schema.*value_info"):
        lower_bf16(model(nodes, "x", "y"))
    result = lowered(model(nodes, "x", "y", value_info=[value("u")]))
    at = [each.op_type for each in result.graph.node].index("Foo")
    before, foo, after = result.graph.node[at - 1 : at + 2]
    assert (before.output, before.attribute[0].i) == (foo.input, BF16)
    assert (after.input, after.attribute[0].i) == (foo.output, TensorProto.FLOAT)


def test_an_operator_of_onnxruntime_is_lowered():
    runtime()
    nodes = [
        node("FusedMatMul", "x w", "t", domain="com.microsoft"),
        node("Cast", "t", "y", to=FLOAT),
    ]
    inputs = [value("x", BF16, [1, 1]), value("w", BF16, [1, 4])]
    result = lowered(model(nodes, inputs, [value("y", FLOAT, [1, 4])]))
    (y,) = run_bare(result, x=X[:1].reshape(1, 1), w=W.reshape(1, 4))
    assert_same(y[0], (X[:1] * W).astype(np.float32))


@pytest.mark.parametrize("operator", ["Cast", "ConstantOfShape", "Where"])
def test_a_node_that_lacks_its_inputs_is_left_for_the_runtime_to_refuse(operator):
    result = lower_bf16(model([node("Neg", "x", "y"), node(operator, "", "z")], "x", "y z"))
    assert operator in [each.op_type for each in result.graph.node if not each.input]
