"""KServe v2 (Triton) inference messages to and from arrays. There is no I/O here."""

from endian.serialization.kserve.grpc_body import (
    decode_grpc_request,
    decode_grpc_response,
    encode_grpc,
)
from endian.serialization.kserve.http_body import (
    decode_http_request,
    decode_http_response,
    encode_http,
)
from endian.serialization.kserve.messages import Request, Response

__all__ = [
    "Request",
    "Response",
    "decode_grpc_request",
    "decode_grpc_response",
    "decode_http_request",
    "decode_http_response",
    "encode_grpc",
    "encode_http",
]
