import subprocess
import sys

import numpy as np
import pytest

from endian import LimitError, Limits, MalformedError, UnsupportedError
from endian.serialization.kserve import (
    Request,
    Response,
    decode_grpc_request,
    decode_grpc_response,
    encode_grpc,
)
from endian.serialization.kserve.messages import Budget
from endian.serialization.kserve.schema import METHODS
from tests.oracle import field, varint
from tests.serialization.kserve.samples import (
    BY_VALUE,
    SAMPLES,
    assert_is_sample,
    grpc_tensor,
    raw,
    sample,
)


@pytest.mark.parametrize("datatype", SAMPLES)
def test_raw_contents_are_little_endian(datatype):
    tensor = grpc_tensor(datatype, [len(sample(datatype))])
    request, response = tensor + field(7, raw(datatype)), tensor + field(6, raw(datatype))
    for foreign in False, True:
        assert encode_grpc(Request({"x": sample(datatype, foreign)})) == request
        assert encode_grpc(Response({"x": sample(datatype, foreign)})) == response
    assert_is_sample(decode_grpc_request(request).inputs["x"], datatype)
    assert_is_sample(decode_grpc_response(response).outputs["x"], datatype)


@pytest.mark.parametrize("datatype", BY_VALUE)
def test_typed_contents_hold_values(datatype):
    message = grpc_tensor(datatype, [len(sample(datatype))], bytes.fromhex(SAMPLES[datatype][3]))
    for foreign in False, True:
        assert encode_grpc(Request({"x": sample(datatype, foreign)}), raw=False) == message
    assert_is_sample(decode_grpc_request(message).inputs["x"], datatype)
    assert_is_sample(decode_grpc_response(message).outputs["x"], datatype)


@pytest.mark.parametrize("datatype", ["FP16", "BF16"])
def test_16_bit_floats_have_no_typed_contents(datatype):
    with pytest.raises(UnsupportedError, match=f"{datatype} has no typed contents"):
        encode_grpc(Request({"x": sample(datatype)}), raw=False)
    with pytest.raises(UnsupportedError, match=f"{datatype} has no typed contents"):
        decode_grpc_request(grpc_tensor(datatype, [1], field(6, bytes(4))))


def test_typed_floats_keep_a_signalling_nan():
    message = grpc_tensor("FP32", [1], field(6, bytes.fromhex("0100a07f")))
    array = decode_grpc_request(message).inputs["x"]
    assert array.view(np.uint32).tolist() == [0x7FA00001]
    assert encode_grpc(Request({"x": array}), raw=False) == message


def test_many_varints_of_every_length():
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**63), 2**63, 70_000) >> rng.integers(0, 64, 70_000)
    packed = b"".join(map(varint, values[:300].tolist()))
    message = encode_grpc(Request({"x": values}), raw=False)
    assert packed in message and message.endswith(b"".join(map(varint, values[-300:].tolist())))
    assert np.array_equal(decode_grpc_request(message).inputs["x"], values)


def test_a_whole_request_and_response_match_protobufs_encoder():
    data = bytes.fromhex(
        "0a016d1201321a013722100a0170120b10ffffffffffffffffff012a160a01781204424631361a02010222070a"
        "01711202080032130a0179120e0a0172120921000000000000f83f3a04c03f00c0"
    )
    request = decode_grpc_request(data)
    assert (request.model, request.version, request.id, request.outputs) == ("m", "2", "7", ("y",))
    assert request.inputs["x"].tolist() == [[1.5, -2]]
    assert request.parameters == {"p": -1}
    assert request.input_parameters["x"]["q"] is False
    assert request.output_parameters == {"y": {"r": 1.5}}
    assert encode_grpc(request) == data

    data = bytes.fromhex(
        "0a016d1201321a013722100a0170120b28808080808080808080012a180a01791205494e5431361a010122090a"
        "017112041a02c3a932020201"
    )
    response = decode_grpc_response(data)
    assert response.outputs["y"].tolist() == [258]
    assert (response.parameters, response.output_parameters) == ({"p": 2**63}, {"y": {"q": "é"}})
    assert encode_grpc(response) == data


METADATA = {
    "name": "m",
    "versions": ["1"],
    "platform": "p",
    "inputs": [{"name": "x", "datatype": "BF16", "shape": [-1, 2]}],
    "outputs": [{"name": "y", "datatype": "BOOL", "shape": []}],
}
INPUT = {"name": "x", "data_type": "TYPE_BF16", "dims": [1], "reshape": {"shape": []}}
CONFIG = {
    "name": "m",
    "platform": "p",
    "backend": "b",
    "max_batch_size": 8,
    "input": [INPUT | {"optional": True}],
    "output": [{"name": "y", "data_type": "TYPE_STRING", "dims": [-1]}],
}


@pytest.mark.parametrize(
    ("method", "values", "data"),
    [
        (
            "ModelMetadata",
            METADATA,
            "0a016d1201311a017022160a01781204424631361a0bffffffffffffffffff01022a090a01791204424f4f4c",
        ),
        (
            "ModelConfig",
            {"config": CONFIG},
            "0a2d0a016d12017020082a0c0a0178100e2201012a00400132110a0179100d1a0affffffffffffffffff01"
            "8a010162",
        ),
    ],
)
def test_metadata_and_config_match_protobufs_encoder(method, values, data):
    response = METHODS[method][1]
    assert response.encode(values).hex() == data
    assert response.decode(bytes.fromhex(data), Budget(Limits())) == values


def test_legal_but_unusual_encodings():
    unknown = bytes.fromhex("f80105 fd0100000000 f9010000000000000000") + field(99, b"?")
    tensor = (
        field(5, b"\x10\x01")  # One value, unpacked; the contents go on in a second part.
        + b"\x18\x01\x18\x03"  # The shape, unpacked.
        + field(1, b"old")
        + field(1, b"x")
        + unknown
        + field(2, b"INT16")
        + field(5, field(2, varint(258) + bytes.fromhex("feffffff0f")))  # -2 in five bytes.
    )
    assert decode_grpc_request(unknown + field(5, tensor)).inputs["x"].tolist() == [[1, 258, -2]]
    floats = bytes.fromhex("35 0000c03f") + field(6, bytes.fromhex("000000c0"))
    assert_is_sample(decode_grpc_request(grpc_tensor("FP32", [2], floats)).inputs["x"], "FP32")


@pytest.mark.parametrize("use_raw", [True, False])
def test_scalars_and_empty_tensors(use_raw):
    arrays = {"a": np.int16(258), "b": np.zeros((0, 3), np.float32), "c": np.array([], object)}
    found = decode_grpc_request(encode_grpc(Request(arrays), raw=use_raw)).inputs
    assert [(a.shape, a.tolist()) for a in found.values()] == [((), 258), ((0, 3), []), ((0,), [])]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (grpc_tensor("INT16", [1], field(2, varint(32768))), "32768, which does not fit INT16"),
        (grpc_tensor("INT8", [2], field(2, b"\1" + varint(-129))), "entry 1 is -129"),
        (grpc_tensor("UINT8", [1], field(4, varint(256))), "256, which does not fit UINT8"),
        (grpc_tensor("INT32", [1], field(3, b"\1")), "belongs in int_contents, but found int64_"),
        (grpc_tensor("INT32", [2**40], field(2, b"\1")), "elements, but found 1"),
        (grpc_tensor("FP32", [2], field(6, bytes(4))), "needs 2 elements, but found 1"),
        (grpc_tensor("FP32", [1], field(6, bytes(3))), "ends inside a value"),
        (grpc_tensor("INT32", [1], field(2, b"\x80")), "ends inside a value"),
        (grpc_tensor("INT32", [1], field(2, b"\x80" * 11 + b"\1")), "longer than 64 bits"),
        (grpc_tensor("BYTES", [2], field(8, b"")), "needs 2 elements, but found 1"),
        (grpc_tensor("INT8", [-1]) + field(7, b""), "negative dimension"),
        (grpc_tensor("BF16", [2]) + field(7, bytes(3)), r"BF16 \[2\] needs 4 bytes, but found 3"),
        (grpc_tensor("INT8", [1], field(2, b"\1")) + field(7, b"\1"), "cannot mix"),
        (grpc_tensor("INT8", [1]) + field(7, b"\1") * 2, "one entry for each of 1 inputs"),
        (grpc_tensor("INT8", [0]) * 2, "'x' is given twice"),
        (grpc_tensor("INT8", [0], name=b"\xff"), "not UTF-8"),
        (grpc_tensor("INT8", [0])[:-1], "cut short"),
        (b"\x3a" + varint(2**40), "cut short"),
        (b"\x08\x01", "'model_name' has the wire type 0"),
        (b'{"inputs": []}', "not protobuf"),
        (b"\0\0", "not protobuf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_named(data, message):
    with pytest.raises(MalformedError, match=message):
        decode_grpc_request(data)


def test_limits():
    with pytest.raises(LimitError, match="the message's size is 3"):
        decode_grpc_request(field(1, b"m"), limits=Limits(max_request_bytes=2))
    with pytest.raises(LimitError, match="the rank is 33"):
        decode_grpc_request(grpc_tensor("INT8", [1] * 33))
    with pytest.raises(LimitError, match="decoded size"):
        decode_grpc_request(field(5, field(3, bytes(3_000_000))))


@pytest.mark.endian("little")  # It starts Python again, which is slow under emulation.
def test_messages_and_the_http_client_need_no_other_library():
    script = (
        "import sys; from endian.serving import Client; Client('http://127.0.0.1:1').close();"
        "print(sorted({'aiohttp', 'google.protobuf', 'grpc', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
