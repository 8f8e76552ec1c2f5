"""`endian verify`, with real s390x processes."""

import hashlib
import json
import platform
import shutil
import subprocess
import sys

import pytest
from onnx import TensorProto, helper

import endian
from benchmarks.harness import MINILM, hub_model
from endian import ElementType
from tests.models.verification.test_diagnosis import quantized_sum
from tests.serialization.models import model_of, raw, value
from tests.support import corpus, save

from_a_little_endian_host = pytest.mark.endian("little")
FLOAT = TensorProto.FLOAT


@pytest.fixture
def verify(cli):
    def run(*arguments):
        if "--run" in arguments:
            pytest.importorskip("onnxruntime")
        result = cli("verify", "--json", *arguments)
        return result.code, json.loads(result.out)

    return run


def saved(folder, model):
    return save(folder / "m.onnx", model)


def test_the_sample_has_every_type_and_passes(verify):
    code, report = verify()
    assert (code, report["passed"]) == (0, True)
    assert (report["big"]["machine"], report["big"]["byteorder"]) == ("s390x", "big")
    assert (report["little"] is None) == (sys.byteorder == "big")
    assert {each["type"] for each in report["tensors"]} == {each.name for each in ElementType}
    assert sum(each["name"].endswith("_sparse") for each in report["tensors"]) == 5


@from_a_little_endian_host
@pytest.mark.slow
def test_a_decoder_that_never_swaps_is_caught(tmp_path):
    """The fault is planted in a copy of the package, which both sides then import."""
    shutil.copytree(endian.__path__[0], tmp_path / "endian", ignore=shutil.ignore_patterns("*.pyc"))
    target = tmp_path / "endian" / "core" / "byteorder.py"
    target.write_text(target.read_text().replace("return byteorder != HOST", "return False"))
    command = [sys.executable, "-m", "endian", "verify", "--quiet"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "FAIL: built-in sample" in result.stdout
    rows = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert "DIFFERENT" in rows["bfloat16"] and "int8" not in rows


@from_a_little_endian_host
def test_several_files_with_damage_and_a_bad_one(cli, cases):
    (cases / "empty").touch()
    result = cli("verify", "-q", "mlp.onnx", "mlp.damaged.ort", "empty")
    assert result.code == 2
    assert "PASS: mlp.onnx: 5 tensors read the same" in result.out
    assert "damaged: 'w1'" in result.out and "FAIL: mlp.damaged.ort: byte-order dam" in result.out
    assert "UNREADABLE: empty: the file is empty" in result.out
    assert result.out.endswith("1 of 3 files pass, with 10 tensors in all\n")


@from_a_little_endian_host
def test_what_is_not_known_to_be_right_does_not_pass(cli, verify, cases):
    (cases / "folder").mkdir()
    shutil.copy("tiny.safetensors", "folder")
    (cases / "folder/head.pkl").write_bytes(b"\x80\x04.")
    cli("convert", "tiny.gguf", "big.gguf", "--byteorder=big")
    cast = helper.make_node("Cast", ["w"], ["y"], to=TensorProto.FLOAT16)
    folded = model_of([cast], dense=[raw("w", FLOAT, [2], "0000c03f 000000c0")])
    expected = {
        "half.damaged.onnx": "16-bit tensors are suspect",
        "sparse_add.onnx": "sparse tensors reversed",
        "tiny.gguf": "llama.cpp on s390x loads only big-endian",
        "folder": "head.pkl was not read",
        save(cases / "folded.onnx", folded).name: "computes from constants alone",
        saved(cases, model_of()).name: "no values to compare",
    }
    code, report = verify(*expected, "big.gguf")
    *doubtful, converted = report["models"]
    assert (code, report["outcome"], converted["outcome"]) == (1, "NOT PROVEN", "PASS")
    for model, reason in zip(doubtful, expected.values(), strict=True):
        assert model["outcome"] == "NOT PROVEN" and reason in model["reasons"][0]


@from_a_little_endian_host
@pytest.mark.slow
def test_the_corpus_reads_the_same(verify):
    patterns = ("*.onnx", "*.ort", "*.pb", "*_checkpoint")
    paths = [path for pattern in patterns for path in corpus().rglob(pattern)]
    _, report = verify(*paths)
    failed = [model["error"] for model in report["models"] if model["outcome"] == "FAIL"]
    assert len(failed) == 6 and all("predates" in each or "missing" in each for each in failed)
    assert len(report["tensors"]) > 1500 and all(each["same"] for each in report["tensors"])


@from_a_little_endian_host
@pytest.mark.slow
def test_run_passes_on_given_inputs_with_bfloat16_and_a_sequence(verify, tmp_path):
    nodes = [
        helper.make_node("Cast", ["x"], ["wide"], to=FLOAT),
        helper.make_node("Cast", ["wide"], ["y"], to=TensorProto.BFLOAT16),
        helper.make_node("SequenceConstruct", ["wide", "wide"], ["list"]),
    ]
    outputs = [value("y", 16, [2]), helper.make_tensor_sequence_value_info("list", FLOAT, None)]
    path = saved(tmp_path, model_of(nodes, [value("x", 16, [2])], outputs))
    (tmp_path / "test_data_set_0").mkdir()
    given = raw("", ElementType.BFLOAT16, [2], "c03f 00c0").SerializeToString()
    (tmp_path / "test_data_set_0" / "input_0.pb").write_bytes(given)
    (tmp_path / "test_data_set_0" / "output_0.pb").write_bytes(given)
    code, report = verify(path, "--run", "--inputs", tmp_path)
    run = report["models"][0]["run"]
    assert (code, run["status"], run["outputs"], run["expected"]) == (0, "passed", 3, 1)
    assert (run["largest_errors"]["y"], run["cosines"]["y"]) == (0, pytest.approx(1))
    assert run["inputs_sha256"] == {"x": hashlib.sha256(bytes.fromhex("c03f 00c0")).hexdigest()}
    assert report["models"][0]["files"] == [
        {"file": str(path), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    ]


@from_a_little_endian_host
@pytest.mark.slow
def test_session_runs_bfloat16_and_wrong_expected_outputs_fail(tmp_path):
    pytest.importorskip("onnxruntime")
    nodes = [helper.make_node("Pow", ["x", "x"], ["y"])]
    path = saved(tmp_path, model_of(nodes, [value("x", 16, [2])], [value("y", 16, [2])]))
    save(tmp_path / "input_0.pb", raw("", ElementType.BFLOAT16, [2], "0040 4040"))  # 2, 3
    save(tmp_path / "output_0.pb", raw("", ElementType.BFLOAT16, [2], "8040 8040"))  # 4, 4
    result = endian.models.verify(path, run=True, engine="session", inputs=tmp_path)
    run = result.models[0].run
    assert (result.passed, run.cause, run.differences) == (False, "expected outputs", {})
    assert run.unexpected == {"y": "1 of 2 values differ; element 1 is 27 against 4"}


@from_a_little_endian_host
@pytest.mark.slow
def test_a_quantized_sum_that_rounds_the_other_way_passes(verify, tmp_path):
    code, report = verify(saved(tmp_path, quantized_sum()), "--run")
    run = report["models"][0]["run"]
    assert (code, run["status"]) == (0, "passed")
    if platform.machine() == "x86_64":  # Its kernel breaks ties in another way than s390x's.
        assert (run["cause"], run["first_node"]) == ("rounding", "the QLinearAdd node 'q'")


@from_a_little_endian_host
@pytest.mark.slow
def test_run_tells_a_difference_of_versions_from_byte_order(verify, tmp_path):
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    model = model_of(nodes, [value("x", FLOAT, [1])], [value("y", FLOAT, [1])], opset=26)
    code, report = verify(saved(tmp_path, model), "--run")
    run = report["models"][0]["run"]
    assert (code, run["status"], run["cause"]) == (1, "failed", "package versions")
    assert run["reason"].startswith("it does not run on s390x")


@from_a_little_endian_host
@pytest.mark.slow
def test_a_model_that_neither_host_loads_is_not_run(cli, tmp_path):
    pytest.importorskip("onnxruntime")
    model = model_of([helper.make_node("Nonesuch", [], ["y"])], [], [value("y", FLOAT)])
    result = cli("verify", "--run", saved(tmp_path, model))
    assert result.code == 1 and "PASS" not in result.out
    assert "not run: neither host ran it" in result.out and "NOT PROVEN: " in result.out


@from_a_little_endian_host
@pytest.mark.slow
def test_minilm_reads_and_runs_the_same(verify):
    code, report = verify(hub_model(MINILM), "--run", "--dim", "1", "--dim", "sequence_length=8")
    assert (code, report["models"][0]["run"]["status"]) == (0, "passed")
    assert len(report["tensors"]) > 100


@pytest.mark.endian("big")
def test_run_needs_a_little_endian_host(cli, cases):
    result = cli("verify", "--run", "mlp.onnx")
    assert result.code == 3 and "little-endian host" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mlp.onnx --seed 1", "--seed needs --run"),
        ("--run", "--run needs a MODEL"),
        ("mlp.onnx --run --dim n=x", "not a whole number"),
        ("mlp.onnx --run --rtol nan", "not a number of 0 or more"),
        ("mlp.onnx --run --inputs x.npz --dim 3", "cannot go with --inputs"),
    ],
)
def test_bad_usage(cli, arguments, message):
    result = cli("verify", *arguments.split())
    assert result.code == 2 and message in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "no model to verify"),
        ({"seed": 1}, "need run=True"),
        ({"run": True, "engine": "tvm"}, "onnxruntime and session, not 'tvm'"),
        ({"run": True, "rtol": -1}, "rtol must be a number of 0 or more"),
        ({"run": True, "dimensions": {"n": -1}}, "a whole number, not -1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(endian.EndianError, match=message):
        endian.models.verify(**{"models": "m.onnx"} | options)
