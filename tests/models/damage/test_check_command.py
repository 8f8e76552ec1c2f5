import json

import numpy as np
import pytest
from onnx import TensorProto

from endian import EndianError
from endian.models import check
from endian.serialization import open_model
from tests.models.damage.build import entries, model, raw, typed, weights
from tests.support import CASES, corpus, save


@pytest.mark.parametrize("name", ["mlp.damaged.ort", "mlp.damaged.onnx"])
def test_real_damage_is_partial(cli, name):
    result = cli("check", CASES / name, "--json")
    assert result.code == 1
    assert {key: entry["verdict"] for key, entry in entries(result).items()} == {
        "order": "damaged",
        "w1": "damaged",
        "b1": "damaged",
        "w2": "damaged",
        "b2": "ok",
    }
    assert entries(result)["w1"]["type"] == "FLOAT"
    assert entries(result)["w1"]["shape"] == [16, 32]


@pytest.mark.parametrize("name", ["mlp.onnx", "half.onnx"])
def test_sound_values_pass(cli, name):
    result = cli("check", CASES / name)
    assert result.code == 0
    assert "0 damaged, 0 unknown" in result.out
    assert "warning" not in result.out


def test_unknown_does_not_fail_and_names_stay_text(cli, tmp_path):
    tensors = [raw("é\x1b[2J", np.array([1 << 56])), raw("fine", weights(64))]
    result = cli("check", "--quiet", save(tmp_path / "my modèl.ONNX", model(tensors)))
    assert result.code == 0
    assert "é\\x1b[2J" in result.out
    assert "fine" not in result.out
    assert "0 damaged, 1 unknown, 1 ok" in result.out


def test_valid_files_that_hit_a_known_fault_get_a_warning(cli, tmp_path):
    result = cli("check", CASES / "sparse_add.onnx")
    assert result.code == 0
    assert "sparse tensors reversed ('s')" in result.out
    assert "--densify" in result.out
    path = save(tmp_path / "m.onnx", model([typed("i", TensorProto.INT32, "int32_data", [5])]))
    (warning,) = json.loads(cli("check", path, "--json").out)["warnings"]
    assert (warning["fault"], warning["tensors"]) == ("onnx-ir-typed", ["i"])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (TensorProto(name="w", data_type=1, dims=[2**38], raw_data=b"1234"), "but found 4"),
        (TensorProto(name="w", data_type=7, dims=[2**38], int64_data=[1]), "but found 1"),
        (typed("w", TensorProto.INT16, "int32_data", [70000]), "70000"),
        (TensorProto(name="w", data_type=1, dims=[1], data_location=1), "needs a file name"),
    ],
)
@pytest.mark.parametrize("command", ["check", "repair", "diff"])
def test_an_unreadable_tensor_is_bad_input(cli, tmp_path, command, tensor, message):
    path = save(tmp_path / "m.onnx", model([tensor]))
    rest = {"check": [], "repair": ["-o", tmp_path / "out.onnx"], "diff": [path]}[command]
    result = cli(command, path, *rest)
    assert result.code == 2
    assert f"{path}: tensor 'w'" in result.err
    assert message in result.err.replace("70,000", "70000")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["mlp.onnx", "mlp.damaged.ort", "sparse_add.onnx"])
def test_corrupt_files_give_a_report_or_an_error(name):
    original = (CASES / name).read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(12):
        data = bytearray(original)
        for at in rng.integers(0, min(len(data), 1500), 1 + len(data) // 1000):
            data[at] = rng.integers(256)
        try:
            check(bytes(data))
        except EndianError:
            refused += 1
    assert 0 < refused < 12


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_nothing_in_the_corpus_is_damaged(step):
    judged = 0
    for path in sorted(path for path in corpus().rglob("*") if path.is_file())[::step]:
        try:
            report = check(path)
        except EndianError:  # Only what the reader refuses too.
            with pytest.raises(EndianError), open_model(path) as tensors:
                [tensor.numpy() for tensor in tensors.values()]
            continue
        assert report.damaged == [], path
        judged += len(report.findings)
    assert judged > 1000 / step
