"""Session on files and inputs that the bare runtime gets wrong, and as a drop-in."""

import shutil
import tempfile

import numpy as np
import onnx
import pytest

from endian import LimitError, Limits, MalformedError, UnsupportedError
from endian.models import Session
from endian.serialization import from_array, open_model, ort
from tests.models.bf16.build import (
    BF16,
    FLOAT,
    INT64,
    W,
    X,
    assert_same,
    bf16,
    doubling_functions,
    external,
    model,
    node,
    run_bare,
    runtime,
    sequence,
    sparse,
    tensor,
    value,
)
from tests.support import CASES, save

pytest.importorskip("onnxruntime")

SPARSE_ADD = CASES / "sparse_add.onnx"
DENSE = [0, 1.5, 0, 0, -2]
ZEROS = {"x": np.zeros(5, np.float32)}
WEIGHT = np.arange(300, dtype=np.float32) + 0.5  # From 128 bytes up, the runtime saves wrongly.


def adding(weight, element=FLOAT):
    return model([node("Add", "x w", "y")], [value("x", element)], [value("y", element)], [weight])


def add_zeros(session, dtype=np.float32):
    return session.run(None, {"x": np.zeros(WEIGHT.size, dtype)})[0]


@pytest.mark.parametrize("suffix", [".onnx", ".ort"])
def test_sparse_add(suffix, tmp_path):
    path = tmp_path / f"sparse{suffix}"
    source = onnx.load(str(SPARSE_ADD))
    path.write_bytes(ort.from_onnx(source) if suffix == ".ort" else source.SerializeToString())
    assert Session(path).run(None, ZEROS)[0].tolist() == DENSE


@pytest.mark.endian("big")
def test_the_bare_runtime_misreads_sparse_add():
    if tuple(map(int, runtime().__version__.split(".")[:2])) > (1, 23):
        pytest.skip("the fault is known in onnxruntime 1.23")
    assert runtime().InferenceSession(str(SPARSE_ADD)).run(None, ZEROS)[0].tolist() != DENSE


@pytest.mark.parametrize(("element", "dtype"), [(FLOAT, np.float32), (BF16, bf16)])
@pytest.mark.parametrize("declare", [value, onnx.helper.make_sparse_tensor_value_info])
def test_a_sparse_initializer_as_an_output(declare, element, dtype):
    weight = sparse("s", np.array([1.5, -2], dtype), [1, 4], 5)
    source = model([], [], [declare("s", element, [5])], sparse_initializer=[weight])
    assert_same(Session(source).run(None, {})[0], np.array(DENSE, dtype))


@pytest.mark.parametrize("order", "<>")
def test_inputs_of_either_byte_order(order):
    nodes = [node("Neg", "x", "y"), node("ConcatFromSequence", "s", "z", axis=0)]
    inputs = [value("x", FLOAT), sequence("s", INT64)]
    session = Session(model(nodes, inputs, [value("y", FLOAT), value("z", INT64, ["m"])]))
    x = np.array([1.5, -2], f"{order}f4")
    y, z = session.run(None, {"x": x, "s": [np.array([1], f"{order}i8"), np.array([258], ">i8")]})
    assert (y.tolist(), z.tolist(), x.tolist()) == ([-1.5, 2], [1, 258], [1.5, -2])


def test_a_swapped_input_that_is_also_an_output():
    session = Session(model([], [value("x", FLOAT)], [value("x", FLOAT)]))
    (first,) = session.run(None, {"x": WEIGHT.astype(WEIGHT.dtype.newbyteorder())})
    session.run(None, {"x": (-WEIGHT).astype(WEIGHT.dtype.newbyteorder())})
    assert_same(first, WEIGHT)


@pytest.mark.parametrize("name", ["BFLOAT16", "FLOAT16", "INT16", "UINT16", "UINT32"])
def test_constants_that_the_optimizer_would_fold_wrongly_on_s390x(name):
    nodes = [
        node("Cast", "c", "t", to=getattr(onnx.TensorProto, name)),
        node("Cast", "t", "w", to=FLOAT),
    ]
    source = adding(tensor("c", np.float32([1, 2, 3, 4, 5])))
    source.graph.node.insert(0, nodes[1])
    source.graph.node.insert(0, nodes[0])
    options = runtime().SessionOptions()
    level = options.graph_optimization_level
    for session in Session(source), Session(source, options):
        assert session.run(None, ZEROS)[0].tolist() == [1, 2, 3, 4, 5]
    assert options.graph_optimization_level == level


def test_float16_weights_that_the_optimizer_would_fuse_wrongly_on_s390x():
    half = onnx.TensorProto.FLOAT16
    weights = [
        from_array(np.float16([1, 2, 3, 5]).reshape(2, 2, 1, 1), "kernel"),
        from_array(np.float16([1.5, 3]).reshape(2, 1, 1), "scale"),
    ]
    nodes = [
        node("Conv", "x kernel", "t"),
        node("Mul", "t scale", "y"),
        node("Cast", "scale", "z", to=FLOAT),
    ]
    x, y = (value(name, half, [1, 2, 1, 1]) for name in "xy")
    session = Session(model(nodes, [x], [y, value("z", FLOAT, [2, 1, 1])], weights))
    y, z = session.run(None, {"x": np.float16([1, 10]).reshape(1, 2, 1, 1)})
    assert (y.ravel().tolist(), z.ravel().tolist()) == ([31.5, 159], [1.5, 3])


def test_every_kind_of_source(tmp_path):
    source = adding(tensor("w", WEIGHT))
    flat, before = ort.from_onnx(source), source.SerializeToString()
    (tmp_path / "flat é.ONNX").write_bytes(flat)  # The content tells the format, not the suffix.
    paths = [tmp_path / "flat é.ONNX", save(tmp_path / "plain.ort", source)]
    for each in source, before, bytearray(before), flat, *paths, str(paths[0]):
        assert_same(add_zeros(Session(each)), WEIGHT)
    assert source.SerializeToString() == before


def test_an_ort_file_with_an_operator_that_must_be_expanded():
    source = model([node("HardSwish", "x", "y")], [value("x", FLOAT)], [value("y", FLOAT)])
    assert Session(ort.from_onnx(source)).run(None, {"x": np.float32([6, -4])})[0].tolist() == [
        6,
        0,
    ]


def test_a_bfloat16_ort_file_with_the_format_given_as_an_option():
    options = runtime().SessionOptions()
    options.add_session_config_entry("session.load_model_format", "ORT")
    session = Session(ort.from_onnx(adding(tensor("w", W), BF16)), options)
    assert_same(session.run(None, {"x": X})[0], X + W)
    assert options.get_session_config_entry("session.load_model_format") == "ORT"


@pytest.mark.parametrize(("element", "dtype"), [(FLOAT, np.float32), (BF16, bf16)])
@pytest.mark.parametrize("in_memory", [0, 2**20])
def test_external_data(element, dtype, in_memory, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr("endian.models.runtime.session.model._MOST_IN_MEMORY", in_memory)
    source = adding(external(tmp_path, "w", WEIGHT.astype(dtype)), element)
    for session in Session(save(tmp_path / "m.onnx", source)), Session(source, base_dir=tmp_path):
        assert not list(scratch.iterdir())
        assert_same(add_zeros(session, dtype), WEIGHT.astype(dtype))
    with pytest.raises(MalformedError, match="pass base_dir"):
        Session(source)


def test_a_model_laid_out_as_in_the_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save(blobs / "1234", adding(external(blobs, "w", WEIGHT)))
    (snapshot / "model.onnx").symlink_to(blobs / "1234")
    (snapshot / "weights.bin").symlink_to((blobs / "weights.bin").rename(blobs / "5678"))
    assert_same(add_zeros(Session(snapshot / "model.onnx")), WEIGHT)


def test_external_data_outside_the_folder_is_refused(tmp_path):
    weight = external(tmp_path, "w", WEIGHT)
    weight.external_data[0].value = "../weights.bin"
    (tmp_path / "inner").mkdir()
    with pytest.raises(MalformedError, match="outside the model's folder"):
        Session(save(tmp_path / "inner" / "m.onnx", adding(weight)))


@pytest.mark.parametrize("name", ["saved.onnx", "saved.ort"])
def test_the_option_to_save_goes_through_our_writer(name, tmp_path):
    options = runtime().SessionOptions()
    options.optimized_model_filepath = str(tmp_path / name)
    Session(adding(tensor("w", WEIGHT)), options).set_providers(["CPUExecutionProvider"])
    assert options.optimized_model_filepath == str(tmp_path / name)
    assert WEIGHT.astype("<f4").tobytes() in (tmp_path / name).read_bytes()
    with open_model(tmp_path / name) as stored:
        assert stored.format.name == name[6:].upper()


@pytest.mark.parametrize("name", ["saved.onnx", "saved.ort"])
def test_what_is_saved_runs_on_the_bare_runtime(name, tmp_path):
    source = adding(tensor("unused", W), BF16)
    source.graph.sparse_initializer.append(sparse("w", W[1:], [1, 2, 3], 4))
    assert Session(source).save(tmp_path / name) == [tmp_path / name]
    assert_same(run_bare(tmp_path / name, x=X)[0], np.concatenate([X[:1], (X + W)[1:]]))


def test_saving_never_replaces_the_source(tmp_path):
    path = shutil.copy(SPARSE_ADD, tmp_path)
    with pytest.raises(MalformedError, match="never overwritten"):
        Session(path).save(path)


def test_the_runtime_may_not_write_a_context_model():
    options = runtime().SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.raises(UnsupportedError, match=r"ep\.context_enable"):
        Session(SPARSE_ADD, options)


def test_the_rest_is_inference_sessions():
    options = runtime().SessionOptions()
    options.intra_op_num_threads = 1
    session = Session(SPARSE_ADD, sess_options=options, providers=[("CPUExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.get_modelmeta().graph_name == "g"
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("x", "tensor(float)", [5])
    ]
    with pytest.raises(ValueError, match="missing from input feed"):
        session.run(None, {})
    assert not hasattr(session, "no_such_method")


def test_bad_models(tmp_path):
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UnsupportedError, match=r"lfs\.onnx: this is a Git LFS pointer"):
        Session(tmp_path / "lfs.onnx")
    with pytest.raises(MalformedError, match="not NoneType"):
        Session(None)
    with pytest.raises(LimitError, match="max_dense_bytes"):
        Session(SPARSE_ADD, limits=Limits(max_dense_bytes=19))
    bomb = doubling_functions(29)
    for each in (*bomb.graph.input, *bomb.graph.output):
        each.type.tensor_type.elem_type = FLOAT
    with pytest.raises(LimitError, match="max_expansion"):
        Session(bomb)
