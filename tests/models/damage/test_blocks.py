import json

import numpy as np
import pytest

from endian import BlockType
from endian.models import check
from tests.serialization.gguf.build import blocks, gguf_bytes, swapped, weights, write_split

ORDERED = [block.name for block in BlockType if block.swap_width > 1]
ORDERS = pytest.mark.parametrize("order", ["little", "big"])


def verdicts(tensors, order="little", wrong=()):
    return [each.verdict for each in check(gguf_bytes(tensors, None, order, wrong=wrong)).findings]


def with_scales(name, scales):
    """For the types whose scale is at the end of the block, or else at the start."""
    kind, shape, data = blocks(name, len(scales))
    rows = np.frombuffer(data, np.uint8).reshape(len(scales), -1).copy()
    at = slice(-2, None) if name in ("Q6_K", "TQ2_0") else slice(2)
    rows[:, at] = np.array(scales, "<f2")[:, np.newaxis].view(np.uint8)
    return kind, shape, rows.tobytes()


@pytest.mark.parametrize("name", ORDERED)
def test_each_type_is_judged_by_its_scales(name):
    for order, count in ("little", 12), ("big", 300):
        tensors = {"good": blocks(name, count), "bad": blocks(name, count, seed=1)}
        assert verdicts(tensors, order, ["bad"]) == ["ok", "damaged"]


def test_scales_so_small_that_their_high_byte_is_empty():
    """Q6_K has these for weights of 0.003. Reversed, they look like round numbers."""
    random = np.random.default_rng(0)
    tensors = {
        "w": with_scales("Q6_K", random.lognormal(-13, 0.3, 256) * random.choice([-1, 1], 256))
    }
    assert verdicts(tensors) + verdicts(tensors, wrong=["w"]) == ["ok", "damaged"]


ODD = {
    "round": with_scales("Q4_0", [2.0**-e * m for e in range(3, 9) for m in (1, 1.25, 1.5, -1.75)]),
    "round and fitted": with_scales("Q6_K", [0.5, 1, 1.5, 2]),
    "one": with_scales("Q8_0", [1.0] * 40),
    "zero": with_scales("Q4_0", [0.0, -0.0] * 200),
    "spread": with_scales("Q8_0", np.geomspace(1e-7, 1e4, 99)),
    "random": (8, (99, 32), np.random.default_rng(0).bytes(99 * 34)),
    "empty": (8, (0, 32), b""),
    "no order": blocks("MXFP4", 9),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_scales_raise_no_alarm(name):
    assert verdicts({name: ODD[name]}) != ["damaged"]
    assert verdicts({name: ODD[name], "bad": blocks("Q8_0", 99)}, wrong=["bad"])[0] != "damaged"


def test_a_pruned_tensor_is_searched():
    scales = np.zeros(9000)
    scales[500:520] = np.random.default_rng(0).lognormal(-6, 0.3, 20)
    assert verdicts({"w": with_scales("Q8_0", scales)}, wrong=["w"]) == ["damaged"]


def test_tensors_with_one_scale_each_are_judged_together():
    """A ternary model is all like this."""
    scales = np.random.default_rng(0).lognormal(-3, 0.5, 40)
    tensors = {str(at): with_scales("TQ2_0", [scale] * 4) for at, scale in enumerate(scales)}
    assert set(verdicts(tensors)) == {"ok"}
    assert set(verdicts(tensors, wrong=tensors)) == {"damaged"}


def test_a_half_converted_tensor_is_not_ok():
    kind, shape, data = blocks("Q8_0", 1000)
    halves = swapped(kind, data[:17_000]) + data[17_000:]
    (finding,) = check(gguf_bytes({"w": (kind, shape, halves)})).findings
    assert (finding.verdict, finding.evidence[:24]) == ("unknown", "some parts look reversed")


MODEL = {
    "norm": weights(0),
    "bf16": weights(30),
    "q8": blocks("Q8_0", 64),
    "q5": blocks("Q5_0", 64),
    "lone": blocks("Q6_K", 1),
}


@ORDERS
def test_a_mixed_file_is_found_named_and_repaired(cli, tmp_path, order):
    good, bad, out = (tmp_path / name for name in ("good", "bad", "out"))
    good.write_bytes(gguf_bytes(MODEL, None, order))
    bad.write_bytes(gguf_bytes(MODEL, None, order, wrong=list(MODEL)[1:]))
    assert cli("check", good).code == 0
    found = cli("check", bad, "--json")
    damage = [each.get("damage") for each in json.loads(found.out)["tensors"]]
    assert found.code == 1 and damage == [None, "reversed:2", *["reversed"] * 3]
    relations = [
        each["relation"] for each in json.loads(cli("diff", good, bad, "--json").out)["tensors"]
    ]
    assert relations == ["identical", "reversed at width 2", *["reversed in each field"] * 3]
    assert cli("repair", bad, "-o", out).code == 0 and out.read_bytes() == good.read_bytes()
    assert cli("repair", good, "-o", out, "--tensor", "[bql]*=reversed").code == 1
    assert out.read_bytes() == bad.read_bytes()
    assert "say reversed" in cli("repair", good, "-o", out, "--tensor", "q5=reversed:4").err


def test_shards_are_repaired_together(cli, tmp_path):
    shards = [{"a": blocks("Q8_0", 64)}, {"b": blocks("Q8_0", 64, seed=1)}]
    for name in "good", "out":
        (tmp_path / name).mkdir()
    good = write_split(tmp_path / "good", shards, ["big"] * 2)
    bad = write_split(tmp_path, shards, ["big"] * 2, wrong=["b"])
    assert cli("repair", bad[0], "-o", tmp_path / "out").code == 0
    assert all((tmp_path / "out" / path.name).read_bytes() == path.read_bytes() for path in good)


def test_diff_counts_blocks_and_finds_renamed_tensors(cli, tmp_path):
    kind, shape, data = blocks("Q8_0", 9)
    a = {"w": (kind, shape, data), "type": (kind, shape, data), "old": blocks("Q4_K", 2)}
    b = {"w": (kind, shape, data[:-40] + bytes(40)), "type": weights(1, shape), "new": a["old"]}
    (tmp_path / "a").write_bytes(gguf_bytes(a))
    (tmp_path / "b").write_bytes(gguf_bytes(b, order="big"))
    pairs = json.loads(cli("diff", tmp_path / "a", tmp_path / "b", "--json").out)["tensors"]
    assert [(each["relation"], each["detail"], each["name_in_b"]) for each in pairs] == [
        ("different", "2 of 9 blocks differ", "w"),
        ("different", "the type is FLOAT16 in B", "type"),
        ("identical", "", "new"),
    ]


def test_a_few_reversed_blocks_are_found_anywhere():
    kind, shape, data = blocks("Q8_0", 4000)
    start, stop = 34 * 100, 34 * 200
    data = data[:start] + swapped(kind, data[start:stop]) + data[stop:]
    assert not check(gguf_bytes({"w": (kind, shape, data)})).ok
