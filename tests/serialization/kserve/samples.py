"""Each datatype's values beside their bytes. The typed contents came from protobuf's encoder."""

import json

import ml_dtypes
import numpy as np

from tests.oracle import field, varint

# datatype: dtype, values, raw bytes, InferTensorContents
SAMPLES = {
    "BOOL": (np.bool_, [True, False], "01 00", "0a020100"),
    "INT8": (np.int8, [1, -128], "01 80", "120b0180ffffffffffffffff01"),
    "INT16": (np.int16, [1, 258, -2], "0100 0201 feff", "120d018202feffffffffffffffff01"),
    "INT32": (np.int32, [258, -(2**31)], "02010000 00000080", "120c820280808080f8ffffffff01"),
    "INT64": (
        np.int64,
        [258, -(2**63)],
        "0201000000000000 0000000000000080",
        "1a0c820280808080808080808001",
    ),
    "UINT8": (np.uint8, [1, 255], "01 ff", "220301ff01"),
    "UINT16": (np.uint16, [258, 65535], "0201 ffff", "22058202ffff03"),
    "UINT32": (np.uint32, [258, 2**32 - 2], "02010000 feffffff", "22078202feffffff0f"),
    "UINT64": (
        np.uint64,
        [258, 2**64 - 2],
        "0201000000000000 feffffffffffffff",
        "2a0c8202feffffffffffffffff01",
    ),
    "FP16": (np.float16, [1.5, -2], "003e 00c0", None),
    "BF16": (ml_dtypes.bfloat16, [1.5, -2], "c03f 00c0", None),
    "FP32": (np.float32, [1.5, -2], "0000c03f 000000c0", "32080000c03f000000c0"),
    "FP64": (
        np.float64,
        [1.5, -2],
        "000000000000f83f 00000000000000c0",
        "3a10000000000000f83f00000000000000c0",
    ),
    "BYTES": (object, [b"hi", b""], "02000000 6869 00000000", "420268694200"),
}
BY_VALUE = [datatype for datatype, sample in SAMPLES.items() if sample[3]]


def sample(datatype, foreign=False):
    dtype, values, _, _ = SAMPLES[datatype]
    array = np.array(values, dtype)
    if not foreign or dtype is object or array.itemsize == 1:
        return array
    return array.view(f"u{array.itemsize}").byteswap().view(array.dtype.newbyteorder())


def raw(datatype):
    return bytes.fromhex(SAMPLES[datatype][2])


def assert_is_sample(array, datatype):
    dtype, values, _, _ = SAMPLES[datatype]
    assert array.dtype == dtype and array.dtype.isnative
    assert array.tolist() == values
    assert not array.flags.writeable


def http_message(document, data=b""):
    head = json.dumps(document).encode()
    return head + data, {"Inference-Header-Content-Length": str(len(head))}


def grpc_tensor(datatype, shape, contents=None, name=b"x"):
    """Field 5 of a request or a response."""
    dims = field(3, b"".join(map(varint, shape))) if shape else b""
    typed = b"" if contents is None else field(5, contents)
    return field(5, field(1, name) + field(2, datatype.encode()) + dims + typed)
