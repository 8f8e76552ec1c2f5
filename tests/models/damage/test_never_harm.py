"""`repair` leaves healthy files alone, and claims no more than it knows."""

import hashlib
import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from onnx import TensorProto, helper

from endian import MalformedError
from endian.models import check, diff, inspect, repair
from endian.serialization import ort
from tests.models.damage.build import little, model, raw, reverse, swapped, tensor_bytes, weights
from tests.serialization.models import external, model_of, value
from tests.serialization.safetensors.build import safetensors_bytes
from tests.support import save

# Each makes a table from small numbers and the bits of its type.
TABLES = {
    "networks": lambda small, bits: (10 << 24) + (small % 256 << 16),
    "fixed point": lambda small, bits: small << bits // 2,
    "left-justified bytes": lambda small, bits: small << bits - 8,
    "left-justified samples": lambda small, bits: small << max(bits - 16, 4),
    "offsets": lambda small, bits: np.cumsum(small) << 12,
    "tags": lambda small, bits: (small << bits - 8) + 1,
    "network order": lambda small, bits: small.astype(f"u{bits // 8}").byteswap(),
    "two halves": lambda small, bits: np.concatenate([small, small << bits - 8]),
}


@st.composite
def tables(draw):
    dtype = np.dtype(draw(st.sampled_from(["i2", "u2", "i4", "u4", "i8", "u8"])))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, most = draw(st.sampled_from([1, 3, 16, 64, 700])), draw(st.sampled_from([9, 127, 999]))
    small = random.integers(1, most, count, np.uint64)
    return TABLES[draw(st.sampled_from(sorted(TABLES)))](small, 8 * dtype.itemsize).astype(dtype)


# Reversed, the smallest are powers of two, and the others are 1.5, 0.25 and -0.75.
smallest = st.lists(st.integers(0x38, 0x48) | st.integers(0xB8, 0xC8), min_size=1)
denormals = (
    smallest | st.lists(st.sampled_from([0xC03F, 0x803E, 0x40BF]), min_size=1, max_size=2)
).map(lambda bits: np.array(bits * 16, np.uint32).view(np.float32))


@pytest.mark.endian("little")  # Hypothesis is slow under emulation.
@given(st.lists(tables() | denormals, min_size=1, max_size=6), st.booleans())
def test_healthy_files_stay_byte_for_byte(tmp_path, arrays, has_floats):
    tensors = [raw(f"t{at}", array) for at, array in enumerate(arrays)]
    source = save(tmp_path / "m.onnx", model(tensors + [raw("w", weights(64))] * has_floats))
    result = repair(source, tmp_path / "out.onnx", load=False)
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()
    assert check(source).ok and (result.ok or not has_floats)


def test_a_table_is_spared_where_only_some_floats_are_reversed():
    table = raw("table", (np.arange(1, 65, dtype=np.int32) << 24))
    floats = [raw(f"w{at}", weights(64, seed=at), 4 * (at % 2)) for at in range(12)]
    report = check(model([table, *floats]).SerializeToString())
    assert (report.findings[0].verdict, len(report.damaged)) == ("unknown", 6)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("width", [2, 4])
def test_an_uncertain_width_is_said(cli, tmp_path, dtype, width):
    good, out = weights(256, dtype), tmp_path / "out"
    source = save(tmp_path / "m", raw("w", good, width))
    result = cli("repair", source, "-o", out)
    assert result.code == 1 and "width is uncertain" in result.out
    for option in f"--suspect=reversed:{width}", f"--like={save(tmp_path / 'g', raw('w', good))}":
        assert cli("repair", source, "-o", out, option).code == 0
        assert tensor_bytes(out) == {"w": little(good)}


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize("fate", ["cut", "reversed later", "reversed first"])
def test_checksums(tmp_path, fate, in_folder):
    good = little(weights(512))
    data = good[:1024] + bytes(1024) if fate == "cut" else reverse(good, 4)
    checksum = hashlib.sha1(data if fate == "reversed first" else good).hexdigest().upper()
    (tmp_path / "m").mkdir()
    (tmp_path / "m/w.bin").write_bytes(data)
    tensor = external("w", TensorProto.FLOAT, [512], location="w.bin", checksum=checksum)
    source = save(tmp_path / "m/m.onnx", model([tensor]))
    source = source.parent if in_folder else source
    result = repair(source, tmp_path / "out", load=False)
    assert not check(source).ok and result.ok == check(tmp_path / "out").ok == (fate != "cut")
    copy = onnx.load(str(result.written[0]), load_external_data=False).graph.initializer[0]
    stated = {entry.key: entry.value for entry in copy.external_data}["checksum"]
    assert stated.lower() == hashlib.sha1(good).hexdigest()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def folders(tmp_path):
    """A healthy folder, and one whose submodels are reversed."""
    for name in "good", "bad":
        dense = little(weights(64, seed=1))
        dense = reverse(dense, 4) if name == "bad" else dense
        shared = model([external("w", TensorProto.FLOAT, [64], location="weights")])
        files = {
            "model.safetensors": safetensors_bytes({"w": ("F32", [64], little(weights(64)))}),
            "2_Dense/model.safetensors": safetensors_bytes({"w": ("F32", [64], dense)}),
            "onnx/deep/a.ONNX": shared.SerializeToString(),
            "onnx/deep/b.onnx": shared.SerializeToString(),
            "onnx/deep/weights": dense,
            **dict.fromkeys(["LICENSE", ".gitattributes", "source.spm", "head.pkl"], b"x"),
            "config.json": b"{}",
        }
        for path, data in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(data)
    return tmp_path / "good", tmp_path / "bad"


def test_a_folder_is_read_and_copied_whole(folders):
    good, bad = folders
    report = check(bad)
    damaged = ["2_Dense/model.safetensors::w", "onnx/deep/a.ONNX::w", "onnx/deep/b.onnx::w"]
    assert [each.name for each in report.damaged] == damaged
    assert [each.name for each in inspect(bad).tensors] == ["w", *damaged]
    assert ["head.pkl was not read" in hazard.text for hazard in report.hazards] == [True]
    assert repair(bad, bad / "out", load=False).ok
    assert contents(bad / "out") == contents(good)
    with pytest.raises(MalformedError, match="never overwritten"):
        repair(bad, bad / "2_Dense", load=False)
    assert diff(good, bad / "out").ok
    (bad / "out/config.json").write_text("[]")
    assert [each.name for each in diff(good, bad / "out").metadata] == ["file config.json"]


@pytest.mark.parametrize("flaw", ["pointer", "missing", "link"])
def test_a_folder_that_lacks_weights_or_links_outside_is_refused(cli, folders, tmp_path, flaw):
    good, bad = folders
    if flaw == "pointer":
        (good / "2_Dense/model.safetensors").write_text(
            "version https://git-lfs.github.com/spec/v1"
        )
    elif flaw == "missing":
        (good / "onnx/deep/weights").unlink()
    else:
        (good / "notes").symlink_to(bad / "LICENSE")
    assert cli("repair", good, "-o", tmp_path / "out").code == 2
    assert not (tmp_path / "out").exists()


def regressor(coefficients, **more):
    node = helper.make_node(
        "LinearRegressor", ["x"], ["y"], domain="ai.onnx.ml", coefficients=coefficients, **more
    )
    proto = model_of([node], [value("x", 1, [1, 4])], [value("y", 1, [1, 1])])
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    return proto


@pytest.mark.parametrize("write", [onnx.ModelProto.SerializeToString, ort.from_onnx])
def test_weights_in_onnx_ml_attributes_count(tmp_path, write):
    good = np.float32([0.51, -1.27, 0.033, 2.9])
    (tmp_path / "bad").write_bytes(write(regressor(swapped(good).tolist())))
    assert [each.name for each in check(tmp_path / "bad").damaged] == ["y::coefficients"]
    assert not diff(write(regressor(good.tolist())), tmp_path / "bad").ok
    assert repair(tmp_path / "bad", tmp_path / "out", load=False).ok
    assert (tmp_path / "out").read_bytes() == write(regressor(good.tolist()))


@pytest.mark.parametrize("write", [onnx.ModelProto.SerializeToString, ort.from_onnx])
def test_diff_reports_metadata_and_nodes(cli, tmp_path, write):
    a, b = regressor([1.0]), regressor([1.0], post_transform="LOGISTIC")
    b.metadata_props.add(key="labels", value="b,a")
    (tmp_path / "a").write_bytes(write(a))
    (tmp_path / "b").write_bytes(write(b))
    result = cli("diff", tmp_path / "a", tmp_path / "b", "--json")
    names = [each["name"] for each in json.loads(result.out)["metadata"]]
    assert (result.code, names) == (1, ["labels", "node y"])


def test_diff_reports_a_node_in_the_subgraph_of_an_ort_file():
    def build(operator):
        inner = helper.make_node(operator, ["x"], ["t"])
        branch = helper.make_graph([inner], "branch", [], [value("t", 1, [4])])
        node = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
        inputs = [value("x", 1, [4]), value("c", TensorProto.BOOL, [])]
        return ort.from_onnx(model_of([node], inputs, [value("y", 1, [4])]))

    names = [each.name for each in diff(build("Neg"), build("Abs")).metadata]
    assert names == ["node y::else_branch::t", "node y::then_branch::t"]
    assert diff(build("Neg"), build("Neg")).ok


@pytest.mark.parametrize("width", [0, 4])
def test_single_bytes_may_have_moved_if_all_data_was_swapped_as_words(tmp_path, width):
    def build(floats, codes):
        return model(
            [raw("scales", weights(64), floats), raw("codes", np.arange(64, dtype="i1"), codes)]
        )

    source, good = save(tmp_path / "m", build(4, width)), save(tmp_path / "good", build(0, 0))
    assert [step.name for step in repair(source, tmp_path / "out", load=False).left] == ["codes"]
    for option in {"like": good}, {"suspect": "reversed:4" if width else "reversed"}:
        assert repair(source, tmp_path / "out", load=False, **option).ok
        assert (tmp_path / "out").read_bytes() == good.read_bytes()


def swapped_as_words(path, arrays, width):
    return save(path, model([raw(name, array, width) for name, array in arrays.items()]))


CURVE = np.linspace(0.1, 1, 256)
WITNESSES = {
    "a short odd tensor": weights(3, seed=1),
    "a long odd tensor": weights(5001, seed=1),
    "a 16-bit tail": weights(258, np.float16),
    "a curve": CURVE.astype(np.float32),
    "a 16-bit curve": CURVE.astype(np.float16),
}


@pytest.mark.parametrize("witness", WITNESSES)
@pytest.mark.parametrize("others", [1, 12])
def test_one_tensor_shows_that_all_were_swapped_as_64_bit_words(tmp_path, witness, others):
    arrays = {f"w{at}": weights(256, seed=at) for at in range(others)}
    arrays |= {"witness": WITNESSES[witness], "doubles": weights(64, np.float64)}
    source, out = swapped_as_words(tmp_path / "m", arrays, 8), tmp_path / "out"
    assert "'witness' suggest that width" in check(source).findings[0].evidence
    for options, is_confirmed in ({}, False), ({"suspect": "reversed:8"}, True):
        assert repair(source, out, load=False, **options).ok == is_confirmed
        assert tensor_bytes(out) == {name: little(array) for name, array in arrays.items()}


def test_reversed_last_values_outvote_one_that_looks_untouched(tmp_path):
    arrays = {f"w{at}": weights(255, seed=at) for at in range(3)}
    arrays["w0"][-1:] = swapped(np.float32([0.0123]))
    assert repair(swapped_as_words(tmp_path / "m", arrays, 4), tmp_path / "out", load=False).ok
    assert tensor_bytes(tmp_path / "out") == {name: little(a) for name, a in arrays.items()}


@pytest.mark.parametrize("told_by", ["suspect", "like"])
def test_64_bit_words_that_no_tensor_shows_are_undone_when_told(tmp_path, told_by):
    arrays = {"single": weights(256), "half": weights(256, np.float16)}
    tuned = [raw(name, a + weights(256, a.dtype, seed=9) / 50) for name, a in arrays.items()]
    options = {"suspect": "reversed:8", "like": save(tmp_path / "tuned", model(tuned))}
    source, out = swapped_as_words(tmp_path / "m", arrays, 8), tmp_path / "out"
    result = repair(source, out, load=False, **{told_by: options[told_by]})
    assert result.ok and not result.hazards
    assert tensor_bytes(out) == {name: little(array) for name, array in arrays.items()}


def test_single_bytes_are_suspect_once_floats_are_said_to_be_64_bit_words(tmp_path):
    arrays = {"scales": weights(64), "codes": np.arange(64, dtype="i1")}
    arrays["doubles"] = weights(64, np.float64)
    source, out = swapped_as_words(tmp_path / "m", arrays, 8), tmp_path / "out"
    result = repair(source, out, tensors={"*": "reversed:8"}, load=False)
    assert [step.name for step in result.left] == ["codes"]
    assert repair(source, out, suspect="reversed:8", load=False).ok
    assert tensor_bytes(out) == {name: little(array) for name, array in arrays.items()}
