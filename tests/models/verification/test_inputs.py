import ml_dtypes
import numpy as np
import pytest
from onnx import SequenceProto, TensorProto, helper

from endian import ElementType, LimitError, Limits, MalformedError
from endian.models.tolerance import Tolerance, differences
from endian.models.verification.inputs import given_sets, seeded_inputs
from tests.serialization.models import int16, model_of, value
from tests.support import save

INPUTS = [value("ids", ElementType.INT64, ["batch", None]), value("x", ElementType.BFLOAT16, [2])]
GRAPH = model_of(inputs=[*INPUTS, value("w", ElementType.INT16, [1])], dense=[int16("w")]).graph
X = np.array([1.5, -2], ml_dtypes.bfloat16)


def test_seeded_inputs_follow_the_seed_and_the_dimensions():
    first, same, other = (
        seeded_inputs(GRAPH, s, {"batch": 5, "*": 9}, Limits()) for s in (1, 1, 2)
    )
    assert {name: array.shape for name, array in first.items()} == {"ids": (5, 9), "x": (2,)}
    assert first["ids"].tolist() == same["ids"].tolist() != other["ids"].tolist()
    assert first["x"].dtype == X.dtype
    with pytest.raises(
        MalformedError, match="no input has the dimension 'bach'; they have 'batch'"
    ):
        seeded_inputs(GRAPH, 0, {"bach": 1}, Limits())
    with pytest.raises(LimitError, match="input 'ids'"):
        seeded_inputs(GRAPH, 0, {"*": 10**6}, Limits())


def test_indices_are_drawn_over_the_whole_table():
    nodes = [
        helper.make_node("Cast", ["ids"], ["narrow"], to=6),
        helper.make_node("Gather", ["table", "narrow"], ["y"], axis=1),
    ]
    inputs = [value(name, ElementType.INT64, [500]) for name in ("ids", "mask")]
    table = TensorProto(name="table", data_type=1, dims=[2, 40])
    drawn = seeded_inputs(model_of(nodes, inputs, dense=[table]).graph, 0, {}, Limits())
    assert (set(drawn["ids"].tolist()), set(drawn["mask"].tolist())) == (set(range(40)), {0, 1})


def test_an_npz_file_of_either_byte_order(tmp_path):
    np.savez(
        tmp_path / "in.npz", ids=np.array([[258]], ">i8"), x=X.view("u2").astype("<u2").view("V2")
    )
    inputs = given_sets(GRAPH, tmp_path / "in.npz", Limits())[0].inputs
    assert inputs["ids"].dtype.isnative
    assert (inputs["ids"].tolist(), inputs["x"].tolist()) == ([[258]], [1.5, -2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "no value for the input 'ids'"),
        ({"x": X, "ids": [[1]], "z": 1}, "no input 'z'"),
        ({"x": X, "ids": [[1.0]]}, "'ids': the model takes INT64, but this is DOUBLE"),
    ],
)
def test_inputs_that_do_not_fit(tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(MalformedError, match=message):
        given_sets(GRAPH, tmp_path / "in.npz", Limits())


def test_an_npz_file_that_does_not_inflate(tmp_path):
    np.savez_compressed(path := tmp_path / "in.npz", ids=np.arange(1000))
    data = path.read_bytes()
    start = 30 + data[26] + data[28]  # After the first member's header, name and extra field.
    path.write_bytes(data[:start] + b"\xff" + data[start + 1 :])
    with pytest.raises(MalformedError, match="invalid block type"):
        given_sets(GRAPH, path, Limits())


def test_expected_outputs_go_by_name_or_else_by_place(tmp_path):
    outputs = [value(name, ElementType.INT16) for name in "ab"]
    outputs.append(helper.make_tensor_sequence_value_info("list", 5, None))
    graph = model_of(outputs=outputs).graph
    save(tmp_path / "output_0.pb", int16("b", 258))
    save(tmp_path / "OUTPUT_2.PB", SequenceProto(elem_type=1, tensor_values=[int16("", 3)] * 2))

    def expected():
        return {n: a.tolist() for n, a in given_sets(graph, tmp_path, Limits())[0].expected.items()}

    assert expected() == {"b": [258], "list[0]": [3], "list[1]": [3]}
    save(tmp_path / "output_0.pb", int16("other", 258))
    assert expected()["a"] == [258]
    save(tmp_path / "output_3.pb", int16(""))
    with pytest.raises(MalformedError, match=r"the model has no output for output_3\.pb"):
        expected()


def differs(expected, found, dtype, **bounds):
    sides = ({"y": np.array(each, dtype)} for each in (expected, found))
    return differences(*sides, Tolerance(**bounds)).get("y")


def test_integers_compare_exactly_and_floats_within_the_tolerance():
    assert "1 of 1 values differ" in differs([2**60], [2**60 + 1], np.int64, rtol=1)
    assert differs([1, np.nan, np.inf], [1.0005, np.nan, np.inf], np.float32) is None
    assert differs([1, 1], [1.01, 3], "f4") == "2 of 2 values differ; element 1 is 3 against 1"
    assert differs([1], [1.0005], np.float32, rtol=0, atol=0)
    assert differs([1], [np.nan], np.float32)
    assert differs([0, 7.5e-5], [0, 3e-45], np.float32)
    assert differs([0.9999, 7.5e-5], [0.9999, 3e-45], np.float32)
    assert differs([1], [1.0078125], ml_dtypes.bfloat16) is None
    assert differs([1], [[1]], np.float32) == "FLOAT [1, 1] against FLOAT [1]"
    assert differences({"y": X}, {}, Tolerance()) == {"y": "only one run gave it"}
