"""Verdicts that come from the whole file. The rules are those of real writers."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from endian.models import check, repair
from endian.serialization import ort
from tests.models.damage.build import little, model, raw, swapped, tensor_bytes, typed, weights
from tests.support import CASES, save

END = np.iinfo(np.int64).max
LARGE = {f"w{at}": weights(64 << at, seed=at) for at in range(4)}
# Alone, each of these says little, reversed or not.
SMALL = {"end": [END], "start": [-END - 1], "one": [1], "two": [2], "sizes": [3, 384]}
SMALL = {name: np.array(values) for name, values in SMALL.items()}
SMALL |= {f"c{at}": np.float32([value]) for at, value in enumerate([0.5, 2, 1e-5, 0.0123457])}
HALVES = {"pair": np.float16([0.25, 3]), "odd": np.float16([0.25, 3, 1])}
SINGLES = {f"h{at}": np.float16([value]) for at, value in enumerate([1, 0.5, 2, -1e4, 1.414])}


def reversing(arrays, is_hit):
    return [raw(name, a, a.itemsize * is_hit(a)) for name, a in arrays.items()]


def exchanged(array):
    even = array.size // 2 * 2
    return np.append(array[:even].reshape(-1, 2)[:, ::-1], swapped(array[even:]))


def mends(tmp_path, data, arrays, **options):
    """Whether the copy holds `arrays`, and the result of the repair."""
    (tmp_path / "in").write_bytes(data if isinstance(data, bytes) else data.SerializeToString())
    result = repair(tmp_path / "in", tmp_path / "out", load=False, **options)
    return tensor_bytes(tmp_path / "out") == {k: little(a) for k, a in arrays.items()}, result


@pytest.mark.parametrize(
    ("rule", "is_hit"),
    [
        ("every tensor", lambda a: True),
        ("every tensor of 128 bytes or more", lambda a: a.nbytes >= 128),
        ("every tensor of 1,024 bytes or more", lambda a: a.nbytes >= 1024),
        ("every FLOAT tensor", lambda a: a.dtype == np.float32),
    ],
)
def test_the_rule_decides_the_rest(tmp_path, rule, is_hit):
    arrays = LARGE | SMALL | {f"v{at}": weights(999, seed=at) for at in range(5, 9)}
    is_exact, result = mends(tmp_path, model(reversing(arrays, is_hit)), arrays)
    assert (is_exact, result.is_whole, result.rule) == (True, True, rule)


def test_a_rule_of_storage(tmp_path):
    kept = [typed(f"t{n}", TensorProto.INT64, "int64_data", [n]) for n in (1, 5, 128)]
    nodes = [helper.make_node("Constant", [], ["k"], value=raw("", weights(64)))]
    proto = model(reversing(LARGE | SMALL, lambda a: True) + kept, nodes)
    report = check(proto.SerializeToString())
    assert {each.name for each in report.damaged} == set(LARGE | SMALL)
    (end,) = (each for each in report.damaged if each.name == "end")
    assert end.evidence == (
        "reversed at width 8, like every tensor among the raw initializers: stored -129; "
        f"reversed {END}"
    )


def test_one_damaged_tensor_is_no_rule(tmp_path):
    arrays = {"w": weights(64), "doubt": np.array([-129])}
    is_exact, result = mends(tmp_path, model(reversing(arrays, lambda a: a.size > 1)), arrays)
    assert is_exact and not result.is_whole
    assert [step.name for step in result.left] == ["doubt"]


def test_tensors_hit_at_random_give_no_rule():
    arrays = {f"w{at}": weights(64, seed=at) for at in range(12)}
    tensors = [raw(name, a, 4 * (at % 2)) for at, (name, a) in enumerate(arrays.items())]
    report = check(model([*tensors, raw("doubt", np.array([-129]))]).SerializeToString())
    assert (report.rule, len(report.damaged)) == (None, 6)
    assert report.findings[-1].verdict == "unknown"


@pytest.mark.parametrize(("end", "verdict"), [(END, "ok"), (128, "ok"), (-129, "unknown")])
def test_the_end_of_a_slice(end, verdict):
    node = helper.make_node("Slice", ["x", "", "end"], ["y"])
    (found,) = check(model([raw("end", np.array([end]))], [node]).SerializeToString()).findings
    assert found.verdict == verdict
    assert ("to the end" in found.evidence) == (verdict == "unknown")


def saved_as_ort(arrays, *, exchanges):
    def stored(array):
        if array.nbytes >= 128:
            return swapped(array)
        return exchanged(array) if exchanges and array.itemsize == 2 else array

    return ort.from_onnx(model([raw(name, stored(a)) for name, a in arrays.items()]))


@pytest.mark.parametrize("exchanges", [True, False])
def test_single_values_show_whether_an_ort_file_has_neighbours_exchanged(tmp_path, exchanges):
    arrays = LARGE | SMALL | HALVES | SINGLES
    is_exact, result = mends(tmp_path, saved_as_ort(arrays, exchanges=exchanges), arrays)
    assert is_exact and result.is_whole


def test_without_single_values_they_are_suspect(tmp_path):
    arrays = LARGE | SMALL | {"pair": HALVES["pair"]}
    data = saved_as_ort(arrays, exchanges=True)
    assert [hazard.tensors for hazard in check(data).hazards] == [("pair",)]
    is_exact, result = mends(tmp_path, data, arrays)
    assert not is_exact and [step.name for step in result.left] == ["pair"]
    is_exact, result = mends(tmp_path, data, arrays, suspect="neighbours")
    assert is_exact and result.is_whole


def test_the_runtimes_own_onnx_file_is_suspect(cli, tmp_path):
    damaged, out = CASES / "half.damaged.onnx", tmp_path / "out.onnx"
    checked = cli("check", damaged)
    assert checked.code == 0 and "16-bit tensors are suspect" in checked.out
    left = cli("repair", damaged, "-o", out, "--no-load")
    assert left.code == 1 and "may still be damaged, in 2 tensors" in left.out
    assert cli("repair", damaged, "-o", out, "--no-load", "--suspect=intact").code == 0
    assert out.read_bytes() == damaged.read_bytes()
    assert cli("repair", damaged, "-o", out, "--no-load", "--like", CASES / "half.onnx").code == 0
    assert tensor_bytes(out) == tensor_bytes(CASES / "half.onnx")


def test_a_relative_that_was_tuned_differently(tmp_path):
    arrays = {name: weights(256, np.float16, seed) for seed, name in enumerate("abc")}
    tuned = [raw(k, a.astype("f4") + weights(256, seed=9) / 50) for k, a in arrays.items()]
    good = save(tmp_path / "good.onnx", model([*tuned, raw("one", np.array([1]))]))
    stored = [raw("a", exchanged(arrays["a"])), raw("b", arrays["b"]), raw("c", arrays["c"], 2)]
    proto = model([*stored, raw("one", np.array([1]), 8)])
    is_exact, result = mends(tmp_path, proto, arrays | {"one": np.array([1])}, like=good)
    assert is_exact and result.is_whole


@pytest.mark.parametrize(
    ("relative", "out", "message"),
    [
        ("mlp.damaged.ort", "out", "is no healthy relative"),
        ("half.onnx", "out", "is no relative"),
        ("mlp.onnx", "good", "never overwritten"),
    ],
)
def test_a_wrong_relative_writes_nothing(cli, tmp_path, relative, out, message):
    (tmp_path / "good").write_bytes(data := (CASES / relative).read_bytes())
    options = ["-o", tmp_path / out, "--like", tmp_path / "good"]
    result = cli("repair", CASES / "mlp.damaged.ort", *options)
    assert result.code == 2 and message in result.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"good": data}


def test_damage_that_an_option_makes_is_found_in_the_copy(tmp_path):
    proto = model([raw("w", weights(64))])
    (left,) = mends(tmp_path, proto, {}, tensors={"w": "reversed"})[1].left
    assert left.detail.startswith("in the copy: reversed at width 4")


def reshaping(shape, operator="Reshape"):
    proto = model(
        [raw("shape", np.array(shape))], [helper.make_node(operator, ["x", "shape"], ["y"])]
    )
    proto.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, [6]))
    proto.graph.output.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, None))
    return proto


@pytest.mark.endian("little")  # Each starts a Python.
@pytest.mark.parametrize(
    ("proto", "code", "status"),
    [
        (reshaping([2, 3]), 0, "loads"),
        (reshaping([-1, 4]), 1, "fails"),
        (reshaping([2, 3], "Unheard"), 0, "not tried"),
    ],
    ids=["sound", "impossible shape", "unknown operator"],
)
def test_the_copy_is_loaded(cli, tmp_path, proto, code, status):
    result = cli("repair", save(tmp_path / "m.onnx", proto), "-o", tmp_path / "out", "--json")
    assert (result.code, json.loads(result.out)["loading"]["status"]) == (code, status)


@pytest.mark.endian("little")
def test_shapes_that_the_runtime_put_outside_come_back(tmp_path):
    proto = reshaping(swapped(np.array([2, 3])))
    proto.graph.initializer.append(raw("w", weights(64), 4))
    proto.opset_import.add(domain="com.microsoft.nchwc", version=1)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert repair(tmp_path / "m.onnx", tmp_path / "out.onnx").loading.status == "loads"
    shape, large = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    assert shape == raw("shape", np.array([2, 3])) and large.external_data
    assert tensor_bytes(tmp_path / "out.onnx")["w"] == little(weights(64))


@pytest.mark.parametrize("command", ["check", "repair", "diff"])
def test_a_long_report_is_summed_up(cli, tmp_path, command):
    arrays = {f"layer.{at}.w": weights(64, seed=at) for at in range(50)}
    good, bad = (
        save(tmp_path / f"{hit}.onnx", model(reversing(arrays, lambda a, hit=hit: hit)))
        for hit in (0, 1)
    )
    words = {"check": [bad], "repair": [bad, "-o", good, "--no-load"], "diff": [good, bad]}[command]
    lines = cli(command, *words).out.splitlines()
    assert "50 tensors" in lines[0] and len(lines) < 20
    assert any(line.startswith("50 ") and line.endswith("layer.*.w") for line in lines)
    assert cli(command, *words, "--all").out.count("\nlayer.") == 50
    assert cli(command, *words, "--name", "layer.4?.w").out.count("\nlayer.") == 10
    assert len(json.loads(cli(command, *words, "--json").out)["tensors"]) == 50
