import hashlib
import json
import subprocess
import sys

import onnx
import pytest
from onnx import TensorProto

from endian import ElementType
from endian.models import convert
from endian.serialization import open_model
from tests.serialization.models import (
    external,
    int16,
    model_of,
    raw,
    runtime_session,
    sparse,
)


def sha256(text):
    return hashlib.sha256(bytes.fromhex(text)).hexdigest()


def save(path, **parts):
    path.write_bytes(model_of(**parts).SerializeToString())
    return path


def test_inspect_gives_the_digest_of_the_little_endian_bytes(cli, tmp_path):
    dense = [
        raw("raw", ElementType.BFLOAT16, [2], "c03f 00c0"),
        TensorProto(name="typed", data_type=5, dims=[3], int32_data=[1, 258, -2]),
        TensorProto(name="complex", data_type=14, float_data=[1, 2]),
        TensorProto(name="text", data_type=8, dims=[2], string_data=[b"hi", b""]),
        raw("padded", ElementType.UINT4, [1], "f1"),
    ]
    path = save(tmp_path / "m", dense=dense, sparse=[sparse(int16("sparse"), [1], [2])])
    result = cli("inspect", path, "--json")
    assert result.code == 0
    assert [tuple(each.values()) for each in json.loads(result.out)["tensors"]] == [
        ("raw", "BFLOAT16", [2], "raw", sha256("c03f 00c0")),
        ("typed", "INT16", [3], "typed", sha256("0100 0201 feff")),
        ("complex", "COMPLEX64", [], "typed", sha256("0000803f 00000040")),
        ("text", "STRING", [2], "typed", sha256("02000000 6869 00000000")),
        ("padded", "UINT4", [1], "raw", sha256("01")),
        ("sparse", "INT16", [2], "sparse", sha256("0000 0201")),
    ]


def test_names_cannot_drive_the_terminal(cli, tmp_path):
    dense = [int16("é\x1b[2J\nx"), external("\x07gone", 1, [1], location="gone")]
    result = cli("inspect", save(tmp_path / "m", dense=dense))
    assert r"é\x1b[2J\nx" in result.out and "unreadable" in result.out
    assert result.code == 2 and "'gone' is missing" in result.err
    assert (result.out + result.err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "command",
    ["inspect {}", "verify {}", "check {}", "diff {} mlp.onnx", "bf16 audit {}"]
    + [f"{name} {{}} {flag} out.onnx" for name, flag in (("convert", ""), ("repair", "-o"))]
    + ["bf16 lower {} -o out.onnx"],
)
def test_every_command_names_a_bad_file(cli, cases, command):
    (cases / "empty").touch()
    (cases / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (cases / "cut").write_bytes((cases / "mlp.onnx").read_bytes()[:999])
    (cases / "folder").mkdir()
    causes = {"empty": "empty", "pointer": "Git LFS", "cut": "cut short"}
    for name, cause in (causes | {"absent": "No such file", "folder": "directory"}).items():
        result = cli(*command.format(name).split())
        assert result.code == 2 and result.err.startswith(f"endian: error: {name}: ")
        assert cause in result.err
    assert not (cases / "out.onnx").exists()


def test_a_limit_comes_from_the_option_then_the_variable(cli, cases, monkeypatch):
    monkeypatch.setenv("ENDIAN_MAX_RANK", "1")
    assert "--max-rank" in cli("inspect", "mlp.onnx").err
    assert cli("inspect", "mlp.onnx", "--max-rank", "2").code == 0
    monkeypatch.setenv("ENDIAN_MAX_RANK", "two")
    assert "ENDIAN_MAX_RANK must be a whole number" in cli("inspect", "mlp.onnx").err


@pytest.mark.endian("little")
def test_output_piped_into_head(tmp_path):
    path = save(tmp_path / "m", dense=[int16(f"w{index}") for index in range(5000)])
    command = [sys.executable, "-m", "endian", "inspect", "--all", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"name")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_convert_there_and_back(cli, cases):
    assert cli("convert", "mlp.onnx", "mon modèle.ORT").code == 0
    assert cli("convert", "mon modèle.ORT", "back", "--to", "onnx", "--external-data").code == 0
    assert cli("convert", "back", "still.onnx").code == 0
    assert cli("convert", "back", "whole.onnx", "--no-external-data").code == 0
    assert (cases / "mon modèle.ORT").read_bytes()[4:8] == b"ORTM"
    assert (cases / "still.onnx.data").exists() and not (cases / "whole.onnx.data").exists()
    expected = {each.name: each.raw_data for each in onnx.load("mlp.onnx").graph.initializer}
    for name in ("back", "still.onnx", "whole.onnx"):
        assert {each.name: each.raw_data for each in onnx.load(name).graph.initializer} == expected


def test_densify_cures_the_runtimes_sparse_fault(cli, cases):
    for name in ("dense.onnx", "dense.ort"):
        assert (
            "made 1 sparse tensor dense" in cli("convert", "sparse_add.onnx", name, "--densify").out
        )
        zeros = open_model(name)["s"].numpy() * 0
        assert runtime_session(name).run(None, {"x": zeros})[0].tolist() == [0, 1.5, 0, 0, -2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mlp.onnx mlp.onnx", "never overwritten"),
        ("mlp.damaged.onnx mlp.damaged.data --to onnx --force", "never overwritten"),
        ("mlp.damaged.onnx mlp.damaged --to onnx --force", "mlp.damaged.data is an input"),
        ("mlp.onnx mlp.damaged.data --to onnx", "is no model: --force replaces it"),
        ("mlp.onnx out.bin", "choose with --to"),
        ("mlp.onnx out.ort --external-data", "cannot have external data"),
        ("mlp.onnx nowhere/out.ort", "no folder nowhere"),
    ],
)
def test_convert_refuses_and_changes_nothing(cli, cases, arguments, message):
    before = {path: path.read_bytes() for path in cases.iterdir()}
    result = cli("convert", *arguments.split())
    assert result.code == 2 and message in result.err
    assert {path: path.read_bytes() for path in cases.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "tensor"),
    [("sparse_add.onnx", "s"), ("mlp.damaged.onnx", "w1"), ("half.damaged.onnx", "f16")],
)
def test_what_is_wrong_on_s390x_is_written_only_by_force(cli, cases, name, tensor):
    refused = cli("convert", name, "out.ort")
    assert refused.code == 1 and repr(tensor) in refused.out and not (cases / "out.ort").exists()
    forced = cli("convert", name, "out.ort", "--force")
    assert forced.code == 0 and repr(tensor) in forced.out
    assert "replaced out.ort" in cli("convert", "mlp.onnx", "out.ort").out


def test_dropped_metadata_is_named(cases):
    model = onnx.load("mlp.onnx")
    model.graph.quantization_annotation.add(tensor_name="w1")
    onnx.save(model, "m.onnx")
    (hazard,) = convert("m.onnx", "m.ort").hazards
    assert hazard.tensors == ("GraphProto.quantization_annotation",)
