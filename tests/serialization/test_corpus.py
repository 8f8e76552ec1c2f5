"""Public files from onnx, onnxruntime and Triton, against readers that are not ours."""

import collections

import numpy as np
import onnx
import pytest
from google.protobuf.message import Message

import endian
from endian import ElementType, to_bytes
from endian.serialization import open_model, ort, to_array
from endian.serialization.stored import storage
from tests.oracle import proto_bytes, same_values
from tests.serialization.models import runtime_session
from tests.support import corpus

ABSENT_DATA = "model_with_external_initializer_come_from_user.onnx"


def ort_files():
    return [path for path in sorted(corpus().rglob("*.ort")) if path.read_bytes()[4:8] == b"ORTM"]


def our_contents(path):
    """The type, shape and data of each dense tensor, and of both parts of each sparse one."""
    found = collections.Counter()
    for tensor in open_model(path).values():
        dense = tensor.numpy()
        assert dense.shape == tensor.shape
        coo = tensor.sparse()
        for array in [dense] if coo is None else [coo.values, coo.indices]:
            is_text = array.dtype == object
            data = tuple(each.encode() for each in array.flat) if is_text else to_bytes(array)
            found[ElementType.of(array.dtype), array.shape, data] += 1
    return found


def tensor_protos(message):
    """Every TensorProto under `message`, found by protobuf's reflection alone."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for descriptor, content in message.ListFields():
        if descriptor.message_type is not None and descriptor.message_type.name != "ValueInfoProto":
            for child in [content] if isinstance(content, Message) else content:
                yield from tensor_protos(child)


def test_onnx_files_hold_what_protobuf_finds():
    paths = [*corpus().rglob("*.onnx"), *corpus().rglob("*.pb")]
    assert len(paths) > 500
    for path in (path for path in paths if path.name != ABSENT_DATA):
        kind = onnx.TensorProto if path.suffix == ".pb" else onnx.ModelProto
        expected = collections.Counter()
        for tensor in tensor_protos(kind.FromString(path.read_bytes())):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            is_text = tensor.data_type == onnx.TensorProto.STRING
            data = tuple(tensor.string_data) if is_text else proto_bytes(tensor)
            expected[tensor.data_type, tuple(tensor.dims), data] += 1
        assert our_contents(path) == expected, path


@pytest.mark.endian("little")  # onnx's own decoder has faults on s390x.
def test_to_array_agrees_with_onnx():
    for path in [*corpus().rglob("*.onnx"), *corpus().rglob("*.pb")]:
        kind = onnx.TensorProto if path.suffix == ".pb" else onnx.ModelProto
        for tensor in tensor_protos(kind.FromString(path.read_bytes())):
            if path.name != ABSENT_DATA:
                ours = to_array(tensor, path.parent)
                assert same_values(ours, onnx.numpy_helper.to_array(tensor, str(path.parent))), path


def each(table, name):
    return [getattr(table, name)(index) for index in range(getattr(table, f"{name}Length")())]


def flat_tensors(graph):
    yield from each(graph, "Initializers")
    for sparse in each(graph, "SparseInitializers"):
        yield from (sparse.Values(), sparse.Indices())
    for node in each(graph, "Nodes"):
        for attribute in each(node, "Attributes"):
            yield from filter(None, [attribute.T(), *each(attribute, "Tensors")])
            if attribute.G():
                yield from flat_tensors(attribute.G())


def test_flatbuffers_hold_what_onnxruntimes_generated_readers_find():
    pytest.importorskip("onnxruntime.tools.ort_format_model")
    from ort_flatbuffers_py.fbs.Checkpoint import Checkpoint
    from ort_flatbuffers_py.fbs.InferenceSession import InferenceSession

    versions = set()
    for path in [*ort_files(), *corpus().glob("onnxruntime/checkpoints/*")]:
        nominal = False
        if path.suffix == ".ort":
            root = InferenceSession.GetRootAs(path.read_bytes())
            versions.add(root.OrtVersion())
            tensors = flat_tensors(root.Model().Graph())
        else:
            module = Checkpoint.GetRootAs(path.read_bytes()).ModuleState()
            tensors = each(module, "RequiresGradParams") + each(module, "FrozenParams")
            nominal = module.IsNominalState()
        expected = collections.Counter()
        for tensor in tensors:
            raw = tensor.RawDataAsNumpy().tobytes() if tensor.RawDataLength() else b""
            data = tuple(each(tensor, "StringData")) if tensor.DataType() == 8 else raw
            expected[tensor.DataType(), (0,) if nominal else tuple(each(tensor, "Dims")), data] += 1
        assert our_contents(path) == expected, path
    assert versions == {b"1", b"2", b"3", b"4", b"5", b"6"}


def test_the_exceptions_get_a_clear_message():
    early = set(corpus().rglob("*.ort")).difference(ort_files())
    assert len(early) == 5
    for path in early:
        with pytest.raises(endian.UnsupportedError, match="predates the ORTM identifier"):
            open_model(path)
    tensor = open_model(next(corpus().rglob(ABSENT_DATA)))["Pads_not_on_disk"]
    assert storage(tensor).values.form == "external"
    with pytest.raises(endian.MalformedError, match=r"'Pads_not_on_disk\.bin' is missing"):
        tensor.numpy()


def feeds(session):
    generator = np.random.default_rng(0)
    made = {}
    for given in session.get_inputs():
        element = ElementType[given.type.rpartition("(")[2].rstrip(")").upper()]
        shape = [dim if isinstance(dim, int) else 1 for dim in given.shape]
        numbers = np.asarray(generator.uniform(1, 4, shape))
        if "indices" in given.name:
            numbers[...] = 0
        array = numbers.astype(str if element is ElementType.STRING else element.dtype)
        made[given.name] = [array] if given.type.startswith("seq") else array
    return made


def outputs(session, inputs):
    with np.printoptions(threshold=10**9, floatmode="unique"):
        return repr(session.run(None, inputs))


def test_ort_files_run_the_same_after_each_conversion():
    pytest.importorskip("onnxruntime")
    ran, refused = 0, []
    for path in ort_files():
        model = ort.to_onnx(path)
        if "foo_1" in path.name or "training_api" in path.name:  # Custom and training operators.
            continue
        original = runtime_session(str(path))
        inputs = feeds(original)
        expected = outputs(original, inputs)
        assert outputs(runtime_session(model.SerializeToString()), inputs) == expected, path
        try:
            again = ort.from_onnx(model)
        except endian.UnsupportedError as error:
            refused.append(str(error).split("com.microsoft.")[1].split()[0])
            continue
        assert outputs(runtime_session(again), inputs) == expected, path
        ran += 1
    assert (ran, sorted(refused)) == (57, ["FusedConv", "FusedConv", "MatMulNBits"])
