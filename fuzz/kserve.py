"""KServe messages and `config.pbtxt`.

What decodes must survive every other encoding, and a gRPC message must mean the same after
protobuf's own parser has rewritten it.
"""

import gzip
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from endian import EndianError, Limits
from endian.serialization import kserve
from endian.serialization.kserve import schema
from endian.serialization.kserve.http_body import JSON_LENGTH
from endian.serialization.kserve.messages import Budget
from endian.serialization.kserve.protobuf_codec import Message
from endian.serialization.kserve.tensors import DATATYPES, RAW_ONLY
from endian.serving.probe.cases import cases_for
from endian.serving.server.config import parse_config

# The first byte chooses one. In an HTTP body, a line feed marks the end of the JSON.
HTTP_REQUEST, HTTP_RESPONSE, GZIP, GRPC_REQUEST, GRPC_RESPONSE, METADATA, PBTXT = KINDS = range(7)

_CONFIG = rb"""name: "m" 'n\x41' backend: "onnxruntime" max_batch_size: 8  # comment
input [ { name: "x" data_type: TYPE_BF16 dims: [ -1, 1 ] reshape: < shape: -1 > optional: true } ]
output { name: "y", data_type: TYPE_STRING; dims: 2 } default_model_filename: "a.onnx"
version_policy { specific { versions: [ 1 ] } latest { num_versions: 2 } all {} }"""
_FIELD = descriptor_pb2.FieldDescriptorProto
_PROTOBUF_TYPES = {
    "string": _FIELD.TYPE_STRING,
    "bytes": _FIELD.TYPE_BYTES,
    "bool": _FIELD.TYPE_BOOL,
    "int": _FIELD.TYPE_INT64,
    "uint": _FIELD.TYPE_UINT64,
    "double": _FIELD.TYPE_DOUBLE,
    "varints": _FIELD.TYPE_UINT64,
    "fixed32s": _FIELD.TYPE_FIXED32,
    "fixed64s": _FIELD.TYPE_FIXED64,
}


def seeds() -> Iterator[bytes]:
    parameters = {"a": True, "b": -1, "c": "é", "d": 1.5, "e": 2**63}
    for datatype in DATATYPES:
        case = cases_for(datatype)[0]
        arrays = {"x": case.first[:4].reshape(2, 2), "y": case.second[:1]}
        shared: dict[str, Any] = {"model": "m", "id": "7", "output_parameters": {"y": parameters}}
        request = kserve.Request(arrays, outputs=["y"], parameters=parameters, **shared)
        response = kserve.Response(arrays, **shared)
        for binary in [True] if datatype in RAW_ONLY else [True, False]:
            for kind, message in (HTTP_REQUEST, request), (HTTP_RESPONSE, response):
                body, headers = kserve.encode_http(message, binary=binary)
                end = int(headers.get(JSON_LENGTH, len(body)))
                yield bytes([kind]) + body[:end] + b"\n" * binary + body[end:]
            yield bytes([GRPC_REQUEST]) + kserve.encode_grpc(request, raw=binary)
            yield bytes([GRPC_RESPONSE]) + kserve.encode_grpc(response, raw=binary)
    nested = b'{"inputs":[{"name":"x","datatype":"FP32","shape":[1,2],"data":[[1e38,NaN]]}]}'
    yield bytes([HTTP_REQUEST]) + nested
    yield bytes([GZIP]) + gzip.compress(nested, mtime=0)
    tensor = {"name": "x", "data_type": "TYPE_BF16", "dims": [-1], "reshape": {"shape": [-1, 1]}}
    config = {"config": {"name": "m", "input": [tensor], "output": [tensor]}}
    yield bytes([METADATA]) + b"c" + schema.METHODS["ModelConfig"][1].encode(config)
    metadata = {"versions": ["1"], "inputs": [{"name": "x", "datatype": "BF16", "shape": [-1]}]}
    yield bytes([METADATA]) + b"m" + schema.METHODS["ModelMetadata"][1].encode(metadata)
    yield bytes([PBTXT]) + _CONFIG


def check(data: bytes) -> None:
    kind, data = data[0] % len(KINDS) if data else HTTP_REQUEST, data[1:]
    if kind == PBTXT:
        parse_config(data)
    elif kind == METADATA:
        method = "ModelConfig" if data.startswith(b"c") else "ModelMetadata"
        schema.METHODS[method][1].decode(data[1:], Budget(Limits()))
    elif kind == GZIP:
        _check_again(kserve.decode_http_request(data, {"Content-Encoding": "gzip"}))
    elif kind in (HTTP_REQUEST, HTTP_RESPONSE):
        head, divided, rest = data.partition(b"\n")
        headers = {JSON_LENGTH: str(len(head))} if divided else {}
        decode = kserve.decode_http_request if kind == HTTP_REQUEST else kserve.decode_http_response
        _check_again(decode(head + rest, headers))
    elif kind == GRPC_REQUEST:
        _check_grpc(data, kserve.decode_grpc_request, schema.INFER_REQUEST)
    else:
        _check_grpc(data, kserve.decode_grpc_response, schema.INFER_RESPONSE)


def _check_grpc(data: bytes, decode: Any, described: Message) -> None:
    _check_again(message := decode(data))
    try:
        parsed = _protobuf_class(described).FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return
    parsed.DiscardUnknownFields()
    assert _summary(decode(parsed.SerializeToString())) == _summary(message)


def _check_again(message: kserve.Request | kserve.Response) -> None:
    role = "request" if isinstance(message, kserve.Request) else "response"
    try:
        again = getattr(kserve, f"decode_grpc_{role}")(kserve.encode_grpc(message))
        assert _summary(again) == _summary(message)
        again = getattr(kserve, f"decode_http_{role}")(*kserve.encode_http(message))
        assert _tensors(again) == _tensors(message)
    except EndianError as error:
        raise AssertionError("what was decoded cannot be sent on") from error


def _tensors(message: kserve.Request | kserve.Response) -> list[object]:
    arrays = message.inputs if isinstance(message, kserve.Request) else message.outputs
    assert not any(array.flags.writeable or not array.dtype.isnative for array in arrays.values())
    return [
        (name, a.dtype, a.shape, a.ravel().tolist() if a.dtype == np.object_ else a.tobytes())
        for name, a in arrays.items()
    ]


def _summary(message: kserve.Request | kserve.Response) -> list[object]:
    parameters = repr((message.parameters, message.output_parameters))  # As text, NaN equals NaN.
    return [_tensors(message), message.model, message.version, message.id, parameters]


@cache
def _protobuf_class(root: Message) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="fuzz.proto", syntax="proto3")

    def add(message: Message) -> str:
        proto = file.message_type.add(name=f"M{len(file.message_type)}")
        if message.oneof:
            proto.oneof_decl.add(name="choice")
        for name, field in message.fields.items():
            repeated = field.repeated or field.kind in ("varints", "fixed32s", "fixed64s")
            label = _FIELD.LABEL_REPEATED if repeated else _FIELD.LABEL_OPTIONAL
            entry = proto.field.add(name=name, number=field.number, label=label)
            if isinstance(field.kind, Message):
                entry.type, entry.type_name = _FIELD.TYPE_MESSAGE, f".{add(field.kind)}"
            else:
                entry.type = _PROTOBUF_TYPES[str(field.kind)]
            if message.oneof:
                entry.oneof_index = 0
        return proto.name

    name, pool = add(root), descriptor_pool.DescriptorPool()
    pool.Add(file)
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    return message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName(name))
