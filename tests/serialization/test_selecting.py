"""`np.asarray(stored)` and `stored[key]`."""

import tracemalloc

import numpy as np
import pytest

import endian
from endian import ElementType
from endian.serialization import from_array, open_model
from tests.serialization.gguf.build import blocks, gguf_bytes
from tests.serialization.models import external, model_of, raw, sparse
from tests.support import save

KEYS = [
    1,
    -1,
    np.uint8(2),
    (2, 1),
    (),
    ...,
    None,
    True,
    slice(1, 4),
    slice(None, None, -2),
    slice(3, 1),
    [4, 0, 4, -2],
    [],
    np.array([[3], [0]]),
    np.array([True, False, False, True, True]),
    np.eye(5, 3, dtype=bool),
    (slice(None), 2),
    (..., slice(1, None)),
    ([1, 3], [2, 0]),
    (1, None, [2, 0]),
]
NUMBERS = np.arange(15).reshape(5, 3)
INT16 = raw("w", ElementType.INT16, [5, 3], "".join(f"{n:02x}01" for n in range(15)))
INT16_AT = raw("w", ElementType.INT16, [3], "0101 0501 0e01")
TENSORS = {
    "raw": ({"dense": [INT16]}, NUMBERS + 256),
    "typed": ({"dense": [from_array(np.int16(NUMBERS + 256), "w", raw=False)]}, NUMBERS + 256),
    "typed floats": ({"dense": [from_array(np.float32(NUMBERS), "w", raw=False)]}, NUMBERS),
    "rows that start inside a byte": (
        {"dense": [raw("w", ElementType.UINT4, [5, 3], "10 32 54 76 98 ba dc 0e")]},
        NUMBERS,
    ),
    "sparse": (
        {"sparse": [sparse(INT16_AT, [1, 5, 14], [5, 3])]},
        np.where(np.isin(NUMBERS, [1, 5, 14]), NUMBERS + 256, 0),
    ),
}


def stored(**tensors):
    return open_model(model_of(**tensors).SerializeToString())["w"]


@pytest.mark.parametrize(("tensors", "values"), TENSORS.values(), ids=TENSORS)
def test_an_index_means_what_it_does_in_numpy(tensors, values):
    tensor = stored(**tensors)
    for key in KEYS:
        found, expected = tensor[key], values[key]
        assert found.dtype == tensor.type.dtype and found.shape == expected.shape, key
        assert np.asarray(found).astype(int).tolist() == expected.tolist(), key
        assert isinstance(found, np.ndarray) == isinstance(expected, np.ndarray), key
        assert not (isinstance(found, np.ndarray) and found.flags.writeable), key
    for key in (5, -6, [0, 5], (0, 3), (0, 0, 0), 1.5, "w", np.ones(4, bool)):
        with pytest.raises(IndexError):
            tensor[key]
    assert [row.astype(int).tolist() for row in tensor] == values.tolist()


@pytest.mark.parametrize("element", [e for e in ElementType if e.kind not in ("string", "bool")])
def test_every_type_keeps_its_bits(element):
    data = bytes(range(1, element.nbytes(15) + 1))
    tensor = stored(dense=[raw("w", element, [5, 3], data)])
    assert tensor[[3, 1, 2]].tobytes() == tensor.numpy()[[3, 1, 2]].tobytes()


def test_scalars_and_empty_tensors():
    assert stored(dense=[raw("w", ElementType.INT16, [], "0201")])[()] == 258
    for element in ElementType.INT16, ElementType.UINT4:
        assert stored(dense=[raw("w", element, [3, 0], "")])[1:].shape == (2, 0)


@pytest.mark.parametrize("order", ["little", "big"])
def test_rows_of_blocks(order):
    _, _, data = blocks("Q8_0", 6, scale=0.5)
    tensor = open_model(gguf_bytes({"w": (8, (3, 64), data)}, order=order))["w"]
    scales = np.ndarray((3, 2), "<f2", data, strides=(68, 34))
    assert tensor[[2, 0]]["d"].tolist() == scales[[2, 0]].tolist()
    assert tensor["d"].tolist() == tensor[["d", "qs"]]["d"].tolist() == scales.tolist()


def test_numpy_takes_a_stored_tensor_for_its_values():
    tensor = stored(dense=[INT16])
    assert np.asarray(tensor).tolist() == (NUMBERS + 256).tolist()
    assert np.asarray(tensor, np.float64).dtype == np.float64
    assert np.array(tensor).flags.writeable and np.array(tensor).flags.aligned
    assert endian.to_bytes(tensor) == INT16.raw_data


def test_a_broken_tensor_is_named():
    with pytest.raises(endian.MalformedError, match=r"tensor 'w': INT16 \[2\] needs 4 bytes"):
        stored(dense=[raw("w", ElementType.INT16, [2], "00")])[0]


def test_a_row_of_a_sparse_tensor_too_large_to_be_dense():
    tensor = stored(sparse=[sparse(INT16_AT, [1, 2**40, 2**40 + 2], [2**40, 4])])
    assert tensor[2**38].tolist() == [261, 0, 270, 0]
    with pytest.raises(endian.LimitError):
        tensor[:]


@pytest.mark.parametrize(
    ("element", "columns", "first"),
    [(ElementType.FLOAT, 384, 1.5), (ElementType.UINT4, 3072, 0)],
)
def test_one_row_of_45_megabytes_allocates_under_one(tmp_path, element, columns, first):
    with (tmp_path / "w.bin").open("wb") as file:
        file.seek(1536 * 20_000)
        file.write(bytes.fromhex("0000c03f"))
        file.truncate(1536 * 30_522)
    table = external("w", element, [30_522, columns], location="w.bin")
    tensor = open_model(save(tmp_path / "m.onnx", model_of(dense=[table])))["w"]
    tensor[0]  # NumPy imports some of itself on first use.
    tracemalloc.start()
    try:
        row = tensor[20_000]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100_000 and row.shape == (columns,) and row[0] == first and row.any()
