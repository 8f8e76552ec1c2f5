"""The NNPA targets. Expectations come from onnx-mlir's table of supported operators."""

import numpy as np
import pytest
from onnx import TensorProto

from endian.models import audit_bf16
from tests.models.bf16.build import (
    BF16,
    BOOL,
    FLOAT,
    INT64,
    bf16,
    call,
    external,
    function,
    graph,
    lowered,
    model,
    node,
    sparse,
    tensor,
    value,
)

IMAGE, KERNEL = [1, 2, 8, 8], [2, 2, 3, 3]


def causes(source, level="z16"):
    nodes = audit_bf16(source, target=f"nnpa-{level}").nodes
    return {each.name: sorted({p.cause for p in each.problems}) for each in nodes}


def single(op_type, shapes, element=FLOAT, **attributes):
    inputs = [value(f"x{index}", element, shape) for index, shape in enumerate(shapes)]
    step = node(op_type, " ".join(each.name for each in inputs), "y", **attributes)
    return model([step], inputs, [value("y", element, None)])


@pytest.mark.parametrize(
    ("op_type", "shapes", "options", "z16", "z17"),
    [
        ("Add", [["n", 3], ["n", 3]], {}, [], []),
        ("Add", [[2, 3], [3]], {}, ["shape"], ["shape"]),
        ("Add", [["n", 3], [1, 3]], {}, ["shape"], ["shape"]),
        ("Add", [["n"], ["m"]], {}, ["unknown"], ["unknown"]),
        ("Add", [[2], [2]], {"element": TensorProto.FLOAT16}, [], []),
        ("Add", [[2], [2]], {"element": BF16}, ["type"], ["type"]),
        ("Add", [[2], [2]], {"element": INT64}, ["type"], ["type"]),
        ("Sum", [[2]], {}, ["operator"], ["operator"]),
        ("Sin", [[2]], {}, ["operator"], ["operator"]),
        ("Sqrt", [[2]], {}, ["operator"], []),
        ("Log", [IMAGE], {}, [], ["operator"]),
        ("Exp", [[2, 3]], {}, ["rank"], ["rank"]),
        ("Relu", [[]], {}, ["rank"], ["rank"]),
        ("Relu", [[1] * 5], {}, ["rank"], ["rank"]),
        ("Relu", [None], {}, ["unknown"], ["unknown"]),
        ("Relu", [[2, 40000]], {}, ["shape"], []),
        ("MatMul", [[4], [4, 2]], {}, ["rank"], ["rank"]),
        ("MatMulInteger", [[2, 2], [2, 2]], {"element": TensorProto.INT8}, ["operator"], []),
        ("Conv", [IMAGE, KERNEL], {}, [], []),
        ("Conv", [IMAGE, KERNEL], {"dilations": [2, 2]}, ["operator"], ["operator"]),
        ("Gemm", [[2, 2], [2, 2]], {"alpha": 0.5}, ["operator"], ["operator"]),
        ("Softmax", [[2, 3]], {}, [], []),
        ("Softmax", [[2, 3]], {"axis": 0}, ["operator"], ["operator"]),
        ("ReduceMean", [IMAGE], {"axes": [-1, 2]}, [], []),
        ("ReduceMax", [IMAGE], {"axes": [3]}, ["operator"], []),
        ("ReduceMax", [IMAGE], {}, ["operator"], ["operator"]),
        ("GRU", [[1, 1, 1], [1, 3, 1], [1, 3, 1]], {"hidden_size": 1}, ["operator"], ["operator"]),
    ],
)
def test_single_nodes(op_type, shapes, options, z16, z17):
    assert causes(single(op_type, shapes, **options), "z16") == {"y": z16}
    assert causes(single(op_type, shapes, **options), "z17") == {"y": z17}


@pytest.mark.parametrize(
    ("exponent", "expected"), [(2, []), (0.5, ["operator"]), (65, ["operator"])]
)
def test_pow_needs_a_small_whole_exponent(exponent, expected):
    nodes = [
        node("Constant", "", "e", value=tensor("", np.float32(exponent))),
        node("Pow", "x e", "y"),
    ]
    assert causes(model(nodes, [value("x", FLOAT)], [value("y", FLOAT)])) == {"y": expected}


def test_ranks_are_followed_into_functions_and_subgraphs():
    branch = graph([node("Exp", "flat", "e")], [], [value("e", FLOAT, None)])
    nodes = [
        node("Flatten", "x", "flat"),
        call("F", "x", "a"),
        call("F", "flat", "b"),
        node("If", "c", "y", then_branch=branch, else_branch=branch),
    ]
    functions = [function("F", "p", "q", [node("Relu", "p", "t"), node("Exp", "t", "q")])]
    inputs = [value("x", FLOAT, IMAGE), value("c", BOOL, [])]
    source = model(nodes, inputs, [value("y", FLOAT, None)], functions=functions)
    found = {each.name: each.problems for each in audit_bf16(source, target="nnpa-z16").nodes}
    assert found["a"] == ()
    assert [(p.path, p.reason) for p in found["b"]] == [(("F", "Exp"), "Exp needs rank 4, not 2")]
    assert [p.cause for p in found["y::then_branch::e"]] == ["rank"]


def test_the_suggested_lowering_moves_bfloat16_to_the_accelerator():
    source = model([node("Add", "x x", "t"), node("Relu", "t", "y")], "x", "y")
    nodes = audit_bf16(lowered(source, round_results=False), target="nnpa-z16").nodes
    assert [each.op_type for each in nodes if each.allowed] == ["Add", "Relu"]


def test_the_ends_of_the_range_round_ties_away_from_zero():
    """The ties lie between zero and the pattern 0x0001, and between 0x7FFE and infinity."""
    ties = np.uint32([0x30002000, 0x4FFFA000])
    below, at = ((ties - step).view(np.float32) for step in (1, 0))
    weights = [tensor("below", below), tensor("at", at)]
    result = audit_bf16(model([], [], [], weights), target="nnpa-z16")
    found = [(w.name, w.overflow, w.flushed) for w in result.weights]
    assert found == [("below", 0, 1), ("at", 1, 0)]


def test_weights_out_of_range(tmp_path):
    weights = [
        tensor("fine", np.float32([0, -0.0, 5e-10, 8.5e9, np.nan])),
        tensor("large", np.float32([1e10, -np.inf, 1])),
        external(tmp_path, "tiny", np.array([1e-12, -1e-30, 0, 1e20], bf16)),
    ]
    nodes = [node("Constant", "", "eps", value=tensor("", np.float32(1e-12)))]
    thin = sparse("thin", np.float32([3e38]), [4], 9)
    result = audit_bf16(
        model(nodes, [], [], weights, sparse_initializer=[thin]),
        target="nnpa-z17",
        base_dir=tmp_path,
    )
    assert [(w.name, w.shape, w.overflow, w.flushed) for w in result.weights] == [
        ("large", (3,), 2, 0),
        ("tiny", (4,), 1, 2),
        ("thin", (9,), 1, 0),
        ("eps::value", (), 0, 1),
    ]
    assert not result.is_clean
