"""The command that `check` and `verify` offer for a damaged model must work as it stands."""

import json
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest

from endian.cli import verify
from endian.models import Verification, check
from endian.models.verification.verify import ModelResult
from tests.models.damage.build import little, reverse, tensor_bytes, weights

W = little(weights(64))
INDEX = "model.safetensors.index.json"


@pytest.mark.parametrize("name", [".", INDEX, "a.safetensors"])
def test_both_offer_a_repair_that_works(cli, monkeypatch, tmp_path, name):
    (tmp_path / "m").mkdir()
    monkeypatch.chdir(tmp_path / "m")
    header = json.dumps({"w": {"dtype": "F32", "shape": [64], "data_offsets": [0, 256]}}).encode()
    Path("a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + reverse(W, 4))
    Path(INDEX).write_text(json.dumps({"weight_map": {"w": "a.safetensors"}}))
    machine = {"machine": "s390x", "python": "3", "numpy": "2"}
    result = Verification(None, machine, [ModelResult(Path(name), check(name), [])])
    offer = verify.page(result).notes[-1]
    assert offer == cli("check", name).out.splitlines()[-1]
    command = shlex.split(offer.removeprefix("To repair it: endian "))
    assert cli(*command).code == 0
    assert tensor_bytes(command[-1]) == {"w": W}


@pytest.mark.parametrize(
    ("command", "existing"),
    [
        ("repair mlp.damaged.ort -o notes.txt", "notes.txt"),
        ("repair mlp.damaged.onnx -o out.onnx", "out.onnx.data"),
        ("convert mlp.onnx out.onnx --external-data", "out.onnx.data"),
        ("bf16 lower half.onnx -o out.onnx", "out.onnx.data"),
    ],
)
def test_only_an_earlier_model_is_replaced(cli, cases, command, existing):
    (cases / existing).write_text("precious notes")
    result = cli(*command.split())
    assert result.code == 2 and f"{existing} exists" in result.err
    assert (cases / existing).read_text() == "precious notes"


def test_an_unknown_writer_may_have_swapped_wider_words(cli, cases):
    weights = np.random.default_rng(0).normal(size=256).astype(np.float32)
    np.save("words.npy", weights.view(np.uint64).byteswap().view(np.float32))
    assert "--suspect reversed:8" in cli("repair", "words.npy", "-o", "out.npy").out
    for option in "--suspect=reversed:8", "--tensor=*=reversed:8":
        assert "warning" not in cli("repair", "words.npy", "-o", "out.npy", option).out
        assert np.array_equal(np.load("out.npy"), weights)
    assert "warning" not in cli("repair", "mlp.damaged.ort", "-o", "out.ort", "--no-load").out


def test_a_folder_is_not_copied_over_other_files(cli, cases):
    for folder in "model", "project":
        (cases / folder).mkdir()
        (cases / folder / "README.md").write_text(folder)
    (cases / "tiny.safetensors").rename("model/model.safetensors")
    result = cli("repair", "model", "-o", "project")
    assert result.code == 2 and "README.md exists" in result.err
    assert (cases / "project/README.md").read_text() == "project"
    assert [cli("repair", "model", "-o", "copy").code for _ in range(2)] == [0, 0]
