"""The errors of a call, other than a malformed message."""

from endian.core.errors import EndianError, HostError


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
