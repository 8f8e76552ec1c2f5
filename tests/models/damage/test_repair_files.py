"""Repair with external data, and what it leaves on disk when it cannot finish."""

import errno
import hashlib
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from endian.serialization import ort
from tests.models.damage.build import little, model, reverse, swapped, tensor_bytes, weights
from tests.serialization import models
from tests.support import CASES, save

A, B = little(weights(64)), little(weights(64, seed=1))


def external(name, count=64, **entries):
    return models.external(name, TensorProto.FLOAT, [count], **entries)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_copy_gets_its_own_data_and_a_true_checksum(cli, tmp_path):
    def build(location, data):
        shared = {"location": location, "checksum": hashlib.sha1(data).hexdigest()}
        b = external("b", **shared, offset=len(A) + 6)
        constant = helper.make_node("Constant", [], ["c"], value=b)
        return model([external("a", note="kept", **shared, offset=3, length=len(A))], [constant])

    damaged, healthy = b"pad" + reverse(A, 4) + b"gap" + B, b"pad" + A + b"gap" + B
    (tmp_path / "w").write_bytes(damaged)
    source = save(tmp_path / "m.onnx", build("w", damaged))
    before = contents(tmp_path)
    name = "réparé " + "x" * 130 + ".onnx"  # Long enough to lengthen every length.
    assert cli("repair", source, "-o", tmp_path / name, "--no-load").code == 0
    assert contents(tmp_path) == before | {
        name: build(f"{name}.data", healthy).SerializeToString(),
        f"{name}.data": healthy,
    }


def test_several_data_files_become_one(cli, tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    (tmp_path / "in" / "a").write_bytes(b"pad." + reverse(A, 4))
    (tmp_path / "in" / "sub" / "b").write_bytes(reverse(B, 4))
    tensors = [
        external("a", location="a", offset=4),
        external("b", location="sub/b"),
        external("tied", location="./sub/b"),
    ]
    out = tmp_path / "out.onnx"
    assert (
        cli("repair", save(tmp_path / "in" / "m.onnx", model(tensors)), "-o", out, "--no-load").code
        == 0
    )
    shutil.rmtree(tmp_path / "in")
    loaded = {tensor.name: tensor.raw_data for tensor in onnx.load(str(out)).graph.initializer}
    assert loaded == {"a": A, "b": B, "tied": B}


def test_tensors_that_share_bytes_cannot_be_repaired_differently(cli, tmp_path):
    (tmp_path / "w").write_bytes(reverse(A, 4))
    source = save(tmp_path / "m.onnx", model([external(name, location="w") for name in "ab"]))
    result = cli("repair", source, "-o", tmp_path / "out.onnx", "--tensor", "b=intact")
    assert result.code == 2
    assert "'a' and 'b' share bytes" in result.err


def test_a_model_whose_files_are_links(cli, tmp_path):
    for folder in "blobs", "snapshot":
        (tmp_path / folder).mkdir()
    for index, name in enumerate(["mlp.damaged.onnx", "mlp.damaged.data"]):
        shutil.copyfile(CASES / name, tmp_path / "blobs" / str(index))
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{index}")
    out = tmp_path / "out.onnx"
    assert (
        cli("repair", tmp_path / "snapshot" / "mlp.damaged.onnx", "-o", out, "--no-load").code == 0
    )
    assert tensor_bytes(out) == tensor_bytes(CASES / "mlp.onnx")


@pytest.mark.parametrize("is_external", [False, True])
def test_a_checkpoint(cli, tmp_path, is_external):
    ort.write_checkpoint(tmp_path / "in", {"a": swapped(weights(64))}, external=is_external)
    assert cli("repair", tmp_path / "in", "-o", tmp_path / "out").code == 0
    assert tensor_bytes(tmp_path / "out") == {"a": A}


@pytest.mark.parametrize("out", ["mlp.damaged.onnx", "mlp.damaged.data", "mlp.damaged", "link"])
def test_an_input_is_never_overwritten(cli, tmp_path, out):
    for name in "mlp.damaged.onnx", "mlp.damaged.data":
        shutil.copyfile(CASES / name, tmp_path / name)
    (tmp_path / "link").symlink_to("mlp.damaged.onnx")
    before = contents(tmp_path)
    result = cli("repair", tmp_path / "mlp.damaged.onnx", "-o", tmp_path / out)
    assert result.code == 2
    assert "never overwritten" in result.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("out", ["out.onnx", "out.onnx.data"])
def test_the_data_of_a_relative_is_never_overwritten(cli, tmp_path, out):
    (tmp_path / "w").write_bytes(reverse(A, 4))
    (tmp_path / "out.onnx.data").write_bytes(b"pad." + A)
    source = save(tmp_path / "m.onnx", model([external("a", location="w")]))
    good = save(tmp_path / "good.onnx", model([external("a", location="out.onnx.data", offset=4)]))
    before = contents(tmp_path)
    result = cli("repair", source, "-o", tmp_path / out, "--like", good)
    assert result.code == 2 and "out.onnx.data is an input" in result.err
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_old_output(cli, tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {"out.onnx": (CASES / "mlp.onnx").read_bytes(), "out.onnx.data": b"older"}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    monkeypatch.setattr(os, "fsync", refuse)
    result = cli("repair", CASES / "mlp.damaged.onnx", "-o", tmp_path / "out.onnx")
    assert result.code == 3
    assert "No space left" in result.err
    assert contents(tmp_path) == before


def test_a_lone_tensor_with_external_data(cli, tmp_path):
    (tmp_path / "w").write_bytes(np.frombuffer(A, "<u4").astype(">u4").tobytes())
    source = save(tmp_path / "t.pb", external("a", location="w"))
    assert cli("repair", source, "-o", tmp_path / "out.pb").code == 0
    assert tensor_bytes(tmp_path / "out.pb") == {"a": A}
