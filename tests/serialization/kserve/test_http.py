import gzip
import json
import zlib

import ml_dtypes
import numpy as np
import pytest

from endian import LimitError, Limits, MalformedError, UnsupportedError
from endian.serialization.kserve import (
    Request,
    Response,
    decode_http_request,
    decode_http_response,
    encode_http,
)
from tests.serialization.kserve.samples import (
    BY_VALUE,
    SAMPLES,
    assert_is_sample,
    http_message,
    raw,
    sample,
)


def entry(datatype, shape, **more):
    return {"name": "x", "shape": shape, "datatype": datatype, **more}


def binary_entry(datatype, shape, size):
    return entry(datatype, shape, parameters={"binary_data_size": size})


def json_values(datatype):
    return ["hi", ""] if datatype == "BYTES" else SAMPLES[datatype][1]


def decode_one(tensor, data=b""):
    return decode_http_request(*http_message({"inputs": [tensor]}, data)).inputs["x"]


def test_bytes_elements_have_a_little_endian_length_prefix():
    body, headers = encode_http(Request({"x": ["hi", ""]}))
    head = (
        b'{"inputs":[{"name":"x","shape":[2],"datatype":"BYTES",'
        b'"parameters":{"binary_data_size":10}}]}'
    )
    assert body == head + bytes.fromhex("02 00 00 00 68 69 00 00 00 00")
    assert headers == {
        "Content-Type": "application/octet-stream",
        "Inference-Header-Content-Length": str(len(head)),
    }


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("datatype", SAMPLES)
def test_binary_data_is_written_little_endian(datatype, foreign):
    array = sample(datatype, foreign)
    before = array.tobytes()
    body, headers = encode_http(Response({"x": array}, model="m"))
    length = int(headers["Inference-Header-Content-Length"])
    assert body[length:] == raw(datatype)
    described = binary_entry(datatype, [len(array)], len(raw(datatype)))
    assert json.loads(body[:length]) == {"model_name": "m", "outputs": [described]}
    assert array.tobytes() == before


@pytest.mark.parametrize("datatype", SAMPLES)
def test_binary_data_is_read_little_endian(datatype):
    described = binary_entry(datatype, [len(sample(datatype))], len(raw(datatype)))
    assert_is_sample(decode_one(described, raw(datatype)), datatype)
    body, headers = http_message({"outputs": [described]}, raw(datatype))
    assert_is_sample(decode_http_response(bytearray(body), headers).outputs["x"], datatype)


@pytest.mark.parametrize("datatype", BY_VALUE)
def test_json_holds_values(datatype):
    described = entry(datatype, [len(sample(datatype))], data=json_values(datatype))
    body, headers = encode_http(Request({"x": sample(datatype, foreign=True)}), binary=False)
    assert json.loads(body) == {"inputs": [described]}
    assert headers == {"Content-Type": "application/json"}
    assert_is_sample(decode_one(described), datatype)


@pytest.mark.parametrize("datatype", ["FP16", "BF16"])
def test_16_bit_floats_are_refused_as_json(datatype):
    with pytest.raises(UnsupportedError, match=f"input 'x': {datatype} cannot travel as JSON"):
        encode_http(Request({"x": sample(datatype)}), binary=False)
    with pytest.raises(UnsupportedError, match=f"input 'x': {datatype} cannot travel as JSON"):
        decode_one(entry(datatype, [1], data=[1.5]))


@pytest.mark.parametrize(("dtype", "step"), [("<i4", 1), (">i4", 1), (">i4", 2)])
def test_a_large_tensor(dtype, step):
    array = np.arange(150_000, dtype=dtype).reshape(250, 600)[:, ::step]
    body, headers = encode_http(Request({"x": array}))
    assert body.endswith(b"".join(v.to_bytes(4, "little") for v in array.ravel().tolist()))
    assert np.array_equal(decode_http_request(body, headers).inputs["x"], array)


def test_binary_and_json_tensors_mix_and_keep_their_order():
    arrays = {"é": np.int16([258]), "b": np.int16(3), "a": np.int16([[-2]]), "z": np.int16([])}
    body, headers = encode_http(Response(arrays), binary={"é", "a", "z"})
    assert body[int(headers["Inference-Header-Content-Length"]) :] == bytes.fromhex("0201 feff")
    found = decode_http_response(body, {key.lower(): v for key, v in headers.items()}).outputs
    assert [(name, array.tolist()) for name, array in found.items()] == [
        ("é", [258]),
        ("b", 3),
        ("a", [[-2]]),
        ("z", []),
    ]


def test_ids_and_parameters():
    document = {
        "id": "7",
        "parameters": {"binary_data_output": True, "priority": 2},
        "inputs": [entry("INT8", [1], data=[1], parameters={"content_type": "np"})],
        "outputs": [{"name": "y"}, {"name": "z", "parameters": {"binary_data": False}}],
    }
    request = decode_http_request(json.dumps(document).encode())
    assert (request.id, request.outputs) == ("7", ("y", "z"))
    assert request.wants_binary("y") and not request.wants_binary("z")
    assert json.loads(encode_http(request, binary=False)[0]) == document


def test_json_as_other_servers_and_editors_write_it():
    tensor = entry("FP32", [2, 2], data=[[1, -0.0], [float("inf"), float("nan")]], parameters=None)
    document = {"id": None, "model_version": None, "parameters": {"a": None}, "outputs": [tensor]}
    body = b"\xef\xbb\xbf" + json.dumps(document, indent=1).replace("\n", "\r\n").encode()
    found = decode_http_response(body).outputs["x"]
    assert str(found.tolist()) == "[[1.0, -0.0], [inf, nan]]"


def test_bytes_keep_nuls_and_need_not_be_text():
    body, headers = encode_http(Request({"x": [b"\xff\0", b"a\0"]}))
    assert body.endswith(bytes.fromhex("02000000 ff00 02000000 6100"))
    assert decode_http_request(body, headers).inputs["x"].tolist() == [b"\xff\0", b"a\0"]
    with pytest.raises(UnsupportedError, match=r"string 0 is not UTF-8.*use binary data"):
        encode_http(Request({"x": [b"\xff"]}), binary=False)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request({"x": np.complex64([1])}), "no datatype for COMPLEX64"),
        (Request({"x": np.zeros(1, ml_dtypes.int4)}), "no datatype for INT4"),
        (Request({"x": [[1], [1, 2]]}), "do not form an array"),
        (Request({"x": [None]}), "element 0 is NoneType"),
        (Request([np.int8([1])]), "must map names to arrays"),
        (Request({}, outputs="y"), "a list of names"),
        (Request({}, parameters={"p": [1]}), "not a string, number or boolean"),
        (Request({}, id="\ud800"), "no UTF-8 form"),
    ],
)
def test_what_cannot_be_sent_is_named(request_, message):
    with pytest.raises((MalformedError, UnsupportedError), match=message):
        encode_http(request_)


@pytest.mark.parametrize(
    ("tensor", "data", "message"),
    [
        (entry("INT16", [1], data=[32768]), "", "entry 0 is 32768, which does not fit INT16"),
        (entry("UINT64", [2], data=[1, -1]), "", "entry 1 is -1, which does not fit UINT64"),
        (entry("INT64", [1], data=[10**400]), "", "does not fit INT64"),
        (entry("FP64", [1], data=[10**400]), "", "too large for FP64"),
        (entry("FP32", [1], data=[1e39]), "", "too large for FP32"),
        (entry("INT32", [1], data=[1.5]), "", "entry 0 is 1.5, but INT32 takes integers"),
        (entry("INT32", [1], data=[True]), "", "INT32 takes integers"),
        (entry("BOOL", [1], data=[1]), "", "BOOL takes true or false"),
        (entry("FP32", [1], data=["1"]), "", "FP32 takes numbers"),
        (entry("BYTES", [1], data=["\ud800"]), "", "no UTF-8 form"),
        (entry("INT8", [3], data=[1, 2]), "", r"INT8 \[3\] needs 3 elements, but found 2"),
        (entry("INT8", [3], data=[[1, 2], [3]]), "", "rows of 'data' differ"),
        (entry("INT8", [2], data=[1, [2]]), "", r"entry 1 is \[2\]"),
        (entry("INT8", [1], data=1), "", "'data' must be a list"),
        (entry("INT8", [1]), "", "neither 'data' nor"),
        (entry("FLOAT", [1], data=[1]), "", "'FLOAT' is none of BOOL"),
        (entry(None, [1], data=[1]), "", "the datatype is missing"),
        (entry("INT8", [-1], data=[1]), "", "negative dimension"),
        (entry("INT8", [1.0], data=[1]), "", "list of 64-bit integers"),
        (entry("INT8", [10**99], data=[1]), "", "list of 64-bit integers"),
        (entry("INT8", [0, 2**62, 4], data=[]), "", "overflows"),
        (binary_entry("FP32", [2**40], 4), "00000000", "needs 4,398,046,511,104 bytes, but"),
        (binary_entry("FP32", [1], 2**40), "00000000", "the body has 4 bytes left"),
        (binary_entry("FP32", [1], -4), "00000000", "must be a whole number"),
        (binary_entry("FP32", [1], "4"), "00000000", "must be a whole number"),
        (binary_entry("FP32", [1], 4) | {"data": [1]}, "00000000", "both 'data' and"),
        (binary_entry("BOOL", [1], 1), "02", "BOOL holds 0 or 1"),
        (binary_entry("BYTES", [2**40], 4), "00000000", "need at least"),
        (binary_entry("BYTES", [1], 6), "00000002 6869", "prefix looks big-endian"),
        (binary_entry("BYTES", [2], 8), "02000000 6869 0000", "ends after 1 of 2"),
        (binary_entry("BYTES", [1], 5), "00000000 00", "1 bytes follow the last"),
    ],
)
def test_a_bad_tensor_is_named(tensor, data, message):
    with pytest.raises(MalformedError, match=f"^input 'x': .*{message}"):
        decode_one(tensor, bytes.fromhex(data))


@pytest.mark.parametrize(
    ("body", "length", "message"),
    [
        (b"", None, "does not parse"),
        (b"\xff", None, "does not parse"),
        (b"[]", None, "must be an object"),
        (b"{}", None, "has no 'inputs'"),
        (b'{"inputs":[1]}', None, "must be a list of objects"),
        (b'{"inputs":[{}]}', None, "name is missing"),
        (b'{"inputs":[],"id":7}', None, "'id' is 7, not a string"),
        (b'{"inputs":[],"outputs":[{"name":"y"},{"name":"y"}]}', None, "'y' is given twice"),
        (b'{"inputs":[]}abc', "13", "3 bytes of the body belong to no input"),
        (b'{"inputs":[]}', "14", "but the body has 13 bytes"),
        (b'{"inputs":[]}', "-1", "must be a whole number"),
        pytest.param(b"{}", "9" * 5000, "must be a whole number", id="long length"),
        pytest.param(b"9" * 5000, None, "does not parse.*digits", id="long integer"),
        pytest.param(b"[" * 1_000_000, None, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_body_is_named(body, length, message):
    headers = {} if length is None else {"Inference-Header-Content-Length": length}
    with pytest.raises(MalformedError, match=message) as caught:
        decode_http_request(body, headers)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("Deflate", zlib.compress)]
)
def test_compressed_bodies(name, compress):
    body, headers = http_message({"inputs": [binary_entry("BF16", [2], 4)]}, raw("BF16"))
    headers["content-encoding"] = name
    assert_is_sample(decode_http_request(compress(body), headers).inputs["x"], "BF16")
    for broken, message in [
        (compress(body)[:-1], "cut short"),
        (compress(body) + b"!", "more bytes follow"),
        (body, "not valid"),
    ]:
        with pytest.raises(MalformedError, match=message):
            decode_http_request(broken, headers)
    with pytest.raises(LimitError, match=r"decompressed size so far is [1-4],\d+,\d+, over"):
        decode_http_request(compress(bytes(10**7)), headers, limits=Limits(max_request_bytes=10**5))
    with pytest.raises(UnsupportedError, match="'br' is not gzip or deflate"):
        decode_http_request(body, {"Content-Encoding": "br"})


def test_limits():
    with pytest.raises(LimitError, match="the body's size is 13, over the limit of 12"):
        decode_http_request(b'{"inputs":[]}', limits=Limits(max_request_bytes=12))
    assert not decode_http_request(b'{"inputs":[]}', limits=Limits(max_request_bytes=13)).inputs
    with pytest.raises(LimitError, match="the rank is 33"):
        decode_one(entry("INT8", [1] * 33, data=[1]))
    with pytest.raises(LimitError, match="the nesting of 'data' is 33"):
        decode_one(entry("INT8", [1], data=json.loads("[" * 40 + "1" + "]" * 40)))
    # Three bytes of JSON make a list of 56, and four zero bytes make an element.
    with pytest.raises(LimitError, match="decoded size"):
        decode_http_request(b'{"inputs":[' + b"[]," * 2_200_000 + b"[]]}")
    with pytest.raises(LimitError, match="decoded size"):
        decode_one(binary_entry("BYTES", [5_000_000], 20_000_000), bytes(20_000_000))


@pytest.mark.parametrize("emoji", ["😀".encode(), rb"\ud83d\ude00"])
def test_text_that_python_would_hold_at_four_times_its_size(emoji):
    with pytest.raises(LimitError, match="decoded size"):
        decode_http_request(b'{"id":"%b%b"}' % (emoji, b" " * 2**26))


def test_many_bytes_elements():
    body, _ = encode_http(Request({"x": [b"x" * 258, b""] * 700}))
    assert body.endswith(b"]}" + (b"\2\1\0\0" + b"x" * 258 + bytes(4)) * 700)
