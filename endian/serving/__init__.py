"""A KServe v2 (Triton) client that is right on either byte order, and a server to test with."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.serving.client import Client
    from endian.serving.client.transport import ServerError, TransportError
    from endian.serving.probe.run import CaseResult, ProbeReport, probe_server
    from endian.serving.server import Server

__all__ = [
    "CaseResult",
    "Client",
    "ProbeReport",
    "Server",
    "ServerError",
    "TransportError",
    "probe_server",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        ".client": ["Client"],
        ".client.transport": ["ServerError", "TransportError"],
        ".probe.run": ["CaseResult", "ProbeReport", "probe_server"],
        ".server": ["Server"],
    },
)
