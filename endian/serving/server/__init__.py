"""A reference KServe v2 server, for tests."""

import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Self

from endian.core.errors import HostError, MalformedError, needs_extra
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serving.server.model import Model
from endian.serving.server.repository import find_models, load
from endian.serving.server.service import Service

# Seconds that requests under way get to finish, once the server is told to stop.
_GRACE = 5.0


class Server:
    """Serves model files and Triton model repositories from background threads, until closed.

    A port of 0 picks a free one, and None turns its protocol off. There is no TLS and no
    authentication.
    """

    models: tuple[str, ...]
    # None only where the caller turned that protocol off, so a type checker should not insist.
    http_url: str | Any = None
    grpc_url: str | Any = None

    def __init__(
        self,
        *paths: str | os.PathLike[str],
        host: str = "127.0.0.1",
        http_port: int | None = 0,
        grpc_port: int | None = 0,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        if http_port is None and grpc_port is None:
            raise MalformedError("a server needs an HTTP port or a gRPC port")
        with ExitStack() as stack:
            # Ports first, so that one in use is reported before the models take time to load.
            http = None if http_port is None else stack.enter_context(_listen(host, http_port))
            grpc = None if grpc_port is None else stack.enter_context(_listen(host, grpc_port))
            service = Service(self._load(paths, limits), limits)
            self.models = tuple(service.models)
            with needs_extra("serving"):
                if grpc is not None:
                    from endian.serving.server.grpc_server import GrpcServer

                    address = _host_of(grpc)
                    grpc.close()  # grpcio opens its own socket, and would not say why it can't.
                    grpc_server = GrpcServer(service, address, grpc_port or 0)
                    stack.callback(grpc_server.stop, _GRACE)
                    self.grpc_url = f"grpc://{address}:{grpc_server.port}"
                # HTTP starts last, since its "ready" is what clients of either protocol wait for.
                if http is not None:
                    from endian.serving.server.http_server import HttpServer

                    http_server = HttpServer(service, http)
                    stack.callback(http_server.stop, _GRACE)
                    self.http_url = f"http://{_host_of(http)}:{http_server.port}"
            self._running = stack.pop_all()

    def close(self) -> None:
        """Stop listening, and let the requests under way finish."""
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _load(self, paths: Iterable[str | os.PathLike[str]], limits: Limits) -> list[Model]:
        if not (sources := find_models(paths)):
            raise MalformedError("a server needs a model file or a model repository")
        return [load(source, limits) for source in sources]


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 65536:
        raise MalformedError(f"a port is a number from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise HostError(f"cannot listen on {host}:{port}: {cause}") from None


def _host_of(listener: socket.socket) -> str:
    host = listener.getsockname()[0]
    return f"[{host}]" if listener.family == socket.AF_INET6 else str(host)
