"""One time limit for a whole HTTP call."""

import io
import socket
import time
from typing import Any


class Deadline:
    """A socket's timeout is for one operation, and a trickle of bytes would renew it forever."""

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
