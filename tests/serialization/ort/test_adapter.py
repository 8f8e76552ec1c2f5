import json

import numpy as np
import pytest

import endian
from endian.serialization import open_model
from tests.serialization.ort.adapters import adapter

WEIGHTS = np.random.default_rng(0).normal(0, 0.05, (8, 16)).astype(np.float32)


def lora(order):
    weights = WEIGHTS.astype(f"{order}f4").tobytes()
    return adapter([("a", 1, [8, 16], weights), ("b", 16, [2], bytes.fromhex("c03f 00c0"))])


def test_parameters_and_versions_are_read():
    with open_model(lora("<")) as model:
        assert model.format.value == "ORT adapter"
        assert model.metadata == {"adapter_version": 258, "model_version": 7}
        assert np.array_equal(model["a"].numpy(), WEIGHTS)
        assert model["b"].numpy().astype(np.float32).tolist() == [1.5, -2]


def test_a_reversed_parameter_is_found_and_repaired(cli, tmp_path):
    good, bad, out = (tmp_path / f"{name}.onnx_adapter" for name in ("good", "bad", "out"))
    good.write_bytes(lora("<"))
    bad.write_bytes(lora(">"))
    assert cli("check", good).code == 0
    found = json.loads(cli("check", bad, "--json").out)["tensors"]
    assert [each["name"] for each in found if each["verdict"] == "damaged"] == ["a"]
    assert cli("repair", bad, "-o", out).code == 0
    assert out.read_bytes() == good.read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (adapter([], version=2), "adapter format version is '2'"),
        (lora("<")[:-40], "cut short"),
        (adapter([("w", 99, [1], b"1")]), "tensor 'w': 99 is not"),
    ],
    ids=["version", "short", "type"],
)
def test_a_broken_adapter_is_refused(content, message):
    with pytest.raises(endian.EndianError, match=message):
        open_model(content)


def test_what_onnxruntime_exports_is_right_once_repaired(cli, tmp_path):
    """Its 1.23 on s390x writes host order."""
    runtime = pytest.importorskip("onnxruntime")
    saved, value = runtime.AdapterFormat(), runtime.OrtValue.ortvalue_from_numpy(WEIGHTS)
    saved.set_parameters({"lora_a": value})
    saved.export_adapter(str(tmp_path / "saved"))
    assert cli("repair", tmp_path / "saved", "-o", tmp_path / "out").code == 0
    assert np.array_equal(open_model(tmp_path / "out")["lora_a"].numpy(), WEIGHTS)
