"""A KServe v2 (Triton) client that is right on either byte order, and a server to test with."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.serving.client import Client
    from endian.serving.errors import ServerError, TransportError
    from endian.serving.server import Server

__all__ = ["Client", "Server", "ServerError", "TransportError"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Client": ".client",
        "Server": ".server",
        "ServerError": ".errors",
        "TransportError": ".errors",
    },
)
