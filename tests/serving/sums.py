"""Sums for the probe's models, with literal answers. Triton's client imports this too."""

import ml_dtypes
import numpy as np

# datatype: dtype, first, second, sum. Each has a carry between bytes, where there are two.
SUMS = {
    "BOOL": (np.bool_, [True, True, False], [True, False, False], [False, True, False]),
    "INT8": (np.int8, [1, -100], [2, -28], [3, -128]),
    "UINT8": (np.uint8, [1, 200], [2, 55], [3, 255]),
    "INT16": (np.int16, [1, 255, -2], [257, 1, -511], [258, 256, -513]),
    "UINT16": (np.uint16, [1, 255, 65000], [257, 1, 534], [258, 256, 65534]),
    "INT32": (np.int32, [1, 65535, -2], [257, 1, -511], [258, 65536, -513]),
    "UINT32": (np.uint32, [255, 2**31], [1, 258], [256, 2**31 + 258]),
    "INT64": (np.int64, [255, -(2**62) - 1], [1, -258], [256, -(2**62) - 259]),
    "UINT64": (np.uint64, [255, 2**63 + 1], [1, 258], [256, 2**63 + 259]),
    "FP16": (np.float16, [1.5, -2], [2.25, 0.5], [3.75, -1.5]),
    "BF16": (ml_dtypes.bfloat16, [1.5, -2, 256], [2.25, 0.5, 1.5], [3.75, -1.5, 258]),
    "FP32": (np.float32, [1.5, -2, 2**24], [2.25, 0.5, 3], [3.75, -1.5, 2**24 + 4]),
    "FP64": (np.float64, [1.5, 0.1], [2.25, 0.2], [3.75, 0.30000000000000004]),
    "BYTES": (object, [b"hi", b"", b"\xc3\xa9"], [b"!", b"", b"\0"], [b"hi!", b"", b"\xc3\xa9\0"]),
}
# Each datatype as binary data, and as JSON or typed contents where it can be.
WAYS = [(name, True) for name in SUMS]
WAYS += [(name, False) for name in SUMS if name not in ("FP16", "BF16")]


def check(infer, datatype, binary):
    """Ask `infer(model, inputs, binary=...)` for a short and a long sum. "ok", or why not."""
    dtype, *columns = SUMS[datatype]
    for repeats in 1, 20_000 if binary and dtype is not object else 300:
        first, second, expected = (np.tile(np.array(each, dtype), repeats) for each in columns)
        inputs = {"INPUT0": first, "INPUT1": second}
        try:
            found = infer(f"add_{datatype.lower()}", inputs, binary=binary)["OUTPUT"]
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        if found.dtype != dtype or not np.array_equal(found, expected):
            return f"expected {expected!r}, but found {found!r}"
    return "ok"


def check_all(infer):
    return {f"{datatype} {binary}": check(infer, datatype, binary) for datatype, binary in WAYS}


ALL_OK = {f"{datatype} {binary}": "ok" for datatype, binary in WAYS}
