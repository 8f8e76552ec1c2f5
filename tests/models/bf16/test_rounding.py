"""Lowered models round where bfloat16 would, once, and onnxruntime's optimisers leave that be."""

from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto

from tests.models.bf16.build import (
    BF16,
    FLOAT,
    W,
    X,
    assert_same,
    bf16,
    lowered,
    model,
    needs_opset,
    node,
    run_bare,
    tensor,
    value,
)

CHAIN = model([node("Add", "x w", "t"), node("Sub", "t x", "y")], "x w", "y")
ROWS = np.random.default_rng(1).uniform(1, 9, (64, 4)).astype(bf16)


def nearest_bf16(number):
    """By exact arithmetic, since ml_dtypes 0.5 itself rounds twice."""
    exact = abs(Fraction(number))
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= exact < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, -126) - 7)
    rounded = round(exact / step) * step  # Ties go to the even neighbour.
    return np.copysign(np.inf if rounded >= 2**128 else float(rounded), float(number))


def cast_and_back(element, **options):
    # With nodes on both sides, since optimisers spare a Cast at the edge of the graph.
    nodes = [node("Cast", "x", "narrow", to=BF16), node("Cast", "narrow", "wide", to=FLOAT)]
    nodes.append(node("Neg", "wide", "y"))
    return lowered(model(nodes, [value("x", element)], [value("y", FLOAT)]), **options)


def test_each_result_is_rounded():
    assert_same(run_bare(lowered(CHAIN), x=X, w=W)[0], X + W - X)


def test_rounding_can_be_dropped():
    (y,) = run_bare(lowered(CHAIN, round_results=False), x=X, w=W)
    assert_same(y, W)
    assert not np.array_equal(W, X + W - X)


def test_moving_data_adds_no_casts():
    nodes = [node("Transpose", "x", "t"), node("Neg", "t", "u"), node("Relu", "u", "y")]
    operators = [each.op_type for each in lowered(model(nodes, "x", "y")).graph.node]
    assert operators == ["Cast", "Transpose", "Neg", "Relu", "Cast"]


def test_a_scatter_that_adds_is_rounded():
    nodes = [node("ScatterElements", "x i w", "t", reduction="add"), node("Sub", "t x", "y")]
    source = model(nodes, "x w", "y", [tensor("i", np.arange(4, dtype=np.int64))])
    assert_same(run_bare(lowered(source), x=X, w=W)[0], X + W - X)


@pytest.mark.parametrize("options", [{}, {"round_results": False}, {"to": "float16"}], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int16", "int64"])
def test_an_explicit_cast_always_rounds(dtype, options):
    element = {"float32": FLOAT, "float64": TensorProto.DOUBLE}.get(dtype)
    source = cast_and_back(element or getattr(TensorProto, dtype.upper()), **options)
    assert run_bare(source, x=np.array([257, 259, -1027], dtype))[0].tolist() == [-256, -260, 1024]


def test_cast_like_rounds_too():
    nodes = [node("CastLike", "f x", "narrow"), node("Cast", "narrow", "y", to=FLOAT)]
    source = model(nodes, [value("f", FLOAT), value("x")], [value("y", FLOAT)])
    (y,) = run_bare(lowered(source, round_results=False), f=np.array([257], np.float32), x=X)
    assert y.tolist() == [256]


def test_a_double_is_rounded_once():
    patterns = np.array([0, 1, 2, 0x7F, 0x80, 0x3F80, 0x3F81, 0x3FFF, 0x7F7E, 0x7F7F], np.uint32)
    ties = (patterns << 16 | 0x8000).view(np.float32).astype(np.float64)
    x = np.concatenate([ties * (1 + e) for e in (0, 2**-52, -(2**-52), 2**-24, -(2**-24), 2**-20)])
    x = np.concatenate([x, [0.0, 1e-300, 1.5, 1e39, 1e300]])
    x = np.concatenate([x, -x])
    expected = np.array([nearest_bf16(each) for each in x.tolist()], np.float32)
    with np.errstate(over="ignore"):
        assert not np.array_equal(x.astype(np.float32).astype(bf16).astype(np.float32), expected)
    special = np.array([np.inf, -np.inf, np.nan])
    (y,) = run_bare(cast_and_back(TensorProto.DOUBLE), x=np.concatenate([x, special]))
    assert_same(y, -np.concatenate([expected, special.astype(np.float32)]))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_long_integer_is_rounded_once(dtype):
    info = np.iinfo(dtype)
    ties = [(256 + odd) << shift for shift in range(56) for odd in (1, 3, 255)]
    x = [sign * (tie + off) for tie in ties for off in (-1025, -1, 0, 1, 1025) for sign in (1, -1)]
    x = [each for each in (*x, 0, info.min, info.max) if info.min <= each <= info.max]
    (y,) = run_bare(cast_and_back(getattr(TensorProto, dtype.upper())), x=np.array(x, dtype))
    assert_same(y, -np.array([nearest_bf16(each) for each in x], np.float32))


def test_casts_survive_beside_float16_nodes():
    """The runtime then inserts Casts of its own, and removes pairs that it thinks idle."""
    nodes = [node("Cast", "x", "half", to=TensorProto.FLOAT16), node("Sin", "half", "z")]
    source = model(
        [*CHAIN.graph.node, *nodes], "x w", [value("y"), value("z", TensorProto.FLOAT16)]
    )
    assert_same(run_bare(lowered(source), x=X, w=W)[0], X + W - X)


def layer_norm(x, y, dtype):
    """Spelt out, in the form that onnxruntime fuses into one node."""
    nodes = [
        node("ReduceMean", x, "mean", axes=[-1]),
        node("Sub", f"{x} mean", "centred"),
        node("Pow", "centred two", "square"),
        node("ReduceMean", "square", "variance", axes=[-1]),
        node("Add", "variance epsilon", "safe"),
        node("Sqrt", "safe", "deviation"),
        node("Div", "centred deviation", "normal"),
        node("Mul", "normal w", "scaled"),
        node("Add", "scaled w", y),
    ]
    constants = {"two": 2, "epsilon": 1e-5, "w": W}
    return nodes, [tensor(name, np.array(each, dtype)) for name, each in constants.items()]


def normalised(x):
    def mean(array):
        return array.astype(np.float32).mean(-1, keepdims=True).astype(x.dtype)

    centred, w = x - mean(x), W.astype(x.dtype)
    return centred / np.sqrt(mean(centred * centred) + np.array(1e-5, x.dtype)) * w + w


def test_fusion_does_not_skip_the_roundings_of_a_layer_norm():
    nodes, constants = layer_norm("x", "y", bf16)
    source = model(nodes, [value("x", BF16, [64, 4])], [value("y", BF16, [64, 4])], constants)
    assert_same(run_bare(lowered(source), x=ROWS)[0], normalised(ROWS))


@pytest.mark.parametrize("options", [{}, {"round_results": False}, {"to": "float16"}], ids=str)
@pytest.mark.parametrize("in_float32", [False, True])
def test_fusion_does_not_swallow_the_cast_before_a_layer_norm(in_float32, options):
    nodes, constants = (
        layer_norm("up", "down", np.float32) if in_float32 else layer_norm("x", "y", bf16)
    )
    if in_float32:
        nodes = [node("Cast", "x", "up", to=FLOAT), *nodes, node("Cast", "down", "y", to=BF16)]
    source = model(nodes, [value("x", BF16, [64, 4])], [value("y", BF16, [64, 4])], constants)
    (y,) = run_bare(lowered(source, **options), x=ROWS)
    error = (y.astype(np.float32) - normalised(ROWS.astype(np.float32))) / W.astype(np.float32)
    assert np.abs(error).max() < 0.05


@needs_opset(26)
def test_bit_cast_sees_real_bfloat16():
    nodes = [node("Add", "x x", "t"), node("BitCast", "t", "y", to=TensorProto.UINT16)]
    source = model(nodes, "x", [value("y", TensorProto.UINT16)], opset=26)
    (y,) = run_bare(lowered(source), x=np.array([0.75, -1], bf16))
    assert y.tolist() == [0x3FC0, 0xC000]
