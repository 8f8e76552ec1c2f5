import json

import numpy as np
import pytest

from endian.serialization import open_model
from tests.serialization.gguf.build import (
    METADATA,
    blocks,
    every_type,
    gguf_bytes,
    plain_value,
    weights,
    write_split,
)
from tests.support import CASES

SHARDS = [{"a": weights(1)}, {"b": blocks("Q5_0", 8)}]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_every_type_and_all_metadata_convert_there_and_back(cli, tmp_path, version):
    forms = {
        order: gguf_bytes(every_type(), METADATA, order, version=version) + b"kept"
        for order in ("little", "big")
    }
    (tmp_path / "0").write_bytes(forms["little"])
    for step, order in enumerate(["big", "big", "little"]):
        if order == "big":
            assert cli("convert", step, step + 1, "--byteorder", order).code == 1
            assert not (tmp_path / str(step + 1)).exists()
        result = cli("convert", step, step + 1, "--byteorder", order, "--force")
        assert result.code == 0 and (tmp_path / str(step + 1)).read_bytes() == forms[order]
        assert ("big-endian already" in result.out) == (step == 1)
        assert ("wrong values" in result.out and "and 4 more" in result.out) == (order == "big")
    assert cli("diff", "0", "1").code == 0


@pytest.mark.parametrize("order", ["little", "big"])
def test_a_mixed_file_is_not_passed_off_as_converted(cli, cases, order):
    result = cli("convert", "tiny.mixed.gguf", "out", "--byteorder", order)
    assert result.code == 1 and "'embd.weight'" in result.out and not (cases / "out").exists()
    assert cli("convert", "tiny.gguf", "out", "--byteorder", order).code == 0


def test_a_tensor_of_many_pieces(cli, tmp_path):
    """No piece's size is a multiple of this block's 22 bytes by chance."""
    kind, (rows, values), data = blocks("Q5_0", 999)
    small = gguf_bytes({"w": (kind, (rows, values), data)}, order="big")[96 : 96 + len(data)]
    (tmp_path / "m").write_bytes(gguf_bytes({"w": (kind, (rows * 120, values), data * 120)}))
    assert cli("convert", "m", "out", "--byteorder", "big").code == 0
    assert (tmp_path / "out").read_bytes()[96:].startswith(small * 120)


@pytest.mark.parametrize("out", ["z.gguf", "z-00001-of-00002.gguf"])
def test_shards_are_converted_together(cli, tmp_path, out):
    (tmp_path / "expected").mkdir()
    expected = write_split(tmp_path / "expected", SHARDS, ["big", "big"])
    first = write_split(tmp_path, SHARDS, ["big", "little"])[0]  # As if by a tool that took one.
    warnings = json.loads(cli("check", first, "--json").out)["warnings"]
    assert [(each["fault"], each["tensors"]) for each in warnings] == [("mixed-shards", ["b"])]
    assert cli("convert", first, out, "--byteorder", "big").code == 0
    written = [tmp_path / f"z-0000{number}-of-00002.gguf" for number in (1, 2)]
    assert [path.read_bytes() for path in written] == [path.read_bytes() for path in expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m m --byteorder big", "never overwritten"),
        ("link m --byteorder big", "never overwritten"),
        ("unknown out --byteorder big", "tensor 'new': its type 77"),
        ("m out.gguf", "converted with --byteorder"),
        ("m out --byteorder big --densify", "cannot go with"),
        ("onnx out --byteorder big", "an ONNX model is little-endian on every host"),
    ],
)
def test_a_refusal_writes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "m").write_bytes(gguf_bytes(SHARDS[0]))
    (tmp_path / "unknown").write_bytes(gguf_bytes(SHARDS[0] | {"new": (77, (1,), b"1")}))
    (tmp_path / "link").symlink_to("m")
    (tmp_path / "onnx").symlink_to(CASES / "mlp.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("convert", *arguments.split())
    assert result.code == 2 and message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.endian("little")  # The guest has no gguf package.
def test_the_gguf_package_agrees(cli, tmp_path):
    gguf = pytest.importorskip("gguf")
    # It knows no Q2_0, gives Q8_1 another size than ggml does, and flattens nested arrays.
    tensors = {name: each for name, each in every_type().items() if name not in ("Q2_0", "Q8_1")}
    metadata = {key: each for key, each in METADATA.items() if key != "nested"}
    (tmp_path / "m").write_bytes(gguf_bytes(tensors, metadata))
    assert cli("convert", "m", "out", "--byteorder", "big", "--force").code == 0
    for name, order in ("m", gguf.GGUFEndian.LITTLE), ("out", gguf.GGUFEndian.BIG):
        theirs, ours = gguf.GGUFReader(name), open_model(name)
        assert theirs.endianess == order
        assert {key: theirs.fields[key].contents() for key in metadata} == ours.metadata
        assert ours.metadata == {key: plain_value(*each) for key, each in metadata.items()}
        assert [tensor.name for tensor in theirs.tensors] == list(ours)
        for tensor in theirs.tensors:
            own = ours[tensor.name]
            assert own.shape == tuple(tensor.shape[::-1]) and own.numpy().nbytes == tensor.n_bytes
            if tensor.data.dtype != np.uint8:
                assert np.array_equal(own.numpy(), tensor.data)
            elif name == "m":
                assert own.numpy().tobytes() == tensor.data.tobytes()
            assert own.type.kind != "block" or own.type.name == tensor.tensor_type.name
