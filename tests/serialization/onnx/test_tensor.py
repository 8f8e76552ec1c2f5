"""`to_array` and `from_array`. Each read is also made through `open_model`'s own decoder."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import endian
from endian import ElementType
from endian.serialization import from_array, open_model, to_array
from tests.oracle import (
    NUMERIC,
    array_of,
    codes_of,
    in_other_order,
    proto_bytes,
    random_codes,
    stored,
)
from tests.serialization.models import raw


def from_the_wire(tensor, copy=False):
    with open_model(tensor.SerializeToString()) as model:
        return model[tensor.name].numpy(copy=copy)


@pytest.fixture(params=[to_array, from_the_wire])
def read(request):
    return request.param


def typed(element, dims, entries):
    element = ElementType[element]
    return TensorProto(name="w", data_type=int(element), dims=dims, **{element.field: entries})


def test_int16_in_int32_data_is_narrowed_before_it_is_swapped(read):
    array = read(typed("INT16", [3], [1, 258, -2]))
    assert array.tolist() == [1, 258, -2]
    assert from_array(array).raw_data == bytes.fromhex("01 00 02 01 fe ff")


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.5, -2], np.float32, "00 00 c0 3f 00 00 00 c0"),
        ([1, 2, -1], ml_dtypes.float8_e4m3fn, "38 40 b8"),
        ([1.5, -2], ml_dtypes.bfloat16, "c0 3f 00 c0"),
        ([1 + 2j], np.complex64, "00 00 80 3f 00 00 00 40"),
    ],
)
def test_raw_data_is_little_endian_at_the_elements_width(read, values, dtype, expected):
    assert from_array(np.array(values, dtype)).raw_data == bytes.fromhex(expected)
    assert read(raw("w", ElementType.of(dtype), [len(values)], expected)).tolist() == values


def test_reading_does_not_change_the_proto():
    tensor = raw("w", ElementType.INT32, [1], "02 01 00 00")
    assert to_array(tensor).tolist() == to_array(tensor).tolist() == [258]
    assert tensor.raw_data == bytes.fromhex("02 01 00 00")


@pytest.mark.parametrize(
    ("element", "values", "entries"),
    [
        ("INT8", [1, -128], [1, -128]),
        ("UINT16", [1, 65535], [1, 65535]),
        ("INT32", [258, -(2**31)], [258, -(2**31)]),
        ("UINT32", [1, 2**32 - 2], [1, 2**32 - 2]),
        ("INT64", [258, -(2**63)], [258, -(2**63)]),
        ("UINT64", [258, 2**64 - 2], [258, 2**64 - 2]),
        ("BOOL", [True, False], [1, 0]),
        ("FLOAT16", [1.5, -2], [0x3E00, 0xC000]),
        ("BFLOAT16", [1.5, -2], [0x3FC0, 0xC000]),
        ("FLOAT8E4M3FN", [1, -1], [0x38, 0xB8]),
        ("INT4", [1, -2, -8], [0xE1, 0x08]),
        ("UINT2", [1, 2, 3, 0, 2], [0x39, 0x02]),
        ("FLOAT6E2M3", [1, -2], [0x08, 0x30]),
        ("FLOAT", [1.5, -2], [1.5, -2]),
        ("COMPLEX64", [1 + 2j], [1, 2]),
        ("COMPLEX128", [1 + 2j, -3j], [1, 2, -0.0, -3]),
        ("STRING", ["é\0", ""], [b"\xc3\xa9\0", b""]),
    ],
)
def test_typed_fields(read, element, values, entries):
    expected = typed(element, [len(values)], entries)
    assert read(expected).tolist() == values
    assert from_array(np.array(values, ElementType[element].dtype), "w", raw=False) == expected


@pytest.mark.parametrize("element", NUMERIC, ids=str)
@pytest.mark.parametrize("as_raw", [True, False], ids=["raw", "typed"])
def test_every_type_in_every_form(element, as_raw):
    for shape in ((), (0, 3), (3, 67)):
        codes = random_codes(element, int(np.prod(shape)))
        if element.field in ("float_data", "double_data") and not as_raw:
            codes = [code >> 2 for code in codes]  # No NaNs: protobuf may alter them there.
        array = array_of(element, codes).reshape(shape)
        other = in_other_order(array.reshape(-1)).reshape(shape)
        tensor = from_array(array, "w", raw=as_raw)
        assert tensor == from_array(other, "w", raw=as_raw)
        assert (tensor.data_type, tuple(tensor.dims)) == (element, shape)
        assert tensor.HasField("raw_data") == as_raw
        assert proto_bytes(tensor) == stored(element, codes)
        for read in (to_array, from_the_wire):
            for copy in (False, True):
                found = read(tensor, copy=copy)
                assert (found.dtype, found.shape, codes_of(found)) == (element.dtype, shape, codes)
                assert found.flags.writeable == copy


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("INT4", [1, -2]),
        ("UINT4", [1, 14]),
        ("FLOAT4E2M1", [0.5, -4]),
        ("UINT2", [1, 0, 2, 3]),
        ("INT2", [1, 0, -2, -1]),
    ],
)
def test_a_packed_byte_may_be_signed(read, name, values):
    assert read(typed(name, [len(values)], [0xE1 - 256])).astype(np.float32).tolist() == values


def test_strings_from_any_text_array():
    for array in (np.array(["é"]), np.array(["é"], ">U1"), np.array([b"\xc3\xa9"]), "é"):
        assert from_array(array).string_data == [b"\xc3\xa9"]
    with pytest.raises(endian.MalformedError, match="tensor 'w': element 1 is int"):
        from_array(np.array(["a", 1], object), "w")


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (typed("INT16", [2], [0, 32768]), "entry 1 is 32768, which does not fit INT16"),
        (typed("UINT8", [1], [-1]), "entry 0 is -1, which does not fit UINT8"),
        (typed("UINT32", [1], [2**32]), "entry 0 is 4294967296"),
        (typed("BOOL", [1], [2]), "does not fit BOOL"),
        (typed("BFLOAT16", [1], [0x3FC00000]), "does not fit BFLOAT16"),
        (typed("FLOAT6E2M3", [1], [64]), "does not fit FLOAT6E2M3"),
        (typed("UINT4", [2], [256]), "does not fit UINT4"),
        (typed("UINT4", [2], [-129]), "does not fit UINT4"),
        (typed("INT4", [3], [1, 2, 3]), "needs 2 entries in int32_data, but found 3"),
        (typed("COMPLEX64", [1], [1]), "needs 2 entries in float_data, but found 1"),
        (typed("INT64", [2**40], []), "needs 1,099,511,627,776 entries"),
        (typed("STRING", [2], [b"a"]), "needs 2 strings, but found 1"),
        (typed("STRING", [2], [b"a", b"\xff"]), "string 1 is not UTF-8"),
        (typed("FLOAT", [-1], []), "negative"),
        (typed("FLOAT", [2**62, 4], []), "overflows"),
        (raw("w", ElementType.FLOAT, [2], "00" * 9), "needs 8 bytes, but found 9"),
        (raw("w", ElementType.FLOAT, [2], ""), "needs 8 bytes, but found 0"),
        (raw("w", ElementType.STRING, [1], "61"), "belongs in string_data"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_malformed_tensors_are_named(read, tensor, message):
    with pytest.raises(endian.MalformedError, match=f"tensor 'w': .*{message}"):
        read(tensor)


def test_unsupported_tensors_are_named(read):
    with pytest.raises(endian.UnsupportedError, match="tensor 'w': 99 is not"):
        read(raw("w", 99, [1], "00"))
    with pytest.raises(endian.UnsupportedError, match="tensor 'w': it is a segment"):
        read(TensorProto(name="w", data_type=1, segment={"begin": 0}))


def test_more_than_protobuf_holds_is_refused_before_copying():
    with pytest.raises(endian.LimitError, match=r"tensor 'w'.*use external data"):
        from_array(np.broadcast_to(np.float32(0), 2**29), "w")


def test_plain_lists():
    assert from_array([b"a\0", b""]).string_data == [b"a\0", b""]
    with pytest.raises(endian.MalformedError, match="do not form an array"):
        from_array([[1], [1, 2]])


def test_a_signalling_nan_survives_float_data():
    proto = TensorProto.FromString(bytes.fromhex("0801 1001 2204 0100807f"))
    if bytes.fromhex("0100807f") not in proto.SerializeToString():
        pytest.skip("this build of protobuf alters it as it parses")
    assert to_array(proto).view(np.uint32).tolist() == [0x7F800001]
