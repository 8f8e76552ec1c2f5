import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import endian
from endian import BlockType, ElementType, EndianError, from_bytes, native, to_bytes
from tests.oracle import NUMERIC, array_of, codes_of, in_other_order, random_codes, stored

every_type = pytest.mark.parametrize("element", NUMERIC, ids=str)
ORDERS = ("little", "big")

# Type, values, their little-endian bytes, and their big-endian bytes where those differ.
KNOWN = [
    ("FLOAT", [1.5, -2], "0000c03f 000000c0", "3fc00000 c0000000"),
    ("DOUBLE", [1.5], "000000000000f83f", "3ff8000000000000"),
    ("FLOAT16", [1.5, -2], "003e 00c0", "3e00 c000"),
    ("BFLOAT16", [1.5, -2], "c03f 00c0", "3fc0 c000"),
    ("COMPLEX64", [1 + 2j], "0000803f 00000040", "3f800000 40000000"),
    ("COMPLEX128", [2j], "0000000000000000 0000000000000040", "0000000000000000 4000000000000000"),
    ("INT16", [1, 258, -2], "0100 0201 feff", "0001 0102 fffe"),
    ("UINT16", [258], "0201", "0102"),
    ("INT32", [258, -2], "02010000 feffffff", "00000102 fffffffe"),
    ("UINT32", [258], "02010000", "00000102"),
    ("INT64", [-2], "feffffffffffffff", "fffffffffffffffe"),
    ("UINT64", [258], "0201000000000000", "0000000000000102"),
    ("INT8", [1, -2], "01 fe", None),
    ("UINT8", [1, 254], "01 fe", None),
    ("BOOL", [True, False], "01 00", None),
    ("FLOAT8E4M3FN", [1, 2, -1], "38 40 b8", None),
    ("FLOAT8E4M3FNUZ", [1, -2], "40 c8", None),
    ("FLOAT8E5M2", [1, -2], "3c c0", None),
    ("FLOAT8E5M2FNUZ", [1, -2], "40 c4", None),
    ("FLOAT8E8M0", [1, 2], "7f 80", None),
    ("UINT4", [1, 2, 15], "21 0f", None),
    ("INT4", [1, -2, -8], "e1 08", None),
    ("FLOAT4E2M1", [1, -6, 0.5], "f2 01", None),
    ("UINT2", [1, 2, 3, 0, 2], "39 02", None),
    ("INT2", [1, -2, -1], "39", None),
    ("FLOAT6E2M3", [1, -2, 0.125, 7.5, 1], "08 1c 7c 08", None),
    ("FLOAT6E3M2", [1, -2], "0c 0c", None),
]


def test_every_type_has_a_known_answer():
    assert {row[0] for row in KNOWN} == {element.name for element in NUMERIC}


@pytest.mark.parametrize(("name", "values", "little", "big"), KNOWN, ids=[row[0] for row in KNOWN])
def test_known_answers(name, values, little, big):
    element = ElementType[name]
    array = np.array(values).astype(element.dtype)
    for order, expected in zip(ORDERS, map(bytes.fromhex, (little, big or little)), strict=True):
        assert to_bytes(array, byteorder=order) == expected
        assert from_bytes(expected, element, len(values), byteorder=order).tolist() == values


def test_bfloat16_is_the_high_half_of_a_float32():
    assert to_bytes(np.float32(1.5).astype(ml_dtypes.bfloat16)) == b"\xc0\x3f"
    assert to_bytes(np.array(1.5, ml_dtypes.bfloat16), byteorder="big") == b"\x3f\xc0"


@every_type
def test_every_bit_survives_at_every_size(element):
    for count in (0, 1, 2, 3, 4, 5, 4099):
        codes = random_codes(element, count)
        for order in ORDERS:
            expected = stored(element, codes, order)
            assert to_bytes(array_of(element, codes), byteorder=order) == expected
            assert codes_of(from_bytes(expected, element, [count], byteorder=order)) == codes


@pytest.mark.parametrize("name", ["UINT2", "INT4", "FLOAT6E2M3", "BFLOAT16", "COMPLEX64"])
def test_a_million_elements(name):
    element = ElementType[name]
    codes = random_codes(element, 1004)
    array, expected = np.tile(array_of(element, codes), 1000), stored(element, codes) * 1000
    assert to_bytes(array) == expected
    assert from_bytes(expected, element).tobytes() == array.tobytes()
    for order in ORDERS:
        unaligned = memoryview(b"." + stored(element, codes, order) * 1000)[1:]
        assert from_bytes(unaligned, element, byteorder=order).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("FLOAT", [0x7F800001, 0xFFC12345, 0x80000000]),
        ("COMPLEX64", [0x7F800001, 0x80000000]),
        ("DOUBLE", [0x7FF0000000000001, 0xFFF8123456789ABC, 1 << 63]),
        ("FLOAT16", [0x7C01, 0xFE12, 0x8000]),
        ("BFLOAT16", [0x7F81, 0xFFC5, 0x8000]),
    ],
)
def test_signalling_nans_payloads_and_negative_zero(name, codes):
    element = ElementType[name]
    other = in_other_order(array_of(element, codes))
    assert codes_of(native(other)) == codes
    for order in ORDERS:
        expected = stored(element, codes, order)
        assert to_bytes(other, byteorder=order) == expected
        assert codes_of(from_bytes(expected, element, byteorder=order, copy=True)) == codes


@every_type
def test_any_layout_of_either_order_is_written_and_left_alone(element):
    array = array_of(element, random_codes(element, 24)).reshape(4, 6)
    unaligned = np.frombuffer(b"." + array.tobytes(), np.uint8)[1:].view(element.dtype)
    views = [
        lambda a: a.T,
        lambda a: a[::-1, 1::2],
        lambda a: np.broadcast_to(a[0], (3, 6)),
        lambda a: a[1, 2, ...],
        lambda a: a[:0],
        lambda a: a,
    ]
    for source in (array, in_other_order(array), unaligned.reshape(4, 6)):
        before = source.view(np.uint8).tobytes()
        for view in views:
            codes = codes_of(view(array))
            made_native = native(view(source))
            assert (made_native.dtype, made_native.shape) == (element.dtype, view(array).shape)
            assert codes_of(made_native) == codes
            for order in ORDERS:
                assert to_bytes(view(source), byteorder=order) == stored(element, codes, order)
        assert source.view(np.uint8).tobytes() == before


@every_type
def test_results_are_read_only_unless_copied(element):
    codes = random_codes(element, 6)
    for order in ORDERS:
        data = stored(element, codes, order)
        buffer = bytearray(b"." + data)
        view = from_bytes(memoryview(buffer)[1:], element, (2, 3), byteorder=order)
        copy = from_bytes(memoryview(buffer)[1:], element, (2, 3), byteorder=order, copy=True)
        assert codes_of(view) == codes_of(copy) == codes
        assert not view.flags.writeable
        assert copy.flags.writeable and copy.flags.aligned and copy.flags.c_contiguous
        assert not np.shares_memory(copy, np.frombuffer(buffer, np.uint8))
        assert buffer[1:] == data


def test_nothing_is_copied_when_no_swap_is_needed():
    array = np.arange(4, dtype="=i4")
    assert native(array) is array
    assert np.shares_memory(from_bytes(array, np.int32, byteorder=sys.byteorder), array)


def test_a_swapping_encode_makes_one_copy():
    array = np.arange(1 << 20, dtype="=u4")
    tracemalloc.start()
    to_bytes(array, byteorder="big" if sys.byteorder == "little" else "little")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert array.nbytes <= peak < 1.1 * array.nbytes


def test_the_order_in_a_type_string_is_followed():
    assert [from_bytes(b"\2\1", dtype, ()).tolist() for dtype in ("<i2", ">i2")] == [258, 513]
    assert from_bytes(b"\2\1", np.dtype(">i2"), (), byteorder="big").tolist() == 513
    assert from_bytes(b"\2\1", np.dtype("<i2"), ()).tolist() == 258


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((bytes(8), "float"), {}, "32 bits in ONNX and 64 in NumPy"),
        ((bytes(8), ">f4"), {"byteorder": "little"}, "is big-endian, but"),
        ((bytes(8), np.dtype("f4").newbyteorder()), {"byteorder": sys.byteorder}, "-endian, but"),
        (("text", "f4"), {}, "bytes or a buffer, not str"),
        ((bytes(35), "Q8_0"), {}, "a multiple of 34 bytes"),
    ],
)
def test_what_cannot_be_done_as_asked_raises(arguments, options, message):
    with pytest.raises(EndianError, match=message):
        from_bytes(*arguments, **options)


def test_blocks_go_to_bytes_and_back():
    little, big = bytes.fromhex("003e") + bytes(range(32)), bytes.fromhex("3e00") + bytes(range(32))
    blocks = from_bytes(little, BlockType.Q8_0)
    assert (blocks["d"].tolist(), blocks["qs"][0, 31]) == ([1.5], 31)
    assert (to_bytes(blocks), to_bytes(blocks, byteorder="big")) == (little, big)
    assert to_bytes(from_bytes(big, BlockType.Q8_0, [1, 32], byteorder="big")) == little


def test_a_strided_buffer():
    assert from_bytes(memoryview(b"\x02.\x01.")[::2], np.int16).tolist() == [258]


def test_native_takes_types_that_onnx_lacks():
    for values, dtype in ((["é", "ab"], "U2"), ([(258, 1.5)], "i4,f4")):
        result = native(np.array(values, np.dtype(dtype).newbyteorder()))
        assert result.dtype.isnative and result.tolist() == values


def test_stray_bits_do_not_reach_the_bytes():
    assert to_bytes(np.array([2, 0, 255] * 3, np.uint8).view(bool)) == b"\1\0\1" * 3
    assert to_bytes(np.array([-1, 1], np.int8).view(ml_dtypes.int4)) == b"\x1f"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((b"abc", "f4"), endian.MalformedError, "multiple of 4 bytes, but found 3"),
        ((b"abcd", "f4", [2]), endian.MalformedError, r"FLOAT \[2\] needs 8 bytes, but found 4"),
        ((b"ab", ElementType.INT4, [5]), endian.MalformedError, "needs 3 bytes, but found 2"),
        ((b"", "f4", [-1]), endian.MalformedError, "negative"),
        ((b"", "f4", [0, 2**40, 2**40]), endian.MalformedError, "overflows"),
        ((b"", "f4", [1.5]), endian.MalformedError, "whole numbers"),
        ((b"a", "u1", [1] * 33), endian.LimitError, "rank is 33.*max_rank"),
        ((b"\0\2", bool), endian.MalformedError, "element 1 is 2"),
        ((b"\0\2" + bytes(9), bool), endian.MalformedError, "element 1 is 2"),
        ((b"", ElementType.STRING), endian.UnsupportedError, "STRING"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        from_bytes(*arguments)


def test_an_unknown_byte_order_is_refused():
    with pytest.raises(ValueError, match="'little' or 'big'"):
        to_bytes(np.zeros(1, np.uint8), byteorder="<")


@given(st.sampled_from(NUMERIC), st.lists(st.integers(0, 4), max_size=4), st.integers(0, 999))
def test_any_shape(element, shape, seed):
    codes = random_codes(element, int(np.prod(shape)), seed)
    array = from_bytes(stored(element, codes), element, shape)
    assert array.shape == tuple(shape) and codes_of(array) == codes
    assert to_bytes(array, byteorder="big") == stored(element, codes, "big")
