"""NumPy writes the files, and reads the repaired ones."""

import io

import numpy as np
import pytest
from ml_dtypes import bfloat16

import endian
from endian.models import check, diff, repair
from endian.serialization import open_model
from tests.models.damage.build import swapped, weights

GRID = np.array([[1, 258, -2], [3, 4, 5]])


def saved(array, save=np.save, **options):
    save(file := io.BytesIO(), array, **options)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", ">f8", "<c8", ">c16", "?", "<U3", ">U3"])
def test_either_order_and_either_layout(save, dtype):
    for array in GRID.astype(dtype), np.asfortranarray(GRID.astype(dtype)), np.array(7, dtype):
        found = open_model(saved(array, save))["arr_0"].numpy()
        assert found.dtype.isnative and found.tolist() == array.tolist()


def test_bfloat16_is_read_as_little_endian_with_a_warning():
    data = saved(np.zeros(2, bfloat16))[:-4] + bytes.fromhex("c03f 00c0")
    data = data.replace(b">V2", b"<V2")
    assert open_model(data)["arr_0"].numpy().astype("f4").tolist() == [1.5, -2]
    assert [hazard.fault for hazard in check(data).hazards] == ["npy-bfloat16"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(np.array([{}])), "never unpickles"),
        (saved(np.array([{}]), np.savez), "never unpickles"),
        (saved(np.zeros(1, "i4,f4")), "not of"),
        (saved(GRID)[:-1], "needs 48 bytes, but found 47"),
        (saved(GRID)[:30], "header is damaged"),
        (saved(np.array([b"abc"]), np.savez).replace(b"abc", b"abd"), "CRC"),
    ],
    ids=["objects", "objects in an archive", "records", "cut", "cut header", "checksum"],
)
def test_what_is_refused(data, message):
    with pytest.raises(endian.EndianError, match=message):
        open_model(data)["arr_0"].numpy()


def test_inflating_is_limited():
    data = saved(np.zeros(10**6, np.uint8), np.savez_compressed)
    with pytest.raises(endian.LimitError, match="max_dense_bytes"):
        open_model(data, limits=endian.Limits(max_dense_bytes=10**5))


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_repair(tmp_path, save, layout):
    good = weights(96).reshape(8, 12)
    others = {"kept": GRID, "names": np.array(["a"])} if save is not np.save else {}
    for name, array in ("good", good), ("bad", swapped(good)):
        (tmp_path / name).write_bytes(saved(np.asarray(array, order=layout), save, **others))
        assert repair(tmp_path / name, tmp_path / f"{name}.out").ok
    assert (tmp_path / "good.out").read_bytes() == (tmp_path / "good").read_bytes()
    loaded = np.load(io.BytesIO((tmp_path / "bad.out").read_bytes()))
    assert np.array_equal(loaded["arr_0"] if others else loaded, good)
    assert diff(tmp_path / "good", tmp_path / "bad.out").ok


def test_stored_values_within_a_tolerance():
    a, b = (
        saved(np.array([1, np.nan, np.inf], "<f4")),
        saved(np.array([1.001, -np.nan, np.inf], ">f8")),
    )
    assert not diff(a, b).ok and not diff(a, b, rtol=1e-4).ok
    assert diff(a, b, rtol=1e-2).ok and diff(a, b, atol=1e-2).ok
    assert not diff(a, saved(np.array([1, 0, np.inf])), atol=1e9).ok
    assert not diff(saved(np.array([30000])), saved(np.array([30001])), rtol=0.1).ok
