"""The client's gRPC side. `grpcio` carries bytes; the messages are `serialization.kserve`'s."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from endian.core.errors import EndianError, MalformedError, located
from endian.core.limits import Limits
from endian.serialization.kserve import Request, Response, decode_grpc_response, encode_grpc
from endian.serialization.kserve.messages import Budget
from endian.serialization.kserve.schema import ALL_METHODS, METHODS, SERVICE
from endian.serialization.protobuf.wire import LARGEST_MESSAGE
from endian.serving.client.transport import Address, Call, ServerError, TransportError, timed_out

_TOO_LARGE = re.compile(r"Received message larger than max \((\d+) vs\. (\d+)\)")
# Debian's grpcio 1.51 now and then takes another call's errno for that of `connect`.
_STRAY_ERRNO = re.compile(r"failed to connect.*: (Invalid argument|No such file or directory)$")
_RECONNECT_SECONDS = 2


class GrpcTransport:
    def __init__(
        self, address: Address, ca_file: str | os.PathLike[str] | None, limits: Limits
    ) -> None:
        self._address, self._limits = address, limits
        options = [
            ("grpc.max_receive_message_length", min(limits.max_request_bytes, LARGEST_MESSAGE)),
            ("grpc.enable_http_proxy", 0),  # As over HTTP, the URL alone says where calls go.
            # After a failure, calls fail at once until the next attempt to connect.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        host = f"[{address.host}]" if ":" in address.host else address.host
        target = f"dns:///{host}:{address.port}"
        if address.secure:
            credentials = grpc.ssl_channel_credentials(_certificates(ca_file))
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._methods = {
            name: self._channel.unary_unary(f"/{SERVICE}/{name}") for name in ALL_METHODS
        }

    def query(self, method: str, model: str, version: str, call: Call) -> dict[str, Any]:
        request, response = METHODS[method]
        data = self._exchange(method, request.encode({"name": model, "version": version}), call)
        with located(f"the answer of {self._address.url}"):
            answer = response.decode(data, Budget(self._limits))
        return answer.get("config", {}) if method == "ModelConfig" else answer

    def infer(self, request: Request, binary: bool, call: Call) -> Response:
        data = self._exchange("ModelInfer", encode_grpc(request, raw=binary), call)
        with located(f"the answer of {self._address.url}"):
            return decode_grpc_response(data, limits=self._limits)

    def close(self) -> None:
        self._channel.close()

    def _exchange(self, method: str, data: bytes, call: Call, *, again: bool = True) -> bytes:
        for name in call.headers:
            if not re.fullmatch(r"[-_.0-9a-z]+", name) or name.endswith("-bin"):
                raise MalformedError(f"gRPC cannot send the header {name} as text")
        try:
            answer: bytes = self._methods[method](
                data, timeout=call.timeout, metadata=tuple(call.headers.items())
            )
        except grpc.RpcError as error:
            if again and _STRAY_ERRNO.search(error.details() or ""):  # Nothing was sent.
                with suppress(grpc.FutureTimeoutError):
                    grpc.channel_ready_future(self._channel).result(_RECONNECT_SECONDS)
                return self._exchange(method, data, call, again=False)
            raise self._failure(error, method, len(data), call) from None
        return answer

    def _failure(self, error: Any, method: str, sent: int, call: Call) -> EndianError:
        code, details = error.code(), error.details() or ""
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return timed_out(self._address, call)
        if code is grpc.StatusCode.UNAVAILABLE and (method == "ServerLive" or self._is_down(call)):
            return TransportError(f"no answer from {self._address.url}: {details}")
        if (sizes := _TOO_LARGE.search(details)) and int(sizes[1]) != sent:
            self._limits.check("max_request_bytes", int(sizes[1]), "the answer's size")
        return ServerError(details, code.name)

    def _is_down(self, call: Call) -> bool:
        """Tell a lost server from an unloaded model, since both give the status UNAVAILABLE."""
        try:
            self._exchange("ServerLive", b"", Call(call.headers, min(call.timeout or 1, 1)))
        except EndianError as error:
            return isinstance(error, TransportError)
        return False


def _certificates(ca_file: str | os.PathLike[str] | None) -> bytes | None:
    try:
        return None if ca_file is None else Path(ca_file).read_bytes()
    except OSError as error:
        raise MalformedError(f"{ca_file}: cannot read certificates: {error}") from None
