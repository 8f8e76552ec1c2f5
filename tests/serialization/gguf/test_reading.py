import hashlib
import json
import struct

import numpy as np
import pytest

import endian
from endian import BlockType, ElementType, Limits
from endian.models.digests import value_digest
from endian.serialization import open_model
from tests.serialization.gguf.build import (
    ARRAY,
    METADATA,
    TEXT,
    blocks,
    every_type,
    gguf_bytes,
    plain_value,
    weights,
    write_split,
)

ORDERS = pytest.mark.parametrize("order", ["little", "big"])
ONE = {"w": weights(0)}


@pytest.mark.parametrize(
    "text",
    [
        "03000000 0100000000000000 0100000000000000 0100000000000000 6b 02000000 0201"
        "0100000000000000 77 02000000 0200000000000000 0100000000000000 1e000000 0000000000000000"
        "0000000000000000000000000000000000 c03f 00c0",
        "00000002 0000000000000001 0000000000000001 0000000000000001 6b 00000002 0102"
        "0000000000000001 77 00000002 0000000000000002 0000000000000001 0000001e 0000000000000000"
        "0000000000000000000000000000000000 3fc0 c000",
    ],
    ids=["little, version 3", "big, version 2"],
)
def test_a_literal_file(text):
    data = b"GGUF" + bytes.fromhex(text)
    with open_model(data[:96] + data[-4:]) as model:
        assert model.metadata == {"k": 258}
        assert (model["w"].type, model["w"].shape) == (ElementType.BFLOAT16, (1, 2))
        assert model["w"].numpy().astype(np.float32).tolist() == [[1.5, -2]]


@ORDERS
def test_every_type_has_the_digest_of_its_little_endian_bytes(cli, tmp_path, order):
    tensors, path = every_type(), tmp_path / "m"
    path.write_bytes(gguf_bytes(tensors, METADATA, order))
    expected = {name: hashlib.sha256(data).hexdigest() for name, (*_, data) in tensors.items()}
    report = json.loads(cli("inspect", path, "--json").out)
    assert (report["format"], report["byteorder"]) == ("GGUF model", order)
    assert report["metadata"] == {key: plain_value(*each) for key, each in METADATA.items()}
    assert {each["name"]: each["sha256"] for each in report["tensors"]} == expected
    listed = {each["name"]: (each["type"], each["shape"]) for each in report["tensors"]}
    assert (listed["Q4_K"], listed["plain1"]) == (("Q4_K", [3, 256]), ("FLOAT16", [4, 64]))
    with open_model(path) as model:
        assert {key: value_digest(t.numpy(), t.type) for key, t in model.items()} == expected


@ORDERS
def test_blocks_are_structured_arrays(order):
    block = bytes.fromhex("003e") + bytes(range(32))
    tensor = open_model(gguf_bytes({"w": (8, (2, 64), block * 4)}, order=order))["w"]
    assert (tensor.type, tensor.shape) == (BlockType.Q8_0, (2, 64))
    assert tensor.numpy()["d"].tolist() == [[1.5, 1.5]] * 2
    assert tensor.numpy()["qs"][1, 1].tolist() == list(range(32))


def test_odd_but_valid_files():
    tensors = {"scalar": weights(0, ()), "empty": (8, (0, 32), b""), "5d": weights(1, (1,) * 5)}
    metadata = {"general.alignment": (4, 256), "bytes": (TEXT, "\udcff")}
    with open_model(gguf_bytes(tensors, metadata, "big")[:-254]) as model:
        assert [each.numpy().shape for each in model.values()] == [(), (0, 1), (1,) * 5]
        assert model["5d"].numpy().item() == np.frombuffer(tensors["5d"][2], "<f2")[0]
        assert model.metadata["bytes"].encode("utf-8", "surrogateescape") == b"\xff"
    assert dict(open_model(gguf_bytes({}, METADATA))) == {}  # A vocabulary alone has no padding.


def test_inspect_shortens_metadata_and_its_json_stays_valid(cli, tmp_path):
    metadata = {"t": (ARRAY, (TEXT, ["\x1b"] * 5000)), "inf": (6, np.inf), "s": (TEXT, "x" * 999)}
    (tmp_path / "m").write_bytes(gguf_bytes(ONE, metadata, "big"))
    text = cli("inspect", tmp_path / "m").out
    assert r"\x1b, ... 5,000 in all]" in text and "999 characters" in text and len(text) < 800
    assert text.endswith("a GGUF model with 1 tensor, 256 values, big-endian\n")
    assert json.loads(cli("inspect", tmp_path / "m", "--json").out)["metadata"]["inf"] == "inf"


def test_a_file_cut_anywhere_is_refused():
    data = gguf_bytes({"w": weights(0, (8,))}, METADATA, "big")
    for size in range(4, len(data), 3):
        with pytest.raises(endian.MalformedError, match="cut short"):
            open_model(data[:size])


def counts(tensors, pairs, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, pairs) + rest + bytes(64)


def nested(depth):
    return (ARRAY, [nested(depth - 1)]) if depth else (0, [])


KEY = struct.pack("<Q", 1) + b"k"
BROKEN = {
    "1,099,511,627,776 tensors": counts(2**40, 0),
    "18,446,744,073,709,551,615 metadata keys": counts(0, 2**64 - 1),
    "bytes of text": counts(0, 1, struct.pack("<Q", 2**62)),
    "'k': with 4,294,967,296 items": counts(0, 1, KEY + struct.pack("<IIQ", 9, 8, 2**32)),
    "13 is not a type": counts(0, 1, KEY + struct.pack("<I", 13)),
    "'' appears twice": counts(0, 2),
    "two tensors are called": gguf_bytes(ONE | {"v": weights(0)}).replace(b"v", b"w", 1),
    "max_rank": counts(1, 0, KEY + struct.pack("<I", 2**31)),
    "max_depth": gguf_bytes({}, {"k": (ARRAY, nested(40))}),
    "overflows": gguf_bytes({"w": (0, (2**40, 2**40), b"")}),
    "version is 1,": gguf_bytes(ONE, version=1),
    "version is 4,": gguf_bytes(ONE, order="big", version=4),
    "'w': its type 99 is unknown": gguf_bytes({"w": (99, (1,), b"")}),
    "'w': its type is Q4_0_4_4": gguf_bytes({"w": (31, (32,), b"")}),
    "blocks of 256": gguf_bytes({"w": (12, (256, 32), b"")}),
    "power of two, not 0": gguf_bytes(ONE, {"general.alignment": (4, 0)}),
    "power of two, not 24": gguf_bytes(ONE, {"general.alignment": (4, 24)}),
    "split.count must be a whole": gguf_bytes(ONE, {"split.count": (TEXT, "2")}),
    "not a multiple of 32": gguf_bytes(ONE, offsets={"w": 4}),
    "'w' and 'v' overlap": gguf_bytes(ONE | {"v": weights(0)}, offsets={"v": 32}),
    "split over 2 GGUF files: open it by its path": gguf_bytes(ONE, {"split.count": (2, 2)}),
    "from before GGUF": b"tjgg\3\0\0\0",
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(message):
    with pytest.raises(endian.EndianError, match=message):
        open_model(BROKEN[message])


def test_the_header_has_a_limit():
    with pytest.raises(endian.LimitError, match="max_header_bytes"):
        open_model(gguf_bytes(ONE, METADATA), limits=Limits(max_header_bytes=400))


SHARDS = [{}, {"a": weights(1), "b": blocks("Q5_0", 8)}, {"c": weights(0)}]


def test_any_shard_or_their_folder_opens_the_whole_model(tmp_path):
    for path in *write_split(tmp_path, SHARDS, ["big"] * 3), tmp_path:
        with open_model(path) as model:
            assert list(model) == ["a", "b", "c"] and model.metadata["general.name"] == "m"
            assert np.array_equal(model["c"].numpy().flat, np.frombuffer(SHARDS[2]["c"][2], "<f4"))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda paths: paths[2].unlink(), "00003-of-00003.gguf' is missing"),
        (lambda paths: paths[2].write_bytes(paths[1].read_bytes()), "should be 2 and 3, not 1"),
        (lambda paths: paths[2].write_bytes(paths[2].read_bytes()[:-1]), "00003.gguf'.*cut short"),
        (lambda paths: paths[0].rename(paths[0].with_name("m.gguf")), "NAME-00001-of-00003.gguf"),
    ],
    ids=["missing", "misplaced", "short", "renamed"],
)
def test_a_broken_set_of_shards_is_refused(tmp_path, harm, message):
    harm(write_split(tmp_path, SHARDS))
    with pytest.raises(endian.MalformedError, match=message):
        open_model(tmp_path)
