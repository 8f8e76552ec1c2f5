"""Debian's ggml reads our converted blocks on s390x, and the originals in the twin image."""

import json
from pathlib import Path

import numpy as np
import pytest

from endian import BlockType
from endian.cli import main
from endian.models.damage.hazards import GRID_TYPES
from endian.qemu.container import Container, Launch
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import ensure_image
from endian.settings import load_settings
from tests.serialization.gguf.build import METADATA, blocks, gguf_bytes, weights

pytestmark = [pytest.mark.endian("little"), pytest.mark.slow]

VALUES = 1024
# ggml only ever multiplies by these two, so their fields show in the other types' products.
PARTNERS = (BlockType.Q8_1, BlockType.Q8_K)


def vectors():
    """One vector in each of the types that ggml multiplies blocks by."""
    quants = np.random.default_rng(0).integers(-127, 128, VALUES).astype(np.int8)
    scale = np.array(0.0123, "<f2")
    q8_0 = [scale.tobytes() + row.tobytes() for row in quants.reshape(-1, 32)]
    q8_1 = [
        np.array([scale, float(scale) * row.sum()], "<f2").tobytes() + row.tobytes()
        for row in quants.reshape(-1, 32)
    ]
    q8_k = [
        scale.astype("<f4").tobytes() + rows.tobytes() + rows.sum(axis=1).astype("<i2").tobytes()
        for rows in quants.reshape(-1, 16, 16)
    ]
    kinds = {8: q8_0, 9: q8_1, 15: q8_k}
    return {f"vector{kind}": (kind, (VALUES,), b"".join(rows)) for kind, rows in kinds.items()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ggml")
    tensors = {each.name: blocks(each.name, VALUES // each.block_size) for each in BlockType}
    tensors |= {"F16": weights(1), "BF16": weights(30)} | vectors()
    metadata = {key: each for key, each in METADATA.items() if key != "nested"}
    (folder / "little").write_bytes(gguf_bytes(tensors, metadata))
    assert (
        main(["convert", str(folder / "little"), str(folder / "big"), "--byteorder=big", "--force"])
        == 0
    )
    found, settings, script = [], load_settings(), Path(__file__).with_name("ggml_side.py")
    for name, architecture in ("little", host_architecture()), ("big", GUEST):
        image = ensure_image(settings, ["libggml0"], architecture=architecture)
        launch = Launch(["python3", "-P", str(script), str(folder / name)], binds=[script.parent])
        done = Container(image, settings).capture(launch)
        assert done.returncode == 0, done.stderr.decode()
        found.append(json.loads(done.stdout))
    return found


@pytest.mark.parametrize(
    "name", [*(b.name for b in BlockType if b not in GRID_TYPES), "F16", "BF16"]
)
def test_ggml_computes_the_same(results, name):
    little, big = (side[name] for side in results)
    if name != "Q8_1":
        assert np.any(little["values"]) and big["values"] == little["values"]
    if name in BlockType.__members__ and BlockType[name] not in PARTNERS:
        assert big["dot"] == pytest.approx(little["dot"], rel=2e-3)


@pytest.mark.parametrize("block", GRID_TYPES, ids=str)
def test_ggml_is_wrong_only_in_reading_its_own_tables_backwards(results, block):
    """If this fails because the two agree, ggml is mended, and the warning can go."""
    group = 4 if block.name.startswith("IQ3") else 8
    little, big = (np.reshape(side[block.name]["values"], (-1, group)) for side in results)
    assert not np.array_equal(big, little)
    if block.name.startswith("IQ1"):  # Their tables hold the signs too.
        assert np.array_equal(big, little[:, ::-1])
    else:
        assert np.array_equal(big, np.copysign(little[:, ::-1], little))
