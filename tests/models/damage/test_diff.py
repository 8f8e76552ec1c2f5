import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.parser import parse_model

import endian
from endian import ElementType
from endian.models import diff
from tests.models.damage.build import entries, model, raw, sparse, swapped, typed, weights
from tests.support import CASES, save

W = weights(65)
INT16 = np.array([1, 258, -2], np.int16)


def compared(a, b):
    pairs = diff(a.SerializeToString(), b.SerializeToString()).pairs
    return {pair.tensor.name: pair.as_json() for pair in pairs}


def relations(a, b):
    return {name: entry["relation"] for name, entry in compared(a, b).items()}


def test_the_real_neighbour_exchange(cli):
    result = cli("diff", CASES / "half.onnx", CASES / "half.damaged.onnx")
    assert result.code == 1
    assert result.out.endswith("2 tensors: 2 neighbours exchanged\n")


@pytest.mark.parametrize("name", ["mlp.damaged.ort", "mlp.damaged.onnx"])
def test_across_formats(cli, name):
    found = entries(cli("diff", CASES / "mlp.onnx", CASES / name, "--json"))
    assert {key: entry["relation"] for key, entry in found.items()} == {
        "order": "reversed at width 8",
        "w1": "reversed at width 4",
        "b1": "reversed at width 4",
        "w2": "reversed at width 4",
        "b2": "identical",
    }
    assert cli("diff", CASES / "mlp.damaged.onnx", CASES / name).code == 0


@pytest.mark.parametrize(
    ("a", "b", "relation"),
    [
        (raw("w", INT16), typed("w", TensorProto.INT16, "int32_data", [1, 258, -2]), "identical"),
        (raw("w", np.float32([np.nan])), raw("w", np.float32([np.nan])), "identical"),
        (raw("w", np.float32([0.0])), raw("w", np.float32([-0.0])), "different"),
        (raw("w", W), raw("w", W, 2), "reversed at width 2"),
        (raw("w", W), raw("w", W, 8), "reversed at width 8"),
        (raw("w", W.view(np.int8)), raw("w", W.view(np.int8), 4), "reversed at width 4"),
        (raw("w", INT16), raw("w", np.int16([258, 1, -2])), "neighbours exchanged"),
        (raw("w", INT16), raw("w", np.int16([258, 1, -257])), "neighbours exchanged"),
        (
            raw("w", np.complex64([1 + 2j])),
            raw("w", np.complex64([2 + 1j])),
            "complex halves exchanged",
        ),
        (raw("w", np.array([1 + 2j])), raw("w", np.array([2 + 1j])), "complex halves exchanged"),
        (raw("w", np.array([1 + 2j])), raw("w", np.array([1 + 2j]), 16), "reversed at width 16"),
        (raw("w", INT16), raw("w", np.int16([0, 0, -1])), "zeroed by narrowing"),
        (raw("w", np.int16([0, 0, -1])), raw("w", INT16), "zeroed by narrowing"),
        (raw("w", np.float16([1.5, -2])), raw("w", np.float16([0, 0])), "zeroed by narrowing"),
        (raw("w", INT16), raw("w", np.int16([0, -1, -1])), "different"),
        (raw("w", W), raw("w", W * 0), "different"),
        (
            raw("w", np.int64([1, 200])),
            raw("w", np.int64([256, -14336])),
            "reversed as INT16 before widening",
        ),
        (raw("w", W), raw("w", W[:-1]), "different"),
        (raw("w", W), typed("w", TensorProto.STRING, "string_data", [b""] * 65), "different"),
    ],
)
def test_relations(a, b, relation):
    assert relations(a, b) == {"w": relation}


def test_a_relation_must_hold_to_the_last_value():
    a = weights(500_000)
    b = swapped(a)
    assert relations(raw("w", a), raw("w", b)) == {"w": "reversed at width 4"}
    b[-1] = a[-1]
    assert compared(raw("w", a), raw("w", b))["w"]["count"] > 499_000


@pytest.mark.parametrize(
    ("a", "b", "count", "error"),
    [
        (raw("w", np.float32([1, 2, 3, 4])), raw("w", np.float32([1, 2.5, np.nan, 2])), 3, 2),
        (raw("w", np.int64([2**62, 5])), raw("w", np.int64([2**62 + 1, 5])), 1, 1),
        (raw("w", np.int8([-128, 5])), raw("w", np.int8([127, 5])), 1, 255),
        (raw("w", np.float32([1, 2049])), raw("w", np.float16([1, 2048])), 1, 1),
        (raw("w", np.complex64([1 + 1j])), raw("w", np.complex64([4 + 5j])), 1, 5),
        (raw("w", np.array([True, False])), raw("w", np.array([True, True])), 1, 1),
        (
            TensorProto(name="w", data_type=22, dims=[3], raw_data=b"\x21\x03"),
            TensorProto(name="w", data_type=22, dims=[3], raw_data=b"\xf1\x03"),
            1,
            3,
        ),
    ],
)
def test_a_difference_is_measured(a, b, count, error):
    entry = compared(a, b)["w"]
    assert (entry["relation"], entry["count"], entry["largest_error"]) == (
        "different",
        count,
        error,
    )


def test_strings():
    a, b = (typed("w", TensorProto.STRING, "string_data", [b"hi", x]) for x in (b"", "é".encode()))
    assert relations(a, a) == {"w": "identical"}
    assert compared(a, b)["w"]["count"] == 1


def test_sparse_tensors():
    def build(values=None, dtype=np.int64, width=None):
        parts = raw("s", np.float32([1.5, -2]), values), raw("", np.array([1, 4], dtype), width)
        return model(sparse=[sparse(*parts, [5])])

    dense = model([raw("s", np.float32([0, 1.5, 0, 0, -2]))])
    assert relations(build(), dense) == {"s": "identical"}
    assert relations(dense, build(4)) == {"s": "reversed at width 4"}
    assert relations(build(), build(4, np.int8)) == {"s": "reversed at width 4"}
    assert compared(build(), build(width=8))["s"]["detail"].startswith("in the indices")


def test_tensors_that_a_runtime_moved_renamed_merged_or_added(cli, tmp_path):
    one, other = np.array([1]), weights(65, seed=1)
    constants = [helper.make_node("Constant", [], [name], value=raw("", one)) for name in "cd"]
    a = model([raw("w", W), raw("gone", other), raw("pair", np.array([1, 2]))], constants)
    b = model([raw("w_token", W, 4), raw("c", one), raw("new", np.array([2, 1]))])
    found = {
        name: (entry["relation"], entry["name_in_b"]) for name, entry in compared(a, b).items()
    }
    assert found == {
        "w": ("reversed at width 4", "w_token"),
        "c::value": ("identical", "c"),
        "d::value": ("identical", "c"),
        "gone": ("only in A", None),
        "pair": ("only in A", None),
        "new": ("only in B", "new"),
    }
    first = save(tmp_path / "a.onnx", a)
    second = save(tmp_path / "b.onnx", model([raw("renamed", W)]))
    assert cli("diff", first, second).code == 1
    result = cli("diff", first, second, "--common")
    assert result.code == 0
    assert "'renamed' in B" in result.out
    assert cli("diff", first, CASES / "half.onnx", "--common").code == 1


@pytest.mark.parametrize(("other", "relation"), [("21f3", "identical"), ("21f4", "different")])
def test_the_padding_after_packed_values_is_no_difference(other, relation):
    a, b = (
        TensorProto(name="w", data_type=int(ElementType.INT4), dims=[3], raw_data=bytes.fromhex(x))
        for x in ("2103", other)
    )
    assert relations(a, b) == {"w": relation}


@pytest.mark.parametrize(
    ("a", "b", "count", "error"),
    [
        (np.int64([2**60 + 1, 2**60 + 3]), np.uint64([2**60, 2**60 + 3]), 1, 1),
        (np.int64([-(2**53) - 1, 2**53 + 2]), np.float64([-(2**53), 2**53 + 2]), 1, 1),
        (np.uint64([2**64 - 3, 258]), np.float32([2**64, 258]), 1, 3),
        (np.int64([2**62 + 5, 7]), np.int64([2**62 - 2, 7]), 1, 7),
        (np.int64([-1, 2**62]), np.float64([-1, 2**62]), 0, 0),
    ],
)
def test_integers_that_a_double_would_round_are_told_apart(a, b, count, error):
    found = compared(raw("w", a), raw("w", b))["w"]
    assert (found["count"], found["largest_error"]) == (count, error)


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ('"" : 13', '"" : 11', ("opset ai.onnx", "13", "11")),
        ("(float[2, 2, 2] y)", "(float[2, 2, 2] z)", ("outputs", "y", "z")),
        ("= Neg", "= other.Neg", ("node z", "Neg(y)", "other.Neg(y)")),
    ],
)
def test_graphs_that_compute_other_values_differ(old, new, difference):
    text = """
        <ir_version: 7, opset_import: ["" : 13]>
        g (float[2, 2, 2] x) => (float[2, 2, 2] y) { y = Softmax(x)  z = Neg(y) }
    """
    a, b = (parse_model(each).SerializeToString() for each in (text, text.replace(old, new)))
    assert difference in endian.models.diff(a, b).metadata
