"""The client's HTTP side, on `http.client`, with connections kept alive between calls."""

import io
import os
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote

from endian.core.errors import EndianError, MalformedError, located
from endian.core.limits import Limits
from endian.serialization.kserve import http_body
from endian.serialization.kserve.chunks import PIECE, Chunk, join, pieces, size
from endian.serialization.kserve.http_body import decompressed
from endian.serialization.kserve.json_data import parse_object
from endian.serialization.kserve.messages import Budget, Request, Response, wanted_outputs
from endian.serving.client.transport import Address, Call, ServerError, TransportError, timed_out


class Deadline:
    """One time limit for a whole call. A socket's timeout starts again with each byte."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def left(self) -> float | None:
        if self._end is None:
            return None
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return left


class TimedReader(io.RawIOBase):
    """Stands in for the socket that `HTTPResponse` reads."""

    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock, self._deadline = sock, deadline
        self._file = sock.makefile("rb", buffering=0)  # Keeps the socket open until it closes.

    def makefile(self, mode: str) -> io.BufferedIOBase:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(self._deadline.left())
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


_PATHS = {
    "ServerLive": "/health/live",
    "ServerReady": "/health/ready",
    "ServerMetadata": "",
    "ModelReady": "/ready",
    "ModelMetadata": "",
    "ModelConfig": "/config",
    "ModelInfer": "/infer",
}
_ONE_SEND = 1 << 16
_LONGEST_PAGE = 500


class HttpTransport:
    def __init__(
        self, address: Address, ca_file: str | os.PathLike[str] | None, limits: Limits
    ) -> None:
        self._address, self._limits = address, limits
        self._idle: list[HTTPConnection] = []  # `append` and `pop` are atomic.
        try:
            self._tls = ssl.create_default_context(cafile=ca_file) if address.secure else None
        except OSError as error:
            raise MalformedError(f"{ca_file}: cannot read certificates: {error}") from None

    def query(self, method: str, model: str, version: str, call: Call) -> dict[str, Any]:
        body, headers = self._exchange(self._path(method, model, version), [], call)
        try:
            with located(f"the answer of {self._address.url}"):
                return self._document(body, headers)
        except MalformedError:
            if method.endswith(("Live", "Ready")):  # Triton answers these with a status alone.
                return {}
            raise

    def infer(self, request: Request, binary: bool, call: Call) -> Response:
        if binary:
            parameters = {"binary_data_output": True, **request.parameters}
            # Triton heeds that parameter only where no output is named.
            wanted = {"binary_data": parameters["binary_data_output"]}
            outputs = {name: {**wanted, **own} for name, own in wanted_outputs(request)}
            request = replace(request, parameters=parameters, output_parameters=outputs)
        chunks, headers = http_body.encode_chunks(request, binary)
        headers["Content-Length"] = str(size(chunks))
        path = self._path("ModelInfer", request.model, request.version)
        answer = self._exchange(path, chunks, replace(call, headers=call.headers | headers))
        with located(f"the answer of {self._address.url}"):
            return http_body.decode_http_response(*answer, limits=self._limits)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _path(self, method: str, model: str, version: str) -> str:
        path = f"{self._address.prefix}/v2"
        if model:
            path += f"/models/{quote(model, '')}"
        if version:
            path += f"/versions/{quote(version, '')}"
        return path + _PATHS[method]

    def _exchange(
        self, path: str, chunks: Sequence[Chunk], call: Call
    ) -> tuple[bytearray, dict[str, str]]:
        deadline, connection = Deadline(call.timeout), self._connection()
        try:
            _send(connection, path, chunks, call.headers, deadline)
            with connection.getresponse() as response:
                body = self._read(response)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise timed_out(self._address, call) from None
            if isinstance(error, OSError | HTTPException):
                raise self._failure(error) from error
            raise
        if response.status == 200:
            self._idle.append(connection)
            return body, dict(response.getheaders())
        connection.close()  # The server may have left part of the request unread.
        raise ServerError(self._error_text(response, body), response.status)

    def _connection(self) -> HTTPConnection:
        with suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        if self._tls is None:
            return HTTPConnection(self._address.host, self._address.port)
        return HTTPSConnection(self._address.host, self._address.port, context=self._tls)

    def _read(self, response: HTTPResponse) -> bytearray:
        expected = response.length or 0
        self._limits.check("max_request_bytes", expected, "the answer's size")
        body = bytearray(expected)
        if expected and (found := response.readinto(body)) < expected:
            raise HTTPException(f"the answer ends after {found:,} of {expected:,} bytes")
        while piece := response.read(PIECE):
            body += piece
            self._limits.check("max_request_bytes", len(body), "the answer's size so far")
        return body

    def _document(self, body: bytearray, headers: dict[str, str]) -> dict[str, Any]:
        plain = decompressed(body, headers, self._limits)
        return parse_object(plain, Budget(self._limits))

    def _error_text(self, response: HTTPResponse, body: bytearray) -> str:
        with suppress(EndianError):
            if error := self._document(body, dict(response.getheaders())).get("error"):
                return str(error)
        if location := response.getheader("Location"):
            return f"{response.reason}, to {location}; redirects are not followed"
        return body[:_LONGEST_PAGE].decode(errors="replace").strip() or response.reason

    def _failure(self, error: OSError | HTTPException) -> TransportError:
        if isinstance(error, OSError):
            cause = error.strerror or str(error)
        elif type(error) is HTTPException:
            cause = str(error)
        else:
            cause = f"its answer is not valid HTTP/1.1 ({type(error).__name__})"
        if isinstance(error, ConnectionResetError) or type(error).__name__ == "BadStatusLine":
            cause += "; if that port is for gRPC or TLS, the URL needs grpc:// or https://"
        return TransportError(f"no answer from {self._address.url}: {cause}")


def _send(
    connection: HTTPConnection,
    path: str,
    chunks: Sequence[Chunk],
    headers: dict[str, str],
    deadline: Deadline,
) -> None:
    def timed_response(sock: socket.socket, *args: Any, **options: Any) -> HTTPResponse:
        reader: Any = TimedReader(sock, deadline)
        return HTTPResponse(reader, *args, **options)

    connection.response_class = timed_response  # type: ignore[assignment]
    if connection.sock is None:
        connection.timeout = deadline.left()
        connection.connect()
    sock = connection.sock
    sock.settimeout(deadline.left())
    if size(chunks) <= _ONE_SEND:
        connection.request("POST" if chunks else "GET", path, join(chunks) or None, headers)
        return
    connection.request("POST", path, None, headers)
    # A server that refuses a body may hang up on the rest; its answer says why.
    with suppress(ConnectionError, ssl.SSLEOFError):
        for piece in pieces(chunks):
            sock.settimeout(deadline.left())
            sock.sendall(piece)


def _is_open(connection: HTTPConnection) -> bool:
    """Return whether the server has kept an idle connection. Requests are never sent twice."""
    if connection.sock is None:
        return False
    try:
        connection.sock.setblocking(False)
        connection.sock.recv(1)
    except (BlockingIOError, ssl.SSLWantReadError):
        return True
    except OSError:
        pass
    return False
