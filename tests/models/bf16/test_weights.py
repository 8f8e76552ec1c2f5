"""Dense, sparse and external weights, to float32 and float16."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from endian import MalformedError, UnsupportedError
from endian.models import lower_bf16
from tests.models.bf16.build import (
    BF16,
    FLOAT,
    W,
    X,
    assert_same,
    bf16,
    external,
    lowered,
    model,
    node,
    run_bare,
    sparse,
    tensor,
    value,
)
from tests.support import save

PAIR = np.array([1.5, -2], bf16)


def adding(*weights, **more):
    return model([node("Add", "x w", "y")], "x", "y", weights, **more)


@pytest.mark.parametrize(("to", "data"), [("float32", "0000c03f000000c0"), ("float16", "003e00c0")])
@pytest.mark.parametrize(
    "field", [{"raw_data": b"\xc0\x3f\x00\xc0"}, {"int32_data": [0x3FC0, 0xC000]}]
)
def test_dense_weights(field, to, data):
    result = lowered(adding(TensorProto(name="w", data_type=BF16, dims=[2], **field)), to=to)
    assert result.graph.initializer[0].raw_data.hex() == data
    assert not result.graph.initializer[0].int32_data


def test_every_pattern_widens_exactly():
    patterns = np.arange(2**16, dtype=np.uint16)
    (weight,) = lower_bf16(adding(tensor("w", patterns.view(bf16)))).graph.initializer
    halves = np.frombuffer(weight.raw_data, "<u2")
    assert not halves[0::2].any()
    assert halves[1::2].tolist() == patterns.tolist()


@pytest.mark.parametrize("shape", [(), (0,), (1, 1)])
def test_scalar_and_empty_weights(shape):
    (weight,) = lower_bf16(adding(tensor("w", np.full(shape, 1.5, bf16)))).graph.initializer
    assert tuple(weight.dims) == shape
    assert weight.raw_data.hex() == ("" if 0 in shape else "0000c03f")


@pytest.mark.parametrize("as_constant", [False, True])
def test_sparse_weights_become_dense(as_constant):
    weight = sparse("w", PAIR, [1, 4], 5)
    source = adding(sparse_initializer=[] if as_constant else [weight])
    if as_constant:
        source.graph.node.insert(0, node("Constant", "", "w", sparse_value=weight))
    graph = lowered(source).graph
    result = (
        next(n for n in graph.node if n.op_type == "Constant").attribute[0].t
        if as_constant
        else graph.initializer[0]
    )
    assert result.raw_data == bytes.fromhex("00000000 0000c03f 00000000 00000000 000000c0")


def test_external_weights_come_into_the_result(tmp_path):
    source = adding(external(tmp_path, "w", PAIR), external(tmp_path, "f", np.float32([1.5])))
    for result in (
        lowered(source, base_dir=tmp_path),
        lower_bf16(save(tmp_path / "m.onnx", source)),
    ):
        assert [t.raw_data.hex() for t in result.graph.initializer] == [
            "0000c03f000000c0",
            "0000c03f",
        ]
    with pytest.raises(MalformedError, match=r"tensor 'w'.*pass base_dir"):
        lower_bf16(source)


def test_the_command_streams_external_weights(cli, tmp_path):
    (tmp_path / "in put é").mkdir()
    folder, out = tmp_path / "in put é", tmp_path / "out.onnx"
    large = np.tile(PAIR, 2**20 + 3)  # More than one piece.
    weights = [
        external(folder, "default", large[:1024]),
        external(folder, "w", large),
        external(folder, "small", PAIR),
        external(folder, "f", np.full(512, 1.5, np.float32)),
    ]
    source = model(
        [node("Add", "x w", "y")], [value("x"), value("default", shape=[1024])], "y", weights
    )
    assert cli("bf16", "lower", save(folder / "m.onnx", source), "-o", out).code == 0
    onnx.checker.check_model(str(out))
    assert out.stat().st_size < 2000
    assert {t.name: (t.data_type, t.raw_data) for t in onnx.load(str(out)).graph.initializer} == {
        "default": (BF16, bytes.fromhex("c03f00c0") * 512),
        "w": (FLOAT, bytes.fromhex("0000c03f000000c0") * (2**20 + 3)),
        "small": (FLOAT, bytes.fromhex("0000c03f000000c0")),
        "f": (FLOAT, bytes.fromhex("0000c03f") * 512),
    }


def test_weights_that_would_outgrow_protobuf_become_external(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("endian.models.bf16.lower.MOST_INLINE", 3000)
    w = np.tile(W, 256)
    path = save(tmp_path / "m.onnx", adding(tensor("w", w)))
    assert cli("bf16", "lower", path, "-o", tmp_path / "out.onnx").code == 0
    assert (tmp_path / "out.onnx.data").stat().st_size == 4096
    assert_same(run_bare(tmp_path / "out.onnx", x=np.tile(X, 256))[0], np.tile(X + W, 256))


def test_float16_is_close():
    (y,) = run_bare(lowered(adding(tensor("w", W)), to="float16"), x=X)
    np.testing.assert_allclose(y.astype(np.float32), (X + W).astype(np.float32), rtol=2**-7)


def test_float16_refuses_weights_out_of_range_by_name():
    weights = {"w": [65536, 1], "fits": [65280, np.inf, np.nan, 1e-30], "default": [-1e6]}
    source = adding(
        *(tensor(name, np.array(values, bf16)) for name, values in weights.items()),
        sparse_initializer=[sparse("thin", np.array([1e9], bf16), [0], 2)],
    )
    source.graph.input.append(value("default"))
    source.graph.node.append(node("Constant", "", "mask", value=tensor("", np.array(-3e38, bf16))))
    with pytest.raises(UnsupportedError, match="float16 ends at 65504") as caught:
        lower_bf16(source, to="float16")
    names = ["w", "fits", "default", "thin", "mask::value"]
    assert [name for name in names if repr(name) not in str(caught.value)] == ["fits"]


def test_a_short_weight_is_named():
    with pytest.raises(MalformedError, match=r"tensor 'w': BFLOAT16 \[1099511627776\] needs"):
        lower_bf16(adding(TensorProto(name="w", data_type=BF16, dims=[2**40], raw_data=b"ab")))
