"""Copies of models whose external tensors leave their length to their shape."""

import onnx
import pytest

from endian import ElementType
from endian.serialization.copying import write_edited
from endian.serialization.files.splicing import Edit
from endian.serialization.reader import indexed_file, open_model
from tests.serialization.models import external, model_of
from tests.support import save

UNSTATED = pytest.mark.parametrize("length", [{}, {"length": 0}], ids=["no length", "length 0"])


def copied(folder, model, edits=()):
    (folder / "a").write_bytes(bytes.fromhex("0100 0102 feff"))
    (folder / "b").write_bytes(bytes.fromhex("0700"))
    with open_model(save(folder / "m.onnx", model)) as opened:
        by_file = {(folder / "a").resolve(): edits}
        write_edited(opened.format.record, indexed_file(opened), by_file, folder / "out.onnx")
    return folder / "out.onnx"


def as_onnx_loads(path):
    return {each.name: each.raw_data.hex(" ", 2) for each in onnx.load(str(path)).graph.initializer}


@UNSTATED
def test_a_tensor_does_not_grow_to_the_end_of_its_file(tmp_path, length):
    tensors = [
        external("first", ElementType.INT16, [2], location="a", **length),
        external("second", ElementType.INT16, [1], location="a", offset=4, **length),
        external("other", ElementType.INT16, [1], location="b"),
    ]
    out = copied(tmp_path, model_of(dense=tensors))
    assert as_onnx_loads(out) == {"first": "0100 0102", "second": "feff", "other": "0700"}


@UNSTATED
def test_a_small_tensor_comes_inside_whole_and_edited(tmp_path, length):
    model = model_of(dense=[external("shape", ElementType.INT16, [2], location="a", **length)])
    model.opset_import.add(domain="com.microsoft.nchwc", version=1)
    out = copied(tmp_path, model, [Edit.of(0, 4, bytes.fromhex("0001 0201"))])
    (tmp_path / "out.onnx.data").unlink()
    assert as_onnx_loads(out) == {"shape": "0001 0201"}


def test_tensors_that_differ_only_in_shape_keep_their_sizes(tmp_path):
    tensors = [
        external("long", ElementType.INT16, [2], location="a"),
        external("short", ElementType.INT16, [1], location="a"),
        external("other", ElementType.INT16, [1], location="b"),
    ]
    found = as_onnx_loads(copied(tmp_path, model_of(dense=tensors)))
    assert found == {"long": "0100 0102", "short": "0100", "other": "0700"}


def test_a_folder_is_no_name_for_the_copy(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(bytes.fromhex("0100 0102 feff"))
    save(tmp_path / "m.onnx", model_of(dense=[external("w", ElementType.INT16, [3], location="a")]))
    assert "not a regular file" in cli("repair", "m.onnx", "-o", ".").err
