"""Verdicts that rest on what the graph, or the sparse format, requires of a value."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from endian import MalformedError
from endian.models import check
from endian.serialization import ort
from tests.models.damage.build import finding, model, raw, sparse, swapped, weights

X = helper.make_tensor_value_info("x", TensorProto.FLOAT, [4, 9])


def using(operator, tensor, position=1, **attributes):
    inputs = ["x"] * position + [tensor.name]
    return model([tensor], [helper.make_node(operator, inputs, ["y"], **attributes)], [X])


@pytest.mark.parametrize(
    ("operator", "position", "values", "need"),
    [
        ("Reshape", 1, np.array([-1, 128]), "a shape"),
        ("ConstantOfShape", 0, np.array([3]), "a shape"),
        ("Unsqueeze", 1, np.array([1]), "axes"),
        ("ReduceSum", 1, np.array([-2]), "axes"),
        ("Split", 1, np.array([2, 2]), "sizes"),
        ("Pad", 1, np.array([0, 1, 0, 1]), "pads"),
        ("Gather", 1, np.array([3], np.int32), "indices below 4"),
        ("Slice", 1, np.array([1]), "bounds"),
        ("DequantizeLinear", 1, np.array([0.0123457], np.float32), "positive scales"),
    ],
)
def test_a_use_decides_what_values_alone_cannot(operator, position, values, need):
    healthy, damaged = raw("c", values), raw("c", values, values.itemsize)
    assert finding(damaged).verdict != "damaged"
    assert finding(using(operator, healthy, position)).verdict == "ok"
    found = finding(using(operator, damaged, position))
    assert found.verdict == "damaged"
    assert f"{operator} needs {need}" in found.evidence


def test_indices_reversed_before_widening_are_out_of_range():
    indices = raw("c", swapped(np.array([1, 8], np.int16)).astype(np.int64))
    assert finding(using("Gather", indices, axis=-1)).as_json()["damage"] == "widened:int16"
    assert finding(using("Gather", indices, axis=0)).verdict == "unknown"


@pytest.mark.parametrize(
    ("operator", "values"),
    [
        ("Slice", np.array([2**63 - 1])),
        ("Slice", np.array([-(2**63)])),
        ("Slice", np.array([-(2**63) + 1])),
        ("Slice", np.array([2**62])),
        ("Slice", np.array([10**18])),
        ("Slice", np.array([2**31 - 1], np.int32)),
        ("Reshape", np.array([256, 65536])),
        ("Reshape", np.array([-2, 5])),
        ("Reshape", np.array([np.nan, 1], np.float32)),
        ("DequantizeLinear", -weights(32) * 0.01),
        ("DequantizeLinear", np.zeros(4, np.float16)),
        ("DequantizeLinear", np.array([1e-30], np.float32)),
    ],
)
def test_odd_or_invalid_values_are_not_damage(operator, values):
    assert finding(using(operator, raw("c", values))).verdict != "damaged"


def test_another_domain_requires_nothing():
    proto = using("Unsqueeze", raw("c", np.array([1]), 8), domain="com.example")
    assert finding(proto).verdict == "unknown"


def test_uses_are_followed_through_constants_subgraphs_and_formats():
    def axes(name):
        return raw(name, np.array([1]), 8)

    def branch(name, nodes, initializers=()):
        out = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        return helper.make_graph(nodes, name, [], [out], initializers)

    def unsqueeze(name, output):
        return helper.make_node("Unsqueeze", ["x", name], [output])

    choice = helper.make_node(
        "If",
        ["flag"],
        ["y"],
        then_branch=branch("a", [unsqueeze("outer", "a"), unsqueeze("node", "c")]),
        else_branch=branch("b", [unsqueeze("hidden", "b")], [axes("hidden")]),
    )
    constant = helper.make_node("Constant", [], ["node"], value=axes(""))
    flag = helper.make_tensor_value_info("flag", TensorProto.BOOL, [])
    proto = model([axes("outer"), axes("hidden")], [constant, choice], [X, flag])
    damaged = check(proto.SerializeToString()).damaged
    assert {each.name for each in damaged} == {
        "outer",
        "node::value",
        "y::else_branch::hidden",
    }
    flat = ort.from_onnx(using("Gather", raw("c", np.array([8], np.int32), 4), axis=1))
    assert "indices below 9" in check(flat).damaged[0].evidence


def test_uses_in_a_function():
    nodes = [
        helper.make_node("Constant", [], ["c"], value=raw("", np.array([1]), 8)),
        helper.make_node("Unsqueeze", ["x", "c"], ["y"]),
    ]
    proto = model()
    proto.functions.add(name="f", domain="local", input=["x"], output=["y"], node=nodes)
    assert finding(proto, "f::c::value").verdict == "damaged"


@pytest.mark.parametrize(
    ("indices", "shape"),
    [
        (np.array([1, 4], np.int16), [5]),
        (np.array([1, 4], np.int32), [5]),
        (np.array([1, 4], np.int64), [5]),
        (np.array([[0, 1], [2, 0]]), [3, 3]),
        (np.arange(900).reshape(300, 3), [900, 900, 900]),
        (np.arange(0, 65000, 1301, dtype=np.uint16), [65536]),  # Only their order tells.
    ],
)
def test_sparse_indices(indices, shape):
    def judged(width):
        tensor = sparse(raw("s", weights(len(indices))), raw("", indices, width), shape)
        return finding(model(sparse=[tensor])).as_json()

    assert judged(None)["verdict"] == "ok"
    assert judged(indices.itemsize)["indices_damage"] == f"reversed:{indices.itemsize}"
    assert "damage" not in judged(indices.itemsize)


@pytest.mark.parametrize("indices", [np.array([1, 7]), np.array([1]), np.array([1.0, 2.0])])
def test_sparse_indices_that_no_damage_explains_are_bad_input(indices):
    proto = model(sparse=[sparse(raw("s", weights(2)), raw("", indices), [5])])
    with pytest.raises(MalformedError, match="tensor 's'"):
        finding(proto)
