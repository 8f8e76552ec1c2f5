"""The reader of safetensors files and indexes. Whatever it accepts, safetensors must."""

import atexit
import json
import shutil
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import endian
from endian.serialization import open_model
from endian.serialization.formats import Format
from endian.serialization.stored import storage
from tests.serialization.safetensors.build import safetensors_bytes

_TENSORS = {
    "a": ("BF16", [1, 2], b"\xc0\x3f\0\xc0"),
    "é": ("F4", [2], b"\xc3"),
    "none": ("I64", [0], b""),
    "flag": ("BOOL", [], b"\1"),
}
_FOLDER = Path(tempfile.mkdtemp(prefix="endian-fuzz-"))
atexit.register(shutil.rmtree, _FOLDER)
for _shard in "1", "2":
    (_FOLDER / _shard).write_bytes(safetensors_bytes(_TENSORS))


def seeds() -> Iterator[bytes]:
    yield safetensors_bytes(_TENSORS, {"format": "pt"})
    yield safetensors_bytes({"w": ("U8", [1], b"1")})
    yield json.dumps({"metadata": {"size": 6}, "weight_map": {"a": "1", "é": "2"}}).encode()


def check(data: bytes) -> None:
    model = open_model(data, base_dir=_FOLDER)
    if model.format is not Format.SAFETENSORS:
        return
    arrays = {key: tensor.numpy() for key, tensor in model.items()}
    assert all(array.shape == model[key].shape for key, array in arrays.items())
    is_one_file = arrays and not any(
        storage(each).values.is_in_other_file for each in model.values()
    )
    # Python's JSON also takes lone surrogates, NaN and -0, which can do no harm.
    is_plain = not any(odd in data for odd in (b"\\u", b"NaN", b"Infinity", b"-0"))
    if is_one_file and is_plain and find_spec("safetensors"):
        from safetensors import deserialize

        theirs = {key: bytes(tensor["data"]) for key, tensor in deserialize(data)}
        assert theirs == {key: endian.to_bytes(array) for key, array in arrays.items()}
