import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto, helper

from tests.models.damage.build import (
    entries,
    finding,
    little,
    model,
    outputs,
    raw,
    reverse,
    sparse,
    swapped,
    tensor_bytes,
    typed,
    weights,
)
from tests.support import CASES


@pytest.fixture
def repair(cli, tmp_path):
    """Repair a proto or bytes. The result also has the new file's `data`."""

    def run(proto, *options):
        source, out = tmp_path / "in.onnx", tmp_path / "out.onnx"
        source.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        result = cli("repair", source, "-o", out, "--no-load", *options)
        result.data = out.read_bytes() if out.exists() else None
        return result

    return run


@pytest.mark.parametrize("name", ["mlp.damaged.ort", "mlp.damaged.onnx"])
def test_real_damage_repairs_to_the_source(cli, tmp_path, name):
    out = tmp_path / name
    result = cli("repair", CASES / name, "-o", out, "--json")
    assert result.code == 0
    assert set(entries(result)) == {"order", "w1", "b1", "w2"}
    assert tensor_bytes(out) == tensor_bytes(CASES / "mlp.onnx")
    assert entries(cli("repair", out, "-o", tmp_path / "again", "--json", "--no-load")) == {}
    feeds = {"x": weights(16).reshape(1, 16)}
    assert little(outputs(out, feeds)[0]) == little(outputs(CASES / "mlp.onnx", feeds)[0])


def test_no_other_byte_of_an_ort_file_changes(cli, tmp_path):
    expected = (CASES / "mlp.damaged.ort").read_bytes()
    source = tensor_bytes(CASES / "mlp.onnx")
    for name, width in {"order": 8, "w1": 4, "b1": 4, "w2": 4}.items():
        expected = expected.replace(reverse(source[name], width), source[name])
    cli("repair", CASES / "mlp.damaged.ort", "-o", tmp_path / "once.ort", "--no-load")
    cli("repair", tmp_path / "once.ort", "-o", tmp_path / "twice.ort", "--no-load")
    assert (tmp_path / "once.ort").read_bytes() == expected
    assert (tmp_path / "twice.ort").read_bytes() == expected


@pytest.mark.parametrize("name", ["mlp.onnx", "half.onnx", "sparse_add.onnx"])
def test_a_healthy_file_is_copied(repair, name):
    data = (CASES / name).read_bytes()
    result = repair(data)
    assert (result.code, result.data) == (0, data)
    assert "0 tensors repaired" in result.out


def test_every_kind_that_values_reveal(repair):
    def build(damaged):
        def widened(narrow, wide):
            with np.errstate(invalid="ignore"):
                return (swapped(narrow) if damaged else narrow).astype(wide)

        indices = raw("", np.arange(0, 80, 2), 8 * damaged)
        return model(
            [
                raw("large", weights(500_001), 4 * damaged),
                raw("half", weights(99, np.float16), 2 * damaged),
                raw("wrong width", weights(64, np.float64), 2 * damaged),
                raw("complex", weights(128).view(np.complex64), 4 * damaged),
                raw("from bfloat16", widened(weights(999, bfloat16), np.float32)),
                raw("from int32", widened(np.arange(-300, 300, dtype=np.int32), np.int64)),
                raw("intact", weights(64)),
            ],
            sparse=[sparse(raw("s", weights(40), 4 * damaged), indices, [80])],
        )

    assert (
        repair(build(True), "--tensor=from int32=widened:int32").data
        == build(False).SerializeToString()
    )


def test_values_that_became_nan_before_widening(repair):
    # 1.1230 reversed is the signalling NaN 0x7d3c; 1.1240 reversed is the quiet 0x7f3c.
    def build(nan):
        rest = swapped(weights(200, np.float16)).astype(np.float32)
        return raw("w", np.append(rest[~np.isnan(rest)].view(np.uint32), np.uint32(nan)).view("f4"))

    exact = repair(build(0x7FA78000))
    assert exact.data.endswith(little(np.float32([1 + 0x7D / 1024])))
    assert "may each have lost" not in exact.out
    assert "1 of its values had become NaN" in repair(build(0x7FE78000)).out


def nested(tensor):
    """`tensor` under every kind of length, between bytes that protobuf would not write itself."""
    constant = helper.make_node("Constant", [], ["c"], value=tensor)
    inner = helper.make_graph([constant], "inner", [], [])
    node = helper.make_node("If", ["x"], ["y"], then_branch=inner, else_branch=inner)
    unknown = bytes.fromhex("f807 8100")
    return unknown + model([tensor, raw("after", weights(8))], [node]).SerializeToString() + unknown


@pytest.mark.parametrize(
    ("element", "field", "values"),
    [
        (TensorProto.INT64, "int64_data", np.arange(-3, 20)),
        (TensorProto.INT64, "int64_data", np.arange(3000)),
        (TensorProto.INT32, "int32_data", np.arange(-50, 50, dtype=np.int32)),
        (TensorProto.UINT32, "uint64_data", np.arange(100, dtype=np.uint32)),
        (TensorProto.FLOAT16, "int32_data", weights(100, np.float16).view(np.uint16)),
        (TensorProto.FLOAT, "float_data", np.arange(1, 50, dtype=np.float32)),
    ],
)
def test_typed_fields_keep_their_form(repair, element, field, values):
    damaged = typed("w", element, field, swapped(values).tolist())
    result = repair(nested(damaged), "--unknown=reversed")
    assert result.data == nested(typed("w", element, field, values.tolist()))


def test_unpacked_and_split_fields(repair):
    def varint(value):
        return TensorProto(dims=[value]).SerializeToString()[1:]

    def int64s(values):
        packed = TensorProto(int64_data=values[1:3]).SerializeToString()
        head = TensorProto(dims=[4], data_type=7).SerializeToString()
        return b"\x38" + varint(values[0]) + head + packed + b"\x3a\x00\x38" + varint(values[3])

    def floats(order):
        units = (value.to_bytes(4, order) for value in (0x3FC00000, 0xC0000000))
        return bytes.fromhex("0802 1001") + b"".join(b"\x25" + unit for unit in units)

    values = np.array([3, 258, -2, 7])
    assert repair(int64s(swapped(values).tolist()), "--unknown=reversed").data == int64s(
        values.tolist()
    )
    assert repair(floats("big"), "--unknown=reversed").data == floats("little")


def test_entries_reversed_at_their_own_width(repair):
    damaged = typed("w", TensorProto.INT16, "int32_data", [0x01000000, 0x02010000, -0x01000001])
    healthy = typed("w", TensorProto.INT16, "int32_data", [1, 258, -2])
    assert repair(nested(damaged)).data == nested(healthy)
    overrides = f"--tensor=*={finding(damaged).damage}"
    assert repair(damaged, overrides).data == healthy.SerializeToString()


def test_neighbours_when_told(cli, tmp_path):
    out = tmp_path / "half.onnx"
    assert (
        cli(
            "repair", CASES / "half.damaged.onnx", "-o", out, "--tensor=*=neighbours", "--no-load"
        ).code
        == 0
    )
    assert tensor_bytes(out) == tensor_bytes(CASES / "half.onnx")


@pytest.mark.parametrize(
    ("kind", "element", "before", "after"),
    [
        ("reversed", TensorProto.INT16, "0001 0102 fffe", "0100 0201 feff"),
        ("reversed:4", TensorProto.INT16, "0102 0304 0506", "0403 0201 0506"),
        ("reversed:2", TensorProto.INT8, "01 02 03", "02 01 03"),
        ("Neighbors", TensorProto.INT16, "2600 0100 001d", "0100 2600 1d00"),
        ("widened:int16", TensorProto.INT32, "00010000 fffeffff", "01000000 feffffff"),
        ("halves", TensorProto.COMPLEX64, "00000040 0000803f", "0000803f 00000040"),
        (
            "reversed:16",
            TensorProto.COMPLEX128,
            bytes(range(16)).hex(),
            bytes(range(16))[::-1].hex(),
        ),
        ("intact", TensorProto.FLOAT, "3fc00000 c0000000", "3fc00000 c0000000"),
    ],
)
def test_each_kind_by_name(repair, kind, element, before, after):
    def build(text):
        data = bytes.fromhex(text)
        size = {3: 1, 5: 2, 6: 4, 1: 4, 14: 8, 15: 16}[element]
        return TensorProto(name="a=[b]", data_type=element, dims=[len(data) // size], raw_data=data)

    result = repair(build(before), "--tensor", f"a=[b]={kind}")
    assert (result.code, result.data) == (0, build(after).SerializeToString())


def test_undecided_tensors_are_listed_and_left(repair):
    def build(width):
        return model([raw("flag", np.array([1]), width), raw("bytes", np.arange(4, dtype=np.int8))])

    result = repair(build(8), "--json")
    assert (result.code, result.data) == (0, build(8).SerializeToString())
    assert entries(result)["flag"]["outcome"] == "undecided"
    assert repair(build(8), "--unknown", "reversed").data == build(None).SerializeToString()
    assert repair(build(8), "--tensor", "*=reversed").data == build(None).SerializeToString()
    overridden = repair(build(8), "--tensor", "*=reversed", "--tensor", "flag=intact")
    assert overridden.data == build(8).SerializeToString()


def test_narrowed_values_are_reported_as_lost(repair):
    zeroed = typed("z", TensorProto.INT16, "int32_data", [0, 0, -1])
    assert "the values are lost" in repair(model([zeroed])).out
    indices = typed("", TensorProto.INT16, "int32_data", [0, 0, 0])

    def build(width):
        return model([zeroed, raw("w", weights(64), width)], sparse=[lost])

    lost = sparse(raw("s", weights(3)), indices, [9])
    result = repair(build(4), "--tensor", "z=narrowed", "--json")
    assert (result.code, result.data) == (1, build(None).SerializeToString())
    outcomes = {name: entry["outcome"] for name, entry in entries(result).items()}
    assert outcomes == {"z": "lost", "w": "repaired", "s::indices": "lost"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("weigths=reversed", "did you mean 'weights'"),
        ("weights", "NAME=KIND"),
        ("weights=flipped", "not a kind of damage"),
        ("weights=reversed:3", "2, 4, 8 or 16"),
        ("weights=halves", "not complex"),
        ("*=halves", "no tensor that matches"),
        ("weights=widened:int16", "cannot have been widened"),
        ("weights=widened:float16", "some values do not fit"),
        ("bytes=reversed", "give a width"),
    ],
)
def test_a_wrong_option_writes_nothing(repair, option, message):
    proto = model([raw("weights", weights(8)), raw("bytes", np.ones(2, np.int8))])
    result = repair(proto, "--tensor", option)
    assert (result.code, result.data) == (2, None)
    assert message in result.err
