import hashlib
import struct

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import endian
from endian import ElementType
from endian.serialization import open_model, ort
from endian.serialization.ort.writing import FlatbufferWriter
from endian.serialization.stored import storage
from tests.oracle import NUMERIC, array_of, in_other_order, random_codes, same_values, stored
from tests.serialization.models import int16, model_of, raw, runtime_session, sparse, value
from tests.support import CASES

FLOAT = TensorProto.FLOAT
STORABLE = [element for element in NUMERIC if element <= 20 and element.kind != "complex"]
node = helper.make_node


def branching():
    """Subgraphs two deep that use outer values, an omitted input, and every sort of Constant."""

    def branch(name, nodes, dense=()):
        return helper.make_graph(nodes, name, [], [value(name, FLOAT)], dense)

    inner = node(
        "If",
        ["flag"],
        ["a"],
        then_branch=branch(
            "b", [node("Mul", ["clipped", "k"], ["b"])], [raw("k", 1, [], "00000040")]
        ),
        else_branch=branch("c", [node("Neg", ["x"], ["c"])]),
    )
    other = branch("d", [node("Concat", ["x", "pair", "x"], ["d"], axis=0)])
    nodes = [
        node("If", ["flag"], ["y"], then_branch=branch("a", [inner]), else_branch=other),
        node("Constant", [], ["top"], value_float=1.5),
        node("Constant", [], ["pair"], value_floats=[-0.0, 7.0]),
        node("Constant", [], ["size"], value_ints=[2]),
        node("Constant", [], ["words"], value_strings=["é", ""]),
        node("Clip", ["x", "", "top"], ["clipped"]),
        node("ConstantOfShape", ["size"], ["filled"], value=int16("")),
        node("SequenceConstruct", ["x", "x"], ["list"]),
        node("Identity", ["words"], ["text"]),
    ]
    outputs = [
        value("y", FLOAT, ["m"]),
        value("filled", TensorProto.INT16, [None]),
        helper.make_tensor_sequence_value_info("list", FLOAT, None),
        value("text", TensorProto.STRING, [2]),
    ]
    return model_of(nodes, [value("x", FLOAT, ["n"]), value("flag", TensorProto.BOOL, [])], outputs)


def test_control_flow_runs_after_each_conversion():
    model = branching()
    data = ort.from_onnx(model)
    assert model == branching()
    recovered = ort.to_onnx(data)
    onnx.checker.check_model(recovered, full_check=True)
    assert recovered.graph.input == model.graph.input
    assert recovered.graph.output == model.graph.output
    for each in (data, recovered.SerializeToString(), ort.from_onnx(recovered)):
        session = runtime_session(each)
        for flag, expected in ((True, [2, 3]), (False, [1, 5, 0, 7, 1, 5])):
            y, filled, items, text = session.run(
                None, {"x": np.float32([1, 5]), "flag": np.array(flag)}
            )
            assert (y.tolist(), filled.tolist(), text.tolist()) == (expected, [258, 258], ["é", ""])
            assert [item.tolist() for item in items] == [[1, 5], [1, 5]]


def test_keys_are_the_same_in_both_formats():
    keys = {"y::then_branch::a::then_branch::k", "filled::value"}
    assert set(open_model(branching().SerializeToString())) == keys
    assert set(open_model(ort.from_onnx(branching()))) == keys | {"top", "pair", "size", "words"}


def test_the_bytes_are_the_same_on_every_host():
    """The digest only pins the bytes; that they are right is for onnxruntime to judge, above."""
    data = ort.from_onnx(branching()) + ort.from_onnx(onnx.load(str(CASES / "mlp.onnx")))
    assert hashlib.sha256(data).hexdigest()[:16] == "ecd2537fde158a23"


def test_every_storable_type_is_aligned_and_little_endian():
    codes = {element: random_codes(element, 5) for element in STORABLE}
    dense = [raw(each.name, each, [5], stored(each, codes[each])) for each in STORABLE]
    data = ort.from_onnx(model_of(dense=dense))
    for element in STORABLE:
        tensor = open_model(data)[element.name]
        extent = storage(tensor).values.extent()
        assert extent.start % 64 == 0
        assert data[extent.start : extent.end] == stored(element, codes[element])
        assert same_values(tensor.numpy(), array_of(element, codes[element]))


def test_notes_and_attributes_survive():
    leaky = node("LeakyRelu", ["x"], ["y"], name="n", doc_string="why", alpha=-0.0)
    model = model_of([leaky], [value("x", FLOAT, [])], [value("y", FLOAT, [])])
    model.producer_name, model.model_version, model.graph.doc_string = "mé", 258, "graph"
    helper.set_model_props(model, {"key": "välue"})
    model.graph.name = "main"
    assert ort.to_onnx(ort.from_onnx(model)).SerializeToString() == model.SerializeToString()


def test_old_operators_without_type_inference():
    model = onnx.load(str(CASES / "sparse_add.onnx"))
    del model.graph.node[:]
    x, y = model.graph.input[0].name, model.graph.output[0].name
    model.graph.node.extend([node("Relu", [x], ["t"]), node("Relu", ["t"], [y])])
    model.opset_import[0].version = 1
    assert list(ort.to_onnx(ort.from_onnx(model)).graph.value_info) == [value("t", FLOAT)]


def with_function():
    model = model_of()
    model.functions.add(name="Mine", domain="local")
    return model


def with_custom_operator():
    model = model_of([node("FusedConv", [], ["y"], domain="com.microsoft")])
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def with_training():
    model = model_of()
    model.training_info.add()
    return model


TEXT = TensorProto(name="s", data_type=8, dims=[1], string_data=[b"a"])
OPTIONAL = helper.make_value_info("o", helper.make_optional_type_proto(value("", FLOAT).type))
REFUSED = [
    (model_of(dense=[raw("w", ElementType.INT4, [2], "21")]), "'w'.*INT4"),
    (model_of(dense=[raw("w", ElementType.COMPLEX64, [], "00" * 8)]), "'w'.*COMPLEX64"),
    (model_of(sparse=[sparse(TEXT, [0], [2])]), "'s'.*sparse STRING"),
    (model_of(inputs=[OPTIONAL]), "'o'.*optional_type"),
    (model_of(inputs=[helper.make_sparse_tensor_value_info("s", 1, [2])]), "'s'.*sparse_tensor"),
    (with_function(), "function 'Mine'"),
    (with_training(), "training_info"),
    (with_custom_operator(), "no schema for com.microsoft.FusedConv"),
    (model_of([node("Nonesuch", [], ["y"])]), "no schema for ai.onnx.Nonesuch"),
    (model_of([node("Relu", ["x"], ["y"])], opset=999), "opset 999"),
    (model_of([node("Relu", [], ["y"])]), "has 0 inputs, but takes at least 1"),
    (model_of([node("Cast", ["x"], ["y"])]), "needs its attribute 'to'"),
    (model_of([node("Relu", ["a"], ["b"]), node("Relu", ["b"], ["a"])]), "cycle"),
    (model_of([node("Relu", ["ghost"], ["y"])], [], [value("y", FLOAT)]), "'ghost'"),
]


@pytest.mark.parametrize(("model", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_the_format_cannot_hold_is_refused_by_name(model, message):
    with pytest.raises(endian.EndianError, match=message):
        ort.from_onnx(model)


@pytest.mark.parametrize("external", [False, True])
def test_checkpoints(tmp_path, external):
    codes = {element: random_codes(element, 6) for element in STORABLE}
    arrays = {each.name: array_of(each, codes[each]).reshape(2, 3) for each in STORABLE}
    extras = {"text": np.array(["é"], object), "scalar": np.array(1.5), "none": np.zeros((0, 2))}
    path = tmp_path / "mon état"
    given = {name: in_other_order(array) for name, array in arrays.items()} | extras
    ort.write_checkpoint(path, given, external=external, frozen=["INT16"])
    with open_model(path) as checkpoint:
        assert set(checkpoint) == set(given)
        for name, array in (arrays | extras).items():
            assert same_values(checkpoint[name].numpy(), array)
    assert len(list(tmp_path.iterdir())) == 1 + external

    pytest.importorskip("onnxruntime.tools.ort_format_model")
    from ort_flatbuffers_py.fbs.Checkpoint import Checkpoint

    root = Checkpoint.GetRootAs(path.read_bytes())
    module = root.ModuleState()
    assert (root.Version(), module.HasExternalData()) == (2, external)
    tensor, expected = module.FrozenParams(0), stored(ElementType.INT16, codes[ElementType.INT16])
    assert (tensor.Name(), tensor.DataType(), tensor.DimsAsNumpy().tolist()) == (
        b"INT16",
        5,
        [2, 3],
    )
    if external:
        data = (tmp_path / "mon état.data").read_bytes()
        assert data[tensor.ExternalDataOffset() :].startswith(expected)
        assert tensor.RawDataIsNone() and tensor.ExternalDataOffset() % 8 == 0
    else:
        assert tensor.RawDataAsNumpy().tobytes() == expected


def test_a_checkpoint_keeps_trailing_nuls(tmp_path):
    ort.write_checkpoint(tmp_path / "ck", {"text": ["a\0"]})
    assert open_model(tmp_path / "ck")["text"].numpy().tolist() == ["a\0"]


def test_a_failed_checkpoint_leaves_the_old_one(tmp_path):
    ort.write_checkpoint(tmp_path / "ck", {"w": np.int16([258])}, external=True)
    with pytest.raises(endian.UnsupportedError, match=r"'z'.*COMPLEX128"):
        ort.write_checkpoint(tmp_path / "ck", {"w": np.int16([1]), "z": [1j]}, external=True)
    assert open_model(tmp_path / "ck")["w"].numpy().tolist() == [258]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ck", "ck.data"]


def test_optimizer_state_is_keyed_by_group_and_parameter():
    writer = FlatbufferWriter()
    moment = writer.tensor("momentum0", np.int16([258]))
    state = writer.table("OptimizerState", parameter="w", momentums=[moment])
    group = writer.table("Optimizer", name="group0", states=[state])
    data = writer.finish(writer.table("Checkpoint", version=2, optimizers=[group]), b"ODTC")
    assert open_model(data)["group0::w::momentum0"].numpy().tolist() == [258]


def nested(depth, fan_out, version="6"):
    writer = FlatbufferWriter()
    graph = writer.table("Graph")
    for _ in range(depth):
        attribute = writer.table("Attribute", type=5, g=graph)
        graph = writer.table(
            "Graph", nodes=[writer.table("Node", attributes=[attribute])] * fan_out
        )
    root = writer.table("Session", version=version, model=writer.table("Model", graph=graph))
    return bytes(writer.finish(root, b"ORTM"))


@pytest.mark.parametrize("read", [open_model, ort.to_onnx])
def test_hostile_files_are_refused_at_once(read):
    with pytest.raises(endian.LimitError, match="max_depth"):
        read(nested(1000, 1))
    with pytest.raises(endian.LimitError, match="fan out"):
        read(nested(20, 10))
    with pytest.raises(endian.MalformedError, match="points into itself"):
        read(b"\0\0\0\0ORTM")
    with pytest.raises(endian.UnsupportedError, match="version is '7'"):
        read(nested(0, 0, "7"))
    with pytest.raises(endian.MalformedError, match="cut short"):
        read(ort.from_onnx(branching())[:-100])


BRANCHING = ort.from_onnx(branching())


@settings(max_examples=60)
@given(
    st.integers(2, len(BRANCHING) // 4 - 1), st.sampled_from([0, 1, 4, -4, 2**31 - 1, -1, 65535])
)
def test_any_damaged_word_gives_a_result_or_our_error(word, replacement):
    data = bytearray(BRANCHING)
    struct.pack_into("<i", data, 4 * word, replacement)
    try:
        arrays = [tensor.numpy() for tensor in open_model(data).values()]
        model = ort.to_onnx(data)
    except endian.EndianError as error:
        assert str(error).startswith("<buffer>: ")
    else:
        assert len(arrays) >= len(model.graph.initializer)
