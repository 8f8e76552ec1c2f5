import ml_dtypes
import numpy as np
import pytest

from endian.qemu.plugin.values.reversal import explain

H = bytes.fromhex


@pytest.mark.parametrize(
    ("left", "right", "sentence"),
    [
        (16777216, 1, "16777216 is 1 with its 4 bytes reversed"),
        (513, 258, "513 is 258 with its 2 bytes reversed"),
        (-257, -2, "-257 is -2 with its 2 bytes reversed"),
        (1 << 56, 1, "72057594037927936 is 1 with its 8 bytes reversed"),
        (
            6.896490392174587e-41,
            1.5,
            "6.896490392174587e-41 is 1.5 with its 4 bytes reversed (float32)",
        ),
        (1, 3.03865e-319, "1 is 3.03865e-319 with its 8 bytes reversed (float64)"),
        (-429492128.0, 0.1, "-429492128.0 is 0.1 with its 4 bytes reversed (float32)"),
        (62 * 2.0**-24, 1.5, f"{62 * 2.0**-24} is 1.5 with its 2 bytes reversed (float16)"),
        (-2.984375, 1.5, "-2.984375 is 1.5 with its 2 bytes reversed (bfloat16)"),
        (H("00000102"), H("02010000"), "00 00 01 02 is 02 01 00 00 with its 4 bytes reversed"),
        (
            bytearray(H("0001 0102")),
            memoryview(H("0100 0201")),
            "00 01 01 02 is 01 00 02 01 with each group of 2 bytes reversed",
        ),
        (
            H("00000002 6869 00000001 21"),
            H("02000000 6869 01000000 21"),
            "the 4 bytes at offset 0 are reversed (00 00 00 02 for 02 00 00 00), "
            "and so are 1 later field(s)",
        ),
        ([7, 256], [7, 1], "at [1], 256 is 1 with its 2 bytes reversed"),
        ({"a": (256,)}, {"a": (1,)}, "at ['a'][0], 256 is 1 with its 2 bytes reversed"),
        (
            21474836480,
            5,
            "21474836480 is 5 shifted by 32 bits: "
            "a 4-byte value was stored into an 8-byte variable",
        ),
        (
            -2,
            0xFFFE0000,
            "4294836224 is -2 shifted by 16 bits: "
            "a 2-byte value may have been stored into a 4-byte variable",
        ),
        (
            0x700000009,
            0x900000007,
            "0x700000009 and 0x900000007: the two 32-bit halves are exchanged",
        ),
        (
            H("01020304"),
            H("03040102"),
            "01 02 03 04 and 03 04 01 02: the two 16-bit halves are exchanged",
        ),
        (
            ["\u6f00\u6b00"],
            ["ok"],
            "at [0], without a byte-order mark, 'utf-16' reads in host order: "
            "each code unit is reversed",
        ),
        (np.dtype(">f4"), "<f4", "the dtypes differ only in byte order: '>f4' and '<f4'"),
    ],
    ids=range(20),
)
def test_plain_values(left, right, sentence):
    assert explain(left, right) == sentence


@pytest.mark.parametrize(
    ("left", "right", "sentence"),
    [
        (
            np.array([[0, 256], [513, -257]], "i2"),
            [[0, 1], [258, -2]],
            "every int16 element is byte-reversed: at [0, 1], 256 is 1 with its 2 bytes reversed",
        ),
        (
            np.frombuffer(H("0000c03f 000000c0"), ">f4"),
            np.array([1.5, -2], "f8"),
            "every float32 element is byte-reversed: at [0], "
            "6.8965e-41 is 1.5 with its 4 bytes reversed",
        ),
        (
            np.array([0xC03F], "u2").view(ml_dtypes.bfloat16),
            [1.5],
            "every bfloat16 element is byte-reversed: at [0], "
            "-2.98438 is 1.5 with its 2 bytes reversed",
        ),
        (np.int32(16777216), 1, "16777216 is 1 with its 4 bytes reversed (int32)"),
        (np.array([256], "i8"), [1], "at [0], 256 is 1 with its 2 bytes reversed"),
        (
            np.array([0, 1], "u1"),
            np.array([1, 0], "u1"),
            "00 01 is 01 00 with its 2 bytes reversed",
        ),
    ],
    ids=range(6),
)
def test_arrays(left, right, sentence):
    assert explain(left, right) == sentence


def test_complex_values_reverse_a_half_at_a_time():
    damaged = np.frombuffer(H("0000803f 00000040"), ">c8")
    assert explain(damaged, [1 + 2j]).endswith("is (1+2j) with each part's 4 bytes reversed")


def test_large_values():
    values = np.arange(1, 2_000_001, dtype="i4")
    assert "at [0], 16777216 is 1" in explain(values.byteswap(), values)
    data = values.astype("<i4").tobytes()
    assert "at least 999 later" in explain(b"!" + values.astype(">i4").tobytes(), b"!" + data)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (2, 1),
        (257, 257),
        (-1, 65535),
        (True, False),
        (1 << 70, 1),
        (1.5, 2.5),
        (0.0, 1e-300),
        (float("nan"), 1.0),
        (float("inf"), 1e300),
        ("ab", "ba"),
        (b"ab", b"abc"),
        (b"abcd", b"bacx"),
        (b"ab", "ba"),
        ([2, 256], [3, 1]),
        (np.array([256, 5], "i2"), np.array([1, 6], "i2")[::-1]),
        (np.array([1, 2], "i2"), np.array([1, 2, 3], "i2")),
        (np.array([1, 2], ">i2"), np.array([1, 2], "<i2")),
        (np.array(["ab"]), np.array(["ba"])),
        (np.array([1.0]), None),
        (5 << 31, 5),
        (0, 1 << 32),
        (np.dtype(">f4"), "<i4"),
        (np.dtype(">f4"), "no dtype"),
        ("<f4", "float64"),
        ("'float32'", "float32"),
    ],
    ids=range(25),
)
def test_other_differences_are_not_called_reversals(left, right):
    assert explain(left, right) is None
