"""The reader of `.npy` and `.npz` files. NumPy must read the same values."""

import io
import warnings
from collections.abc import Iterator

import numpy as np

import endian
from endian.serialization import open_model
from endian.serialization.formats import Format

_ARRAYS = [
    np.array([1.5, -2], "<f4"),
    np.asfortranarray(np.array([[1, 258], [-2, 3]], ">i2")),
    np.array(["hi", "é"], ">U2"),
    np.array(True),
]


def seeds() -> Iterator[bytes]:
    for array in _ARRAYS:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), *_ARRAYS[:3])
        yield file.getvalue()


def check(data: bytes) -> None:
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of headers from Python 2.
        model = open_model(data)
        arrays = {key: tensor.numpy() for key, tensor in model.items()}
        assert all(array.shape == model[key].shape for key, array in arrays.items())
        if model.format is Format.NPY and data[6:8] == b"\1\0" and arrays["arr_0"].size:
            theirs = np.load(io.BytesIO(data))
            if theirs.dtype.kind in "iufc":
                assert endian.to_bytes(theirs) == endian.to_bytes(arrays["arr_0"])
