import json

import numpy as np
import pytest

from endian.models import lower_bf16
from tests.models.bf16.build import (
    FLOAT,
    W,
    X,
    assert_same,
    bf16,
    dropout_gradient,
    external,
    model,
    node,
    run_bare,
    runtime,
    tensor,
    value,
    where,
)
from tests.support import CASES, save


@pytest.fixture
def add(tmp_path):
    source = model([node("Add", "x w", "t"), node("Sub", "t x", "y")], "x", "y", [tensor("w", W)])
    return save(tmp_path / "add é.onnx", source)


@pytest.mark.parametrize("name", ["out.onnx", "out.ort"])
@pytest.mark.parametrize(("options", "expected"), [([], X + W - X), (["--no-rounding"], W)])
def test_lower(cli, add, tmp_path, name, options, expected):
    done = cli("bf16", "lower", add, "-o", tmp_path / name, *options)
    assert (done.code, done.out) == (0, f"Lowered to float32: wrote {tmp_path / name}\n")
    assert_same(run_bare(tmp_path / name, x=X)[0], expected)


def test_lower_leaves_a_model_without_bfloat16_as_it_is(cli, tmp_path):
    out = tmp_path / "out.onnx"
    done = cli("bf16", "lower", CASES / "mlp.onnx", "-o", out, "--json")
    expected = {"lowered": False, "to": "float32", "files": [str(out)]}
    assert json.loads(done.out).items() >= expected.items()
    assert out.read_bytes() == (CASES / "mlp.onnx").read_bytes()


def test_lower_never_overwrites_its_input(cli, add):
    before = add.read_bytes()
    done = cli("bf16", "lower", add, "-o", add)
    assert (done.code, add.read_bytes()) == (2, before)
    assert "never overwritten" in done.err


def test_a_refusal_leaves_no_files(cli, tmp_path):
    weight = external(tmp_path, "huge", np.full(1000, 1e9, bf16))
    path = save(tmp_path / "m.onnx", model([node("Add", "x huge", "y")], "x", "y", [weight]))
    done = cli("bf16", "lower", path, "-o", tmp_path / "out.onnx", "--to", "float16")
    assert done.code == 2
    assert done.err.startswith(f"endian: error: {path}: float16 ends at 65504")
    assert "'huge'" in done.err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.onnx", "weights.bin"]


def test_a_long_audit_leads_with_its_conclusion(cli, tmp_path):
    nodes = [node("Pow", f"v{n} x", f"v{n + 1}") for n in range(50)]
    path = save(tmp_path / "m.onnx", model([node("Identity", "x", "v0"), *nodes], "x", "v50"))
    pytest.importorskip("onnxruntime")
    done = cli("bf16", "audit", path, "--target", "onnxruntime")
    first, header, worst, fine, *_, lower = filter(None, done.out.splitlines())
    assert (done.code, first) == (1, "51 nodes with bfloat16: 1 ok, 50 refused.")
    assert header.split() == ["nodes", "operator", "verdict", "why", "fix", "names"]
    assert worst.split()[:3] == ["50", "Pow", "refused"] and worst.endswith(" v*")
    assert fine.split() == ["1", "Identity", "ok", "v0"]
    assert lower == f"To lower it: endian bf16 lower {path} -o {tmp_path / 'm.lowered.onnx'}"


def test_the_lowering_offered_for_the_nnpa_does_not_round(cli, tmp_path):
    nodes = [node("Add", f"v{n} v0", f"v{n + 1}") for n in range(50)]
    path = save(tmp_path / "m.onnx", model(nodes, "v0", "v50"))
    lower = cli("bf16", "audit", path, "--target", "nnpa-z16").out.splitlines()[-1]
    out = tmp_path / "m.lowered.onnx"
    assert lower == f"To lower it: endian bf16 lower {path} -o {out} --no-rounding"


def test_audit(cli, tmp_path):
    done = cli("bf16", "audit", save(tmp_path / "m.onnx", dropout_gradient(15)))
    assert done.code == 1
    assert (
        "Where does not take bfloat16" in done.out and "Backward > DropoutGrad > Where" in done.out
    )
    assert "\n1 node with bfloat16: 1 refused. Opset 16 would do.\n" in done.out
    assert cli("bf16", "audit", save(tmp_path / "m.onnx", where(16)), "--target=onnx").code == 0
    assert cli("bf16", "audit", CASES / "mlp.onnx").out == "No node touches bfloat16.\n"


@pytest.mark.endian("little")  # It starts a Python.
def test_an_audit_does_not_end_on_ok_for_a_model_that_does_not_load(cli, tmp_path):
    runtime()
    done = cli(
        "bf16", "audit", save(tmp_path / "m.onnx", model([node("Pow", "x x", "y")], "x", "y"))
    )
    assert done.code == 1 and "1 ok.\nBut the installed onnxruntime cannot load" in done.out


def test_weights_that_float16_flushes_are_named(cli, tmp_path):
    source = model([node("Add", "x eps", "y")], "x", "y", [tensor("eps", np.array([1e-12], bf16))])
    path = save(tmp_path / "m.onnx", source)
    done = cli("bf16", "lower", path, "-o", tmp_path / "out.onnx", "--to=float16")
    assert "flushes 1 of the weights' values to zero ('eps')" in done.out
    with pytest.warns(UserWarning, match="'eps'"):
        lower_bf16(source, to="float16")


@pytest.mark.parametrize("to", ["float32", "float16"])
def test_the_bare_runtime_folds_no_lowered_constant_wrongly(to):
    """With its default options, which on s390x exchange the neighbours of what it folds."""
    nodes = [
        node("Mul", "a a", "square"),
        node("Transpose", "a", "same"),
        node("Add", "square same", "sum"),
        node("Cast", "sum", "wide", to=FLOAT),
        node("Add", "x wide", "y"),
    ]
    weight = tensor("a", np.arange(1, 5).astype(bf16))
    source = model(nodes, [value("x", FLOAT)], [value("y", FLOAT)], [weight])
    data = lower_bf16(source, to=to).SerializeToString()
    session = runtime().InferenceSession(data, providers=["CPUExecutionProvider"])
    assert session.run(None, {"x": np.zeros(4, np.float32)})[0].tolist() == [2, 6, 12, 20]


def test_where_keeps_the_sign_of_zero():
    source = model([node("Where", "c x w", "y")], [value("c", 9), value("x"), value("w")], "y")
    x, w = np.array([-0.0, 0, -np.inf, 1, 1], bf16), np.array([1, 1, 1, -0.0, 1e-40], bf16)
    chosen = np.array([True, True, True, False, False])
    (y,) = run_bare(lower_bf16(source), c=chosen, x=x, w=w)
    assert y.view(np.uint16).tolist() == [0x8000, 0, 0xFF80, 0x8000, 1]


def test_audit_as_json(cli, tmp_path):
    report = json.loads(cli("bf16", "audit", save(tmp_path / "m.onnx", where(15)), "--json").out)
    (entry,) = report.pop("nodes")
    expected = {"target": "onnx", "opset": 15, "lowest_opset": 16, "tensors": []}
    assert report == expected | {"ok": False, "load_error": None}
    assert (entry["name"], entry["op_type"], entry["verdict"]) == ("y", "Where", "refused")
    assert sorted(entry["problems"][0]) == ["cause", "fix", "lowest_opset", "path", "reason"]


def test_audit_for_nnpa(cli, tmp_path):
    name = "w\x1b[2J"
    source = model(
        [node("Relu", name, "y")], [], [value("y", FLOAT)], [tensor(name, np.float32([1e12]))]
    )
    arguments = "bf16", "audit", save(tmp_path / "m.onnx", source), "--target", "nnpa-z16"
    done = cli(*arguments)
    assert (done.code, "\x1b" in done.out) == (1, False)
    assert done.out.endswith("1 node: 1 nnpa. 1 weight out of DLFLOAT16's range.\n")
    assert json.loads(cli(*arguments, "--json").out)["tensors"] == [
        {"name": name, "type": "FLOAT", "shape": [1], "overflow": 1, "flushed": 0}
    ]


def test_ops_marks_what_the_opset_added(cli):
    rows = [line.split() for line in cli("bf16", "ops", "--opset", 16).out.splitlines()]
    marks = {row[0]: row[1] for row in rows if row}
    assert [marks[name] for name in ("Where", "Add", "Conv")] == ["added", "yes", "no"]
    report = json.loads(cli("bf16", "ops", "--opset", 14, "--json").out)
    added = {each["name"] for each in report["operators"] if each["added"]}
    assert added == {"BatchNormalization", "CumSum", "Trilu"}


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["ops", "--opset", 0],
        ["audit", "missing.onnx"],
        ["audit", CASES / "mlp.onnx", "--provider", "A"],
    ],
)
def test_bad_usage(cli, arguments):
    done = cli("bf16", *arguments)
    assert (done.code, done.out) == (2, "")
    assert "error:" in done.err
