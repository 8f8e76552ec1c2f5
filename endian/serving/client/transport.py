"""What the client's HTTP and gRPC sides share: addresses, headers and errors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

from endian.core.errors import EndianError, HostError, MalformedError
from endian.serialization.kserve.messages import Request, Response


class ServerError(EndianError):
    """The server answered with an error.

    `message` is its own text. `status` is the HTTP code, or the gRPC code's name.
    """

    message: str
    status: int | str

    def __init__(self, message: str, status: int | str = "") -> None:
        super().__init__(f"the server answered {status}: {message}")
        self.message, self.status = message, status

    def __reduce__(self) -> tuple[type, tuple[str, int | str]]:
        return type(self), (self.message, self.status)


class TransportError(HostError):
    """No answer came: the connection failed, or the time ran out."""


_PORTS = {"http": 80, "https": 443, "grpc": 8001, "grpcs": 443}
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_FRAMING = {
    "content-encoding",
    "content-length",
    "content-type",
    "inference-header-content-length",
    "transfer-encoding",
}


@dataclass(frozen=True)
class Address:
    url: str
    grpc: bool
    secure: bool
    host: str
    port: int
    prefix: str


@dataclass(frozen=True)
class Call:
    headers: dict[str, str]
    timeout: float | None


class Transport(Protocol):
    def query(self, method: str, model: str, version: str, call: Call) -> dict[str, Any]:
        """Call any method but inference. `method` is its name in gRPC."""

    def infer(self, request: Request, binary: bool, call: Call) -> Response: ...

    def close(self) -> None: ...


def parse_url(url: str) -> Address:
    try:
        parts = urlsplit(url.strip())
        port, host = parts.port, (parts.hostname or "").encode("idna").decode()
    except ValueError as error:
        raise MalformedError(f"the URL is not valid: {error}") from None
    # The messages leave out the parts of a URL that may hold a secret.
    if "@" in (parts.netloc or url):
        raise MalformedError("a URL cannot hold a user name or password: use a header")
    if parts.query or parts.fragment:
        raise MalformedError("a URL cannot have a query or a fragment: put a token in a header")
    if parts.scheme not in _PORTS or not re.fullmatch(r"[-\w.:%]+", host):
        raise MalformedError(
            f"{url!r} is not a server's URL, such as http://localhost:8000 or "
            "grpc://localhost:8001 (https:// and grpcs:// use TLS)"
        )
    grpc, prefix = parts.scheme.startswith("grpc"), parts.path.rstrip("/").removesuffix("/v2")
    if grpc and prefix:
        raise MalformedError(f"{url!r} must end after its port")
    return Address(
        url,
        grpc,
        parts.scheme.endswith("s"),
        host,
        _PORTS[parts.scheme] if port is None else port,
        quote(prefix, "/%:@,=+", errors="surrogateescape"),
    )


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return `headers` with lower-case names. Refuse any that could pass for a second header."""
    for name, value in headers.items():
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise MalformedError(f"{name!r} is not a header's name")
        if name.lower() in _FRAMING:
            raise MalformedError(f"the client sets the header {name} itself")
        if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
            raise MalformedError(f"the header {name} must be a string of printable ASCII")
    return {name.lower(): value.strip() for name, value in headers.items()}


def timed_out(address: Address, call: Call) -> TransportError:
    within = "in time" if call.timeout is None else f"within {call.timeout:g} s"
    return TransportError(f"{address.url} did not answer {within}")
