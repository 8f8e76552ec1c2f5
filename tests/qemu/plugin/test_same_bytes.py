import array

import ml_dtypes
import numpy as np
import pytest

from endian.qemu.plugin.values.portable import Value, describe, freeze

H = bytes.fromhex
BFLOAT16 = np.array([1.5, -2], ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("value", "kind", "data"),
    [
        (b"\1\2", "bytes", "0102"),
        (bytearray(b"\1\2"), "bytes", "0102"),
        (array.array("h", [1, 258]), "buffer of 'h'[2]", "0100 0201"),
        (np.array([1, 258], ">i2"), "int16[2]", "0100 0201"),
        (np.array([1, 258], "<i2"), "int16[2]", "0100 0201"),
        (np.array([[1, 2], [3, 4]], "u2").T, "uint16[2, 2]", "0100 0300 0200 0400"),
        (np.float32(1.5), "float32[]", "0000c03f"),
        (np.array([0x7F800001], "u4").view("f4"), "float32[1]", "0100807f"),
        (np.array([1 + 2j], "c8"), "complex64[1]", "0000803f 00000040"),
        (BFLOAT16, "bfloat16[2]", "c03f 00c0"),
        (np.zeros((0, 3), "f8"), "float64[0, 3]", ""),
        (np.array(["é"]), "str32[1]", "e9000000"),
        (np.array([b"ab"]), "bytes16[1]", "6162"),
        (np.array(["hi"], object), "object[1]", "0200000000000000 6869"),
        (np.array([(1, 2)], [("a", ">u2"), ("b", "u1")]), "(a: uint16, b: uint8)[1]", "0100 02"),
    ],
    ids=range(15),
)
def test_values_freeze_alike_on_either_byte_order(value, kind, data):
    assert freeze(value) == Value(kind, H(data))


@pytest.mark.parametrize(
    "value", ["text", 1, [1], np.array([None]), np.ones(1, np.longdouble)], ids=range(5)
)
def test_other_values_are_refused_in_every_mode(same_bytes, value):
    with pytest.raises(TypeError, match="same_bytes"):
        same_bytes(value)


@pytest.mark.parametrize(
    ("here", "native", "words"),
    [
        (b"ab", b"abc", "2 bytes here, 3 natively"),
        (np.zeros(2, "i4"), np.zeros((1, 2), "i4"), "int32[2] here, int32[1, 2] natively"),
        (b"abc", b"abx", "bytes from offset 2: 63 here, 78 natively"),
        (np.array([256], "i2"), np.array([1], "i2"), "at [0], 256 is 1 with its 2 bytes reversed"),
        (np.array([0.0], "f2"), np.array([-0.0], "f2"), "from offset 1: 00 here, 80 natively"),
        (BFLOAT16.view("u2").byteswap().view(BFLOAT16.dtype), BFLOAT16, "-2.98438 is 1.5 with"),
    ],
    ids=range(6),
)
def test_differences_are_described(here, native, words):
    assert words in describe(freeze(here), freeze(native))
    assert describe(freeze(here), freeze(here)) is None
