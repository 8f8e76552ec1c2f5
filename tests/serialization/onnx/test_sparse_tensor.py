"""Each sparse scenario that onnxruntime 1.23 fails on s390x, for each type that it affects."""

import numpy as np
import onnx
import pytest
from onnx import SparseTensorProto, TensorProto, helper

import endian
from endian import ElementType
from endian.serialization import from_sparse, open_model, ort, to_sparse
from endian.serialization.onnx.sparse_tensor import densify
from endian.sparse import Coo, Csr
from tests.oracle import same_values
from tests.serialization.models import external, model_of, raw, runtime_session, sparse, value

# Two values of each type, and their bytes.
VALUES = {
    "FLOAT": ([1.5, -2], "0000c03f 000000c0"),
    "BFLOAT16": ([1.5, -2], "c03f 00c0"),
    "FLOAT16": ([1.5, -2], "003e 00c0"),
    "INT8": ([1, -2], "01 fe"),
    "UINT8": ([1, 254], "01 fe"),
    "INT16": ([258, -2], "0201 feff"),
    "UINT16": ([1, 258], "0100 0201"),
    "INT32": ([258, -2], "02010000 feffffff"),
    "UINT32": ([1, 258], "01000000 02010000"),
    "INT64": ([258, -2], "0201000000000000 feffffffffffffff"),
    "UINT64": ([1, 258], "0100000000000000 0201000000000000"),
}
INDICES = {1: "01 04", 2: "0100 0400", 4: "01000000 04000000", 8: f"01{'00' * 7} 04{'00' * 7}"}


class Case:
    """The tensor [0, a, 0, 0, b, 0]."""

    def __init__(self, name):
        self.type = ElementType[name]
        (a, b), data = VALUES[name]
        self.data = bytes.fromhex(data)
        self.dense = np.array([0, a, 0, 0, b, 0], self.type.dtype)
        self.values = raw("w", self.type, [2], data)


@pytest.fixture(params=VALUES)
def case(request):
    return Case(request.param)


def as_doubles(source):
    """The nodes and outputs that show onnxruntime's view of `source`, whatever its type."""
    cast = helper.make_node("Cast", [source], ["y"], to=TensorProto.DOUBLE)
    return [cast], [], [value("y", TensorProto.DOUBLE, [6])]


def test_sparse_to_dense_at_every_index_width(case):
    for width in INDICES:
        coo = to_sparse(sparse(case.values, [1, 4], [6], width))
        assert coo.indices.itemsize == width and same_values(coo.to_dense(), case.dense)
        grid = to_sparse(sparse(case.values, [[0, 1], [1, 1]], [2, 3], width))
        assert same_values(grid.to_dense(), case.dense.reshape(2, 3))


def test_dense_to_sparse(case):
    for width, expected in INDICES.items():
        proto = from_sparse(Coo.from_dense(case.dense), "w", index_dtype=f"i{width}")
        assert proto.values == case.values and proto.dims == [6]
        assert proto.indices.raw_data == bytes.fromhex(expected)
    grid = Coo.from_dense(case.dense.reshape(2, 3), linear=False)
    assert from_sparse(grid, index_dtype="i2").indices.raw_data.hex() == "0000010001000100"
    assert from_sparse(grid, index_dtype=None).indices.data_type == TensorProto.INT8


def test_a_constant_nodes_conversion(case):
    nodes, inputs, outputs = as_doubles("c")
    constant = helper.make_node(
        "Constant", [], ["c"], sparse_value=sparse(case.values, [1, 4], [6])
    )
    model = model_of([constant, *nodes], inputs, outputs)
    assert same_values(open_model(model.SerializeToString())["c::sparse_value"].numpy(), case.dense)
    assert same_values(open_model(ort.from_onnx(model))["c"].numpy(), case.dense)
    assert densify(model) == 1
    onnx.checker.check_model(model, full_check=True)
    assert same_values(open_model(model.SerializeToString())["c::value"].numpy(), case.dense)


def test_a_sparse_initializer_in_an_ort_file(case):
    for width, indices in INDICES.items():
        data = ort.from_onnx(
            model_of(*as_doubles("w"), sparse=[sparse(case.values, [1, 4], [6], width)])
        )
        for stored in (case.data, bytes.fromhex(indices)):
            assert len(stored).to_bytes(4, "little") + stored in data
        tensor = open_model(data)["w"]
        assert same_values(tensor.numpy(), case.dense) and tensor.sparse().indices.itemsize == width
        assert ort.to_onnx(data).graph.sparse_initializer[0] == sparse(case.values, [1, 4], [6])


@pytest.mark.endian("little")  # On s390x the runtime itself misreads sparse values.
def test_onnxruntime_reads_our_sparse_initializers(case):
    for width in INDICES:
        for indices, dims in (([1, 4], [6]), ([[0, 1], [1, 1]], [2, 3])):
            model = model_of(*as_doubles("w"), sparse=[sparse(case.values, indices, dims, width)])
            model.graph.output[0].type.tensor_type.ClearField("shape")
            (y,) = runtime_session(ort.from_onnx(model)).run(None, {})
            assert y.reshape(-1).tolist() == case.dense.tolist()


def test_onnxruntime_reads_densified_initializers(case):
    model = model_of(*as_doubles("w"), sparse=[sparse(case.values, [1, 4], [6], 2)])
    densify(model)
    (y,) = runtime_session(ort.from_onnx(model)).run(None, {})
    assert y.tolist() == case.dense.tolist()


def test_a_sparse_initializer_as_a_graph_output_reads_back_sparse(case):
    output = helper.make_sparse_tensor_value_info("w", int(case.type), [6])
    model = model_of(outputs=[output], sparse=[sparse(case.values, [1, 4], [6])])
    for data in (model.SerializeToString(), ort.from_onnx(model)):
        coo = open_model(data)["w"].sparse()
        assert coo.indices.tolist() == [1, 4] and same_values(coo.values, case.dense[[1, 4]])
    densify(model)
    assert model.graph.output[0] == value("w", case.type, [6])


def test_initializers_are_written_and_read_externally(case, tmp_path, cli):
    weights = raw("w", case.type, [1024], case.data * 512)
    (tmp_path / "in.onnx").write_bytes(model_of(dense=[weights]).SerializeToString())
    assert cli("convert", tmp_path / "in.onnx", tmp_path / "m.onnx", "--external-data").code == 0
    ort.write_checkpoint(tmp_path / "ck", {"w": np.tile(case.dense[[1, 4]], 512)}, external=True)
    for name in ("m.onnx", "ck"):
        assert (tmp_path / f"{name}.data").read_bytes() == case.data * 512
        assert same_values(open_model(tmp_path / name)["w"].numpy()[-2:], case.dense[[1, 4]])
    assert onnx.load(str(tmp_path / "m.onnx")).graph.initializer[0].raw_data == case.data * 512


def test_an_unoptimised_ort_round_trip(case):
    nodes, inputs, outputs = as_doubles("w")
    model = model_of(nodes, inputs, outputs, [raw("w", case.type, [6], case.data * 3)])
    data = ort.from_onnx(model)
    recovered = ort.to_onnx(data)
    assert recovered.graph.initializer == model.graph.initializer
    assert recovered.graph.node == model.graph.node
    for each in (data, recovered.SerializeToString()):
        assert runtime_session(each).run(None, {})[0].tolist() == case.dense[[1, 4] * 3].tolist()


def test_typed_and_external_parts(tmp_path):
    (tmp_path / "parts").write_bytes(bytes.fromhex("c03f00c0 01000400"))
    typed = SparseTensorProto(
        values=TensorProto(name="w", data_type=16, dims=[2], int32_data=[0x3FC0, 0xC000]),
        indices=TensorProto(data_type=5, dims=[2], int32_data=[1, 4]),
        dims=[5],
    )
    outside = SparseTensorProto(
        values=external("w", 16, [2], location="parts", length=4),
        indices=external("", 5, [2], location="parts", offset=4),
        dims=[5],
    )
    for proto in (typed, outside):
        coo = to_sparse(proto, tmp_path)
        stored = open_model(model_of(sparse=[proto]).SerializeToString(), base_dir=tmp_path)["w"]
        assert coo.to_dense().tolist() == stored.numpy().tolist() == [0, 1.5, 0, 0, -2]
        assert from_sparse(coo, "w", index_dtype=np.int16, raw=False) == typed


@pytest.mark.parametrize(
    "tensor",
    [
        Coo(np.float32([1, 2]), np.int8([[99, 0], [0, 99]]), (100, 100)),
        Coo(["b", "a"], [3, 1], [4]),
        Coo(np.float32([]), [], [4]),
        Csr(np.float32([1, 2]), [1, 0], [0, 2], (1, 2)),
    ],
    ids=repr,
)
def test_what_we_write_passes_the_checker(tensor):
    proto = from_sparse(tensor, "w")
    onnx.checker.check_sparse_tensor(proto)
    assert same_values(to_sparse(proto).to_dense(), tensor.to_dense())


def test_errors_name_the_tensor_and_the_entry():
    values = Case("FLOAT").values
    with pytest.raises(endian.MalformedError, match="'w': entry 1: the index 6 is out of range"):
        to_sparse(sparse(values, [1, 6], [6]))
    with pytest.raises(endian.MalformedError, match="'w': 2 values need indices"):
        to_sparse(SparseTensorProto(values=values, dims=[6]))


def test_densifying_a_model_is_limited_in_total():
    each = [sparse(raw(name, 2, [1], "01"), [0], [600]) for name in "ab"]
    model = model_of(sparse=each)
    with pytest.raises(endian.LimitError, match="'b'"):
        densify(model, limits=endian.Limits(max_dense_bytes=1000))
    assert model == model_of(sparse=each)
