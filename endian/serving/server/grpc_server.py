"""The gRPC side of the server."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from endian.core.errors import HostError
from endian.serialization.kserve import decode_grpc_request, encode_grpc
from endian.serialization.kserve.messages import Budget
from endian.serialization.kserve.schema import ALL_METHODS, METHODS, SERVICE
from endian.serialization.protobuf.wire import LARGEST_MESSAGE
from endian.serving.server.service import Service, error_reply

# An error's text travels percent-encoded in a header, and clients take 8 KiB of those.
_LONGEST_DETAILS = 2000
# Further calls queue. More threads gain nothing under the GIL, and each has a malloc cache to fill.
_THREADS = 8


class GrpcServer:
    def __init__(self, service: Service, host: str, port: int) -> None:
        self._service = service
        self._workers = ThreadPoolExecutor(_THREADS, thread_name_prefix="endian-grpc")
        handlers = {
            method: grpc.unary_unary_rpc_method_handler(partial(self._handle, method))
            for method in ALL_METHODS
        }
        largest = min(service.limits.max_request_bytes, LARGEST_MESSAGE)
        self._server = grpc.server(
            self._workers,
            [grpc.method_handlers_generic_handler(SERVICE, handlers)],
            options=[
                ("grpc.max_receive_message_length", largest),
                ("grpc.so_reuseport", 0),  # Otherwise two servers could share a port.
            ],
        )
        try:
            self.port: int = self._server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise HostError(f"cannot listen for gRPC on {host}:{port}") from None
        self._server.start()

    def stop(self, grace: float) -> None:
        self._server.stop(grace).wait()
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _handle(self, method: str, data: bytes, context: Any) -> bytes:
        try:
            return self._infer(data) if method == "ModelInfer" else self._query(method, data)
        except Exception as error:
            _, status, message = error_reply(error)
        if method == "ModelReady" and status == "NOT_FOUND":
            _, response = METHODS[method]
            return response.encode({"ready": False})
        context.set_code(grpc.StatusCode[status])
        shortened = message.encode(errors="replace")[:_LONGEST_DETAILS]
        context.set_details(shortened.decode(errors="ignore"))
        return b""

    def _infer(self, data: bytes) -> bytes:
        request = decode_grpc_request(data, limits=self._service.limits)
        # Answers always have raw contents, as Triton's do and as its clients expect.
        return encode_grpc(self._service.model(request.model, request.version).infer(request))

    def _query(self, method: str, data: bytes) -> bytes:
        request, response = METHODS[method]
        asked = request.decode(data, Budget(self._service.limits))
        answer = self._service.query(method, asked.get("name", ""), asked.get("version", ""))
        return response.encode({"config": answer} if method == "ModelConfig" else answer)
