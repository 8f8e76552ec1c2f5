"""Session takes, computes in and returns bfloat16, as ml_dtypes does."""

import operator
import threading

import numpy as np
import pytest
from onnx import helper

from endian import MalformedError, UnsupportedError
from endian.models import Session
from tests.models.bf16.build import (
    BF16,
    BOOL,
    FLOAT,
    W,
    X,
    assert_same,
    bf16,
    model,
    node,
    runtime,
    sequence,
    tensor,
    value,
)

pytest.importorskip("onnxruntime")

ALL = np.arange(2**16, dtype=np.uint16).view(bf16)
OPERANDS = [0.0, -0.0, 1.0, -1.5, 0.00390625, 3.39e38, -1.2e-38, 9.2e-41, np.inf]
ADD = model([node("Add", "x w", "y")], "x w", "y")


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module")
def add():
    return Session(ADD)


def test_literal_bits(add):
    x, w = (np.array(bits, np.uint16).view(bf16) for bits in ([0x3FC0, 0x4380], [0xC000, 0x4040]))
    (y,) = add.run(None, {"x": x, "w": w})
    assert y.view(np.uint16).tolist() == [0xBF00, 0x4382]  # -0.5, and 259 rounded to 260.


@pytest.mark.parametrize(
    ("x", "w"),
    [
        pytest.param([0, 0, -0.0, -0.0], [0, -0.0, 0, -0.0], id="zeros"),
        pytest.param([-1.5, -258, 3], [-2.25, -1, -7.03125], id="negatives"),
        pytest.param([3.39e38, -3.39e38, 1e38], [3.39e38, -6.7e35, 1e38], id="large"),
        pytest.param([9.2e-41, 1.2e-38, 1e-30], [9.2e-41, -1.1e-38, 1e-33], id="small"),
        pytest.param([1.0078125, 1e30, np.inf], [-1, -1e30, -np.inf], id="cancellation"),
        pytest.param([1.0078125, -3e-39, 2e38], [1.0078125, -3e-39, 2e38], id="identical"),
    ],
)
def test_add(add, x, w):
    x, w = np.array(x, bf16), np.array(w, bf16)
    assert_same(add.run(None, {"x": x, "w": w})[0], x + w)


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div"])
def test_arithmetic_on_every_pattern(name):
    session = Session(model([node(name, "x w", "y")], "x w", "y"))
    compute = getattr(operator, "truediv" if name == "Div" else name.lower())
    for operand in OPERANDS if name == "Add" else OPERANDS[3:6]:
        w = np.full(ALL.shape, operand, bf16)
        assert_same(session.run(None, {"x": ALL, "w": w})[0], compute(ALL, w))


def test_adding_a_constant_zero_is_not_optimised_away():
    nodes = [node("Add", "x zero", "t"), node("Neg", "t", "y")]
    session = Session(model(nodes, "x", "y", [tensor("zero", np.array(0, bf16))]))
    assert_same(session.run(None, {"x": ALL})[0], -(ALL + np.zeros_like(ALL)))


@pytest.mark.parametrize("opset", [15, 16])
def test_where_on_every_pattern(opset):
    inputs = [value("c", BOOL), value("x"), value("w")]
    session = Session(model([node("Where", "c x w", "y")], inputs, "y", opset=opset))
    condition = np.arange(ALL.size) % 3 == 0
    for c, w in (condition, ALL[::-1]), (~condition, np.full(ALL.shape, -1.5, bf16)):
        (y,) = session.run(None, {"c": c, "x": ALL, "w": w})
        assert y.dtype == bf16
        # By value, since the runtime's Where loses the sign of a zero.
        np.testing.assert_array_equal(y.astype("f4"), np.where(c, ALL.astype("f4"), w.astype("f4")))


def test_moved_values_keep_every_bit():
    y, x = Session(model([node("Identity", "x", "y")], "x", "y x")).run(None, {"x": ALL})
    assert y.tobytes() == x.tobytes() == ALL.tobytes()


def test_the_interface_is_described_as_the_model_has_it():
    inputs = [value("x"), value("w", BF16, [4]), value("f", FLOAT, [2])]
    session = Session(model(ADD.graph.node, inputs, [value("y"), inputs[2]], [tensor("w", W)]))

    def described(arguments):
        return [(each.name, each.type) for each in arguments]

    assert described(session.get_inputs()) == [("x", "tensor(bfloat16)"), ("f", "tensor(float)")]
    assert described(session.get_outputs()) == [("y", "tensor(bfloat16)"), ("f", "tensor(float)")]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(bfloat16)")]
    assert session.get_inputs()[0].shape == ["n"]
    f, y = session.run(["f", "y"], {"x": X, "f": np.float32([1.5, -2])})
    assert f.dtype == np.float32
    assert_same(y, X + W)
    assert_same(session.run(["y"], {"x": X, "w": X, "f": f})[0], X + X)


def test_inputs_in_every_form(add):
    swapped = X.view(np.uint16).byteswap().view(X.dtype.newbyteorder())
    wrapped = runtime().OrtValue.ortvalue_from_numpy_with_onnx_type(X.view(np.uint16), BF16)
    before = swapped.tobytes()
    for x in swapped, np.repeat(X, 2)[::2], X.astype(float).tolist(), wrapped:
        assert_same(add.run(None, {"x": x, "w": W})[0], X + W)
    assert swapped.tobytes() == before


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalar_and_empty_values(shape):
    session = Session(model([node("Add", "x x", "y")], *([value(n, BF16, shape)] for n in "xy")))
    (y,) = session.run(None, {"x": np.full(shape, 1.5, bf16)})
    assert_same(y, np.full(shape, 3, bf16))


@pytest.mark.parametrize("wrong", [np.float32([1]), np.uint16([0x3F80]), "1", ["a"]], ids=repr)
def test_another_type_is_not_taken_for_bfloat16(add, wrong):
    with pytest.raises(MalformedError, match="the input 'x'"):
        add.run(None, {"x": wrong, "w": W})


def test_sequences_and_optionals_cross_the_interface():
    maybe = helper.make_optional_type_proto(helper.make_tensor_type_proto(BF16, None))
    nodes = [node("Mul", "x x", "t"), node("SequenceInsert", "s t", "more")]
    nodes.append(node("OptionalHasElement", "o", "has"))
    inputs = [value("x"), sequence("s"), helper.make_value_info("o", maybe)]
    session = Session(model(nodes, inputs, [sequence("more"), value("has", BOOL, [])]))
    assert session.get_outputs()[0].type == "seq(tensor(bfloat16))"
    for o in X, None:
        (first, second), has = session.run(None, {"x": X, "s": [W], "o": o})
        assert_same(first, W)
        assert_same(second, X * X)
        assert has == (o is not None)


def test_rounding_can_be_dropped():
    source = model([node("Add", "x w", "t"), node("Sub", "t x", "y")], "x w", "y")
    assert_same(Session(source).run(None, {"x": X, "w": W})[0], X + W - X)
    assert_same(Session(source, round_results=False).run(None, {"x": X, "w": W})[0], W)


def test_the_option_that_removes_rounding_is_refused():
    options = runtime().SessionOptions()
    options.add_session_config_entry("optimization.enable_cast_chain_elimination", "1")
    with pytest.raises(UnsupportedError, match="enable_cast_chain_elimination would remove"):
        Session(ADD, options)
    plain = model([node("Neg", "x", "y")], [value("x", FLOAT)], [value("y", FLOAT)])
    assert Session(plain, options).run(None, {"x": np.float32([2])})[0] == -2


@pytest.mark.parametrize(("op_type", "inner_type"), [("Transpose", BF16), ("Neg", FLOAT)])
def test_other_providers_use_their_own_kernels_first(op_type, inner_type, monkeypatch):
    """The CPU stands in for such a provider: it has a bfloat16 Transpose, and no Neg."""
    monkeypatch.setattr("endian.models.runtime.session._ON_THE_CPU", set())
    nodes = [node("Concat", "x w", "t", axis=0), node(op_type, "t", "y")]
    source = model(nodes, "x", [value("y", BF16, [8])], [tensor("w", W)])
    session = Session(source, providers=["CPUExecutionProvider"])
    loaded = type(source).FromString(session._session._model_bytes)
    assert loaded.graph.initializer[0].data_type == inner_type
    joined = np.concatenate([X, W])
    assert_same(session.run(None, {"x": X})[0], -joined if op_type == "Neg" else joined)


def test_run_async():
    options = runtime().SessionOptions()
    options.intra_op_num_threads = 2
    done, seen = threading.Event(), []

    def callback(results, data, error):
        seen.extend([results, data, error])
        done.set()

    session = Session(ADD, options)
    session.run_async(None, {"x": X, "w": W}, callback, "mine")
    assert done.wait(30)
    assert seen[1:] == ["mine", ""]
    assert_same(seen[0][0], X + W)


def test_raw_buffers_are_refused_where_they_would_hold_another_type(add):
    with pytest.raises(UnsupportedError, match="io_binding cannot carry bfloat16"):
        add.io_binding()
