"""What is written on one byte order is read on the other, by real processes of each.

Run as a module, this file is the s390x side.
"""

import filecmp
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from endian.serialization import from_array, ort, to_array
from tests.oracle import NUMERIC, array_of, codes_of, random_codes
from tests.serialization.models import runtime_session
from tests.support import ROOT

pytestmark = pytest.mark.endian("little")


def cases():
    for element in NUMERIC:
        codes = random_codes(element, 33)
        yield f"{element}.raw", element, codes, True
        if element.field in ("float_data", "double_data"):
            codes = [code >> 2 for code in codes]  # No NaNs: protobuf may alter them there.
        yield f"{element}.typed", element, codes, False


def write_tensors(folder):
    folder.mkdir()
    for name, element, codes, raw in cases():
        (folder / name).write_bytes(
            from_array(array_of(element, codes), raw=raw).SerializeToString()
        )


def read_tensors(folder):
    for name, _, codes, _ in cases():
        assert (
            codes_of(to_array(onnx.TensorProto.FromString((folder / name).read_bytes()))) == codes
        )


def embedding(model):
    ids = np.array([[101, 7592, 2088, 102]])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return runtime_session(str(model)).run(None, feeds)[0]


def big_side(folder, minilm=None):
    assert sys.byteorder == "big"
    if minilm is None:
        read_tensors(folder / "little")
        write_tensors(folder / "big")
    else:
        (folder / "big.ort").write_bytes(ort.from_onnx(onnx.load(str(minilm))))
        np.savez(folder / "outputs.npz", *map(embedding, (minilm, folder / "little.ort")))


def on_s390x(*arguments):
    from endian.qemu.container import Container, Launch
    from endian.qemu.guest import default_image
    from endian.settings import load_settings

    settings = load_settings()
    launch = Launch(["python3", "-m", __name__, *map(str, arguments)], cwd=ROOT)
    done = Container(default_image(settings, ["runtime"]), settings).capture(launch)
    assert done.returncode == 0, done.stderr.decode()[-2000:]


@pytest.mark.slow
def test_tensors(tmp_path):
    write_tensors(tmp_path / "little")
    on_s390x(tmp_path)
    read_tensors(tmp_path / "big")
    for path in (tmp_path / "little").iterdir():
        assert path.read_bytes() == (tmp_path / "big" / path.name).read_bytes()


@pytest.mark.slow
def test_minilm_as_ort(tmp_path, cli):
    from benchmarks.harness import MINILM, hub_model

    minilm = hub_model(MINILM)
    assert cli("convert", minilm, tmp_path / "little.ort").code == 0
    on_s390x(tmp_path, minilm)
    assert filecmp.cmp(tmp_path / "big.ort", tmp_path / "little.ort", shallow=False)
    expected = embedding(minilm)
    assert np.array_equal(embedding(tmp_path / "big.ort"), expected)
    original_there, ours_there = np.load(tmp_path / "outputs.npz").values()
    assert np.array_equal(ours_there, original_there)
    assert np.allclose(ours_there, expected, atol=1e-4)


if __name__ == "__main__":
    big_side(*map(Path, sys.argv[1:]))
