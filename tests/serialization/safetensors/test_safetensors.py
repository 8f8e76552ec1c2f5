import json

import numpy as np
import pytest

import endian
from endian.serialization import open_model
from endian.serialization.safetensors.header import DTYPES
from tests.serialization.safetensors.build import (
    framed,
    safetensors_bytes,
    sharded,
    share_blobs,
    weights,
    write_cached,
)

INDEX = "model.safetensors.index.json"
KNOWN = {
    "BOOL": ("BOOL", "01 00", [1, 0]),
    "F4": ("FLOAT4E2M1", "c3", [1.5, -2]),
    "F6_E2M3": ("FLOAT6E2M3", "0c0c00", [1.5, -2, 0, 0]),
    "F6_E3M2": ("FLOAT6E3M2", "0e0c00", [1.5, -2, 0, 0]),
    "U8": ("UINT8", "01 fe", [1, 254]),
    "I8": ("INT8", "01 fe", [1, -2]),
    "F8_E5M2": ("FLOAT8E5M2", "3e c0", [1.5, -2]),
    "F8_E4M3": ("FLOAT8E4M3FN", "3c c0", [1.5, -2]),
    "F8_E8M0": ("FLOAT8E8M0", "7f 80", [1, 2]),
    "F8_E4M3FNUZ": ("FLOAT8E4M3FNUZ", "44 c8", [1.5, -2]),
    "F8_E5M2FNUZ": ("FLOAT8E5M2FNUZ", "42 c4", [1.5, -2]),
    "I16": ("INT16", "0201 feff", [258, -2]),
    "U16": ("UINT16", "0201", [258]),
    "F16": ("FLOAT16", "003e 00c0", [1.5, -2]),
    "BF16": ("BFLOAT16", "c03f 00c0", [1.5, -2]),
    "I32": ("INT32", "feffffff", [-2]),
    "U32": ("UINT32", "02010000", [258]),
    "F32": ("FLOAT", "0000c03f", [1.5]),
    "C64": ("COMPLEX64", "0000803f 00000040", [1 + 2j]),
    "F64": ("DOUBLE", "000000000000f83f", [1.5]),
    "I64": ("INT64", "feffffffffffffff", [-2]),
    "U64": ("UINT64", "0201000000000000", [258]),
}
EVERY = {k: (k, [len(values)], bytes.fromhex(text)) for k, (_, text, values) in KNOWN.items()}


def test_every_dtype():
    with open_model(safetensors_bytes(EVERY, {"é": "x"})) as model:
        assert list(model) == list(DTYPES) and model.metadata == {"é": "x"}
        for dtype, (name, _, values) in KNOWN.items():
            array = model[dtype].numpy()
            plain = array if dtype == "C64" else array.astype(np.float64)
            assert (model[dtype].type.name, plain.tolist()) == (name, values)


def entry(start, end, shape=None, dtype="U8"):
    shape = [end - start] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def test_odd_but_valid_files():
    header = {"last": entry(1, 2, []), "__metadata__": None, "none": entry(1, 1, [0, 3])}
    text = json.dumps(header | {"first": entry(0, 1) | {"more": 1.5}}).encode()
    with open_model(framed(b" " + text + b"   ", b"\7\x09")) as model:
        assert {k: t.numpy().tolist() for k, t in model.items()} == {
            "first": [7],
            "none": [],
            "last": 9,
        }
    assert dict(open_model(framed({}))) == {}
    assert dict(open_model(framed(b"{}".ljust(ord("{"))))) == {}


ONE = json.dumps(entry(0, 1)).encode()
BROKEN = {
    "allows 100,000,000": (10**8 + 1).to_bytes(8, "little") + b"{}",
    "claims 18,446,744,073,709,551,615": b"\xff" * 8 + b"{}",
    "header claims 2 bytes.*cut short": framed({})[:-1],
    "not valid JSON": framed(b'{"w":'),
    "not valid JSON.*utf-8": framed(b'{"\xff":1}'),
    "JSON.*(recursion|Stack|Expecting)": framed(b'{"w":' + b"[" * 10**5),
    "'w' appears twice": framed(b'{"w":%s,"w":%s}' % (ONE, ONE), b"1"),
    "text to text": framed({"__metadata__": {"k": 1}}),
    "'v' and 'w' overlap": framed({"v": entry(0, 2), "w": entry(1, 3)}, b"123"),
    "gap of 1 bytes before 'w'": framed({"w": entry(1, 2)}, b"12"),
    "1 bytes follow": framed({"w": entry(0, 1)}, b"12"),
    "tensors end at.*cut short": framed({"w": entry(0, 2**40)}, b"1"),
    "'w': U8 .3. needs 3 bytes": framed({"w": entry(0, 2, [3])}, b"12"),
    "'w': 'F128' is not": framed({"w": entry(0, 1, dtype="F128")}, b"1"),
    "whole bytes": framed({"w": entry(0, 1, dtype="F4")}, b"1"),
    "negative": framed({"w": entry(0, 1, [-1, -1])}, b"1"),
    "overflows": framed({"w": entry(0, 0, [2**62, 2**62])}),
    "'list': it needs": framed({"list": []}),
    "'true': it needs": framed({"true": entry(0, 1, [True])}, b"1"),
    "'before': it needs": framed({"before": entry(-1, 0)}),
}


@pytest.mark.parametrize("message", BROKEN)
def test_the_rules_of_the_format(message):
    with pytest.raises(endian.EndianError, match=message):
        open_model(BROKEN[message])


def test_a_model_in_the_cache_opens_by_any_of_its_paths(tmp_path):
    files = sharded() | {"consolidated.safetensors": framed({}), "._x.safetensors": b""}
    snapshot = write_cached(tmp_path / "models--mes--modèles", files)
    for path in snapshot / INDEX, snapshot, snapshot.parent.parent:
        with open_model(path) as model:
            assert list(model) == ["a", "b", "c"]
            assert model.metadata == {"format": "pt", "total_size": 3072}
            assert np.array_equal(model["b"].numpy().flat, np.frombuffer(weights(1)[2], "<f4"))
    assert list(open_model(snapshot / "model-00002-of-00002.safetensors")) == ["b", "c"]


@pytest.mark.parametrize("shared", ["*.safetensors", "*.json", "model*"])
def test_a_cache_that_shares_large_files_between_repositories(tmp_path, shared):
    snapshot = write_cached(tmp_path / "models--a--b", sharded())
    share_blobs(tmp_path, snapshot.glob(shared))
    assert np.array_equal(
        open_model(snapshot)["b"].numpy().flat, np.frombuffer(weights(1)[2], "<f4")
    )
    shard = snapshot / "model-00001-of-00002.safetensors"
    (tmp_path / "private").write_bytes(shard.read_bytes())
    shard.unlink()
    shard.symlink_to(tmp_path / "private")
    with pytest.raises(endian.MalformedError, match="outside the model's folder"):
        open_model(snapshot)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ({"a": "gone"}, "the shard 'gone' is missing"),
        ({"a": "../outside"}, "outside the model's folder"),
        ({"x": "one"}, "puts 'x' in 'one'"),
        ({"a": "one", "b": "./one"}, "the same file"),
        ({"a": "pickled.bin"}, "pickled PyTorch"),
        ({"a": 1}, "a file name for each"),
    ],
)
def test_a_broken_index_is_refused(tmp_path, folders, message):
    (tmp_path / "one").write_bytes(safetensors_bytes({"a": weights(0), "b": weights(1)}))
    (tmp_path / "pickled.bin").write_bytes(b"PK\3\4")
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": folders}), "utf-8-sig")
    with pytest.raises(endian.EndianError, match=message):
        open_model(tmp_path)


def test_a_folder_of_several_models_names_them(tmp_path):
    for part in "unet", "vae":
        (tmp_path / part).mkdir()
        (tmp_path / part / "Weights.SafeTensors").write_bytes(safetensors_bytes({part: weights(0)}))
    assert list(open_model(tmp_path / "vae")) == ["vae"]
    with pytest.raises(endian.MalformedError, match=r"unet/Weights.SafeTensors, vae/"):
        open_model(tmp_path)


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.mark.parametrize("out", ["good", "good/mended.safetensors.index.json"])
def test_a_relatives_shards_are_never_replaced(cli, tmp_path, out):
    for folder, mark in ("good", "<"), ("bad", ">"):
        (tmp_path / folder).mkdir()
        for name, content in sharded(mark).items():
            (tmp_path / folder / name).write_bytes(content)
    result = cli("repair", tmp_path / "bad", "-o", tmp_path / out, "--like", tmp_path / "good")
    assert result.code == 2 and "never overwritten" in result.err
    assert contents(tmp_path / "good") == sharded()


def test_a_folder_is_repaired_into_one_that_loads(cli, tmp_path):
    settings = {"config.json": b"{}", "1_Pooling/config.json": b"[]", "old.bin": b"PK"}
    snapshot = write_cached(tmp_path / "cache", sharded(">") | settings)
    assert cli("check", snapshot).code == 1
    assert cli("repair", snapshot, "-o", tmp_path / "out").code == 0
    assert contents(tmp_path / "out") == sharded() | settings
    assert "2 identical, 1 reversed at width 4" in cli("diff", snapshot, tmp_path / "out").out
    assert cli("repair", snapshot / INDEX, "-o", tmp_path / "shards").code == 0
    assert contents(tmp_path / "shards") == sharded()
    for source, out in (snapshot, snapshot), (snapshot / INDEX, snapshot / "new.json"):
        assert "never overwritten" in cli("repair", source, "-o", out).err


@pytest.mark.parametrize(
    ("source", "out", "written"),
    [
        ("m/model.safetensors", "o", "o"),
        ("m", "o.safetensors", "o.safetensors"),
        ("m", "o", "o/model.safetensors"),
    ],
)
def test_one_file_is_repaired(cli, tmp_path, source, out, written):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/model.safetensors").write_bytes(safetensors_bytes({"w": weights(0, ">")}))
    assert cli("repair", tmp_path / source, "-o", tmp_path / out).code == 0
    assert (tmp_path / written).read_bytes() == safetensors_bytes({"w": weights(0)})


@pytest.mark.endian("little")  # The package is compiled, and the guest has no build of it.
def test_the_safetensors_package_agrees(cli, tmp_path):
    peer = pytest.importorskip("safetensors.numpy")
    package = pytest.importorskip("safetensors")
    ours = open_model(safetensors_bytes(EVERY))
    for name, theirs in package.deserialize(safetensors_bytes(EVERY)):
        assert endian.to_bytes(ours[name].numpy()) == theirs["data"]
    for data in BROKEN.values():
        if b'"w":%s,"w"' % ONE not in data:  # It lets the last of two equal keys count.
            with pytest.raises(package.SafetensorError):
                package.deserialize(data)
    values = np.random.default_rng(0).normal(0, 0.05, (9, 64)).astype(np.float32)
    peer.save_file({"good": values, "bad": values.byteswap()}, tmp_path / "m", {"k": "v"})
    assert np.array_equal(open_model(tmp_path / "m")["good"].numpy(), values)
    assert cli("repair", tmp_path / "m", "-o", tmp_path / "out").code == 0
    assert np.array_equal(peer.load_file(tmp_path / "out")["bad"], values)
