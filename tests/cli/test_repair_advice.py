"""The command that `check` and `verify` offer for a damaged model must work as it stands."""

import json
import shlex
import struct
from pathlib import Path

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
