import gc
import gzip
import io
import os
import pickle
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import ModelProto, TensorProto, helper

import endian
from endian import ElementType, Limits
from endian.models import diff
from endian.serialization import open_model
from tests.oracle import codes_of, field, varint
from tests.serialization.models import int16, model_of, nested_ifs, raw, sparse
from tests.support import CASES


def values(source, **options):
    with open_model(source, **options) as model:
        return {key: tensor.numpy().tolist() for key, tensor in model.items()}


def graph_with(tensor):
    return helper.make_graph([], "inner", [], [], [tensor])


def test_every_place_that_a_tensor_can_sit():
    holder = helper.make_node(
        "Op",
        [],
        ["y", "second"],
        value=int16("ignored", 3),
        many=[int16("", 4), int16("", 5)],
        then_branch=graph_with(int16("w", 6)),
        bodies=[graph_with(int16("w", 7))],
        thin=sparse(int16("", 8), [1], [2]),
        thins=[sparse(int16("", 9), [0], [1])],
    )
    model = model_of(
        [holder], dense=[int16("a::b ü\n", 1)], sparse=[sparse(int16("s", 2), [0], [1])]
    )
    model.training_info.add(
        initialization=graph_with(int16("w", 10)), algorithm=graph_with(int16("w", 11))
    )
    body = helper.make_node("If", [], ["z"], else_branch=graph_with(int16("w", 12)))
    default = helper.make_attribute("bias", int16("", 13)).SerializeToString()
    function = field(1, b"F") + field(7, body.SerializeToString()) + field(11, default)
    assert values(model.SerializeToString() + field(25, function)) == {
        "a::b ü\n": [1],
        "s": [2],
        "y::value": [3],
        "y::many[0]": [4],
        "y::many[1]": [5],
        "y::then_branch::w": [6],
        "y::bodies[0]::w": [7],
        "y::thin": [0, 8],
        "y::thins[0]": [9],
        "training_info[0]::initialization::w": [10],
        "training_info[0]::algorithm::w": [11],
        "F::z::else_branch::w": [12],
        "F::bias": [13],
    }


def test_initializers_keep_their_names_and_other_keys_are_numbered():
    nodes = [helper.make_node("Constant", [], ["y"], value=int16("", 1))]
    dense = [int16("y::value", 2), int16("w", 3), int16("w", 4), int16("w#2", 5)]
    found = values(model_of(nodes, dense=dense).SerializeToString())
    assert found == {"y::value": [2], "w": [3], "w#3": [4], "w#2": [5], "y::value#2": [1]}


def test_views_outlive_the_file_and_hold_it_no_longer(tmp_path):
    path = tmp_path / "Mon Modèle.ONNX"
    weights = raw("w", ElementType.INT16, [2, 50_000], "0201" * 100_000)
    path.write_bytes(model_of(dense=[weights]).SerializeToString())
    with open_model(str(path)) as model:
        tensor = model["w"]
        assert (tensor.name, tensor.type, tensor.shape) == ("w", ElementType.INT16, (2, 50_000))
        assert tensor.sparse() is None and "x" not in model and len(model) == 1
        view = tensor.numpy(copy=False)
        assert np.shares_memory(view, tensor.numpy(copy=False)) == (sys.byteorder == "little")
    assert not view.flags.writeable and (view == 258).all() and (tensor.numpy() == 258).all()
    with pytest.raises(ValueError, match="closed"):
        model["w"]
    del tensor, view
    gc.collect()
    assert str(path) not in map(os.path.realpath, Path("/proc/self/fd").iterdir())


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_buffers(kind):
    assert values(kind(int16("w").SerializeToString())) == {"w": [258]}


def test_nan_payloads_survive_in_typed_fields():
    single = field(1, 2) + field(2, 1) + field(4, bytes.fromhex("0100807f 4523c1ff"))
    double = field(2, 11) + field(10, bytes.fromhex("010000000000f07f"))
    assert codes_of(open_model(single)[""].numpy()) == [0x7F800001, 0xFFC12345]
    assert codes_of(open_model(double)[""].numpy()) == [0x7FF0000000000001]


def test_a_long_typed_field():
    numbers = [0, 1, -1, 127, 128, 2**35, -(2**63), 2**63 - 1] * 20_000
    data = b"".join(map(varint, numbers[:8])) * 20_000
    assert values(field(1, len(numbers)) + field(2, 7) + field(7, data))[""] == numbers


UNKNOWN = [
    field(99, 5),
    field(98, b"abc"),
    b"\x8d\x06abcd",
    b"\x9b\x06\x10\x07\x9c\x06",
    field(9, 1),
]


@given(
    st.lists(st.integers(-(2**31), 2**31 - 1), min_size=1, max_size=6),
    st.sampled_from(["INT32", "INT64", "FLOAT"]),
    st.data(),
)
def test_unusual_encodings_read_as_protobuf_reads_them(numbers, name, data):
    number = TensorProto.DESCRIPTOR.fields_by_name[ElementType[name].field].number
    parts = [field(8, b"old"), field(2, 3), field(1, varint(1)), field(1, len(numbers))]
    for each in numbers:
        encoded = struct.pack("<f", each) if name == "FLOAT" else varint(each)
        unpacked = varint(number << 3 | (5 if name == "FLOAT" else 0)) + encoded
        parts.append(data.draw(st.sampled_from([unpacked, field(number, encoded)])))
        parts.append(data.draw(st.sampled_from(UNKNOWN)))
    parts += [field(2, int(ElementType[name])), field(8, b"w"), field(14, 7)]
    cut = data.draw(st.integers(0, len(parts)))
    halves = field(5, b"".join(parts[:cut])) + field(5, b"".join(parts[cut:]))
    node = field(5, halves + field(1, b"value")) + field(2, b"y")
    encoded = field(7, field(1, node)) + field(7, field(5, int16("late").SerializeToString()))

    graph = ModelProto.FromString(encoded).graph
    tensor = graph.node[0].attribute[0].t
    assert list(tensor.dims) == [1, len(numbers)] and graph.initializer[0].name == "late"
    expected = [list(getattr(tensor, ElementType[name].field))]
    assert values(encoded) == {"late": [258], "y::value": expected}


TWO_INT16 = field(1, 2) + field(2, 5)
NAME, DATA = field(8, b"w"), field(9, b"\2\1\4\3")


@pytest.mark.parametrize(
    ("rest", "key", "expected"),
    [
        (NAME + DATA, "w", [258, 772]),
        (NAME + DATA + field(2, 4), "w", [258, 772]),
        (NAME + DATA + field(1, 1), "w", [[258], [772]]),
        (NAME + DATA + field(8, b"later"), "later", [258, 772]),
        (NAME + field(9, b"") + field(5, b"\1\2"), "w", [1, 2]),
        (NAME + field(5, b"\1\2") + field(9, b""), "w", [1, 2]),
        (DATA, "", [258, 772]),
    ],
)
def test_a_tensor_that_starts_like_an_earlier_one(rest, key, expected):
    tensors = TWO_INT16 + field(8, b"first") + field(9, bytes(4)), TWO_INT16 + rest
    encoded = field(7, b"".join(field(5, tensor) for tensor in tensors))
    assert values(encoded) == {"first": [0, 0], key: expected}
    assert open_model(encoded)[key].type == TensorProto.FromString(tensors[1]).data_type


def test_a_node_that_ends_like_an_earlier_one():
    """The second node's name swallows the start of what, in the first, is a plain attribute."""
    holder = field(5, field(1, b"value") + field(5, int16("").SerializeToString()))
    plain = field(5, field(4, holder))
    nodes = field(2, b"x") + plain, field(2, b"y") + field(3, plain[:4]) + plain[4:]
    encoded = field(7, b"".join(field(1, node) for node in nodes))
    assert ModelProto.FromString(encoded).graph.node[1].attribute[0].HasField("t")
    assert values(encoded) == {"y::value": [258]}


def test_an_attribute_whose_tag_is_padded():
    attribute = field(5, field(1, b"value") + field(5, int16("").SerializeToString()))
    nodes = field(2, b"x"), field(2, b"y") + b"\xaa\0" + attribute[1:]
    assert values(field(7, b"".join(field(1, node) for node in nodes))) == {"y::value": [258]}


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, b"x")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n", "git lfs pull"),
        (gzip.compress(b"model"), "gzip archive"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
        (b"m.onnx".ljust(257, b"\0") + b"ustar", "tar archive"),
        (zipped("m/data.pkl", "m/constants.pkl"), "TorchScript.*weights reversed"),
        (zipped("m/archive_format", "m/data/weights/0"), "torch.export.*weights reversed"),
        (zipped("m/data.pkl", "m/data/0"), "state dict from torch.save loads correctly"),
        (b'{"learner":{"attributes":{}}}', "XGBoost.*loads correctly"),
        (b"{L\0\0\0\0\0\0\0\7learner{L", "XGBoost.*loads correctly"),
        (b"\x89HDF\r\n\x1a\n", "HDF5.*loads correctly"),
        (b"IxF2\x40\0\0\0", "faiss"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (pickle.dumps({}), "pickle.*joblib.load"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"ir_version: 8\ngraph {}\n", "text"),
        (field(1, 8), "neither a graph nor a tensor's type"),
        (model_of(dense=[int16("w")]).SerializeToString()[:-9], "cut short"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_files_are_named(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(endian.EndianError, match=f"m.onnx: .*{message}"):
        open_model(tmp_path / "m.onnx")


def test_a_tensor_whose_name_looks_like_an_identifier():
    assert values(field(1, 1) + field(8, b"ORTM") + field(2, 2) + field(9, b"\7")) == {"ORTM": [7]}


def test_nesting_is_limited():
    assert values(nested_ifs(30)) == {"y::g::" * 30 + "w": [258]}
    with pytest.raises(endian.LimitError, match="max_depth"):
        open_model(nested_ifs(5000))
    assert len(values(nested_ifs(40), limits=Limits(max_depth=40))) == 1
    with pytest.raises(endian.LimitError):
        open_model(nested_ifs(5000), limits=Limits(max_depth=5000))


def test_a_small_file_that_claims_a_terabyte():
    claim = sparse(int16("s"), [0], [2**39])
    model = open_model(
        model_of(dense=[raw("w", 2, [2**40], "00")], sparse=[claim]).SerializeToString()
    )
    with pytest.raises(endian.MalformedError, match=r"'w'.*needs 1,099,511,627,776 bytes"):
        model["w"].numpy()
    with pytest.raises(endian.LimitError, match=r"'s'.*max_dense_bytes"):
        model["s"].numpy()
    assert model["s"].sparse().values.tolist() == [258]


def test_keys_cannot_outgrow_the_file():
    node = field(2, b"y" * 50_000) + field(5, field(10, field(2, 1)) * 10_000)
    with pytest.raises(endian.LimitError, match="max_expansion"):
        open_model(field(7, field(1, node)))


@pytest.mark.parametrize("name", ["mlp.onnx", "mlp.damaged.onnx", "mlp.damaged.ort"])
def test_a_small_model_can_be_sent_to_another_process(name):
    with open_model(CASES / name) as model:
        sent = pickle.loads(pickle.dumps(model))
        assert sent["w1"].numpy().tobytes() == model["w1"].numpy().tobytes()


def test_arrays_survive_saving_over_their_file(tmp_path):
    dense = [raw("w", ElementType.INT16, [2, 50_000], "0201" * 100_000)]
    path = tmp_path / "m.onnx"
    path.write_bytes(
        model_of(dense=dense, sparse=[sparse(int16("s"), [1], [2])]).SerializeToString()
    )
    with open_model(path) as model:
        tensor = model["w"]
        arrays = [tensor.numpy(), np.asarray(tensor), tensor[1], model["s"].sparse().values]
    assert (tensor.dtype, tensor.nbytes) == (np.int16, 200_000)
    path.write_bytes(b"")
    assert all((array == 258).all() for array in arrays)
    for read in tensor.numpy, lambda: tensor[1]:
        with pytest.raises(endian.MalformedError, match="rewritten while it was open"):
            read()


def test_an_open_file_is_read_from_where_it_stands(tmp_path):
    with (CASES / "mlp.damaged.onnx").open("rb") as file:  # Its data lies beside it.
        assert open_model(file)["w1"].numpy().shape == (16, 32)
    (tmp_path / "t").write_bytes(b"skip" + (data := int16("w").SerializeToString()))
    (tmp_path / "t.gz").write_bytes(gzip.compress(data))
    with (tmp_path / "t").open("rb") as file, gzip.open(tmp_path / "t.gz") as packed:
        file.read(4)
        assert values(file) == values(packed) == values(io.BytesIO(data)) == {"w": [258]}


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (open_model, io.StringIO("x"), "open for reading bytes"),
        (open_model, 7, "not int"),
        (endian.serialization.to_array, "t.pb", "expected a TensorProto, not str"),
        (endian.serialization.ort.from_onnx, "m.onnx", "expected a ModelProto, not str"),
    ],
)
def test_a_wrong_argument_is_named(function, argument, message):
    with pytest.raises(endian.MalformedError, match=message):
        function(argument)


LONG_TEXT = "x" * 2**17


@pytest.mark.parametrize("suffix", ["onnx", "npy"])
def test_text_from_a_file_that_was_truncated_is_refused(tmp_path, suffix):
    model = model_of(
        dense=[helper.make_tensor("arr_0", TensorProto.STRING, [1], [LONG_TEXT.encode()])]
    )
    helper.set_model_props(model, {"a": "b"})
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "m.npy", [LONG_TEXT])
    with open_model(tmp_path / f"m.{suffix}") as opened:
        assert opened["arr_0"].numpy().tolist() == [LONG_TEXT]
        os.truncate(opened.path, 0)
        for read in opened["arr_0"].numpy, lambda: opened.metadata:
            with pytest.raises(endian.MalformedError, match="cut short or rewritten"):
                read()


def test_functions_of_one_name_are_told_apart():
    def model(op_type, overload=b""):
        call = helper.make_node("F", ["x"], ["y"], domain="a")
        call.MergeFromString(field(8, overload))  # Old versions of onnx have no such field.
        built = model_of([call], dense=[int16("w")])
        for domain, inner in ("a", op_type), ("b", "Abs"):
            body = [helper.make_node(inner, ["x"], ["y"])]
            built.functions.append(helper.make_function(domain, "F", ["x"], ["y"], body, []))
        return built.SerializeToString()

    assert diff(model("Neg"), model("Neg")).ok
    assert not diff(model("Neg"), model("Relu")).ok
    assert not diff(model("Neg", b"1"), model("Neg", b"2")).ok
