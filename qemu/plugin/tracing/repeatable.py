"""Makes traced runs repeatable, and lets them see the bytes that are sent. Others are unchanged."""

import os
import random
import socket
import sys
from typing import Any
from zlib import crc32

from .. import private

_generator = random.Random(0)
_urandom = os.urandom


def install() -> None:
    os.urandom = _repeatable
    private.replace_system_random(_repeatable)
    _show_sending()


def seed(test: str) -> None:
    """Seed the generators. Each test gets its own numbers, since tests make names from them."""
    number = crc32(test.encode("utf-8", "surrogatepass"))
    _generator.seed(number)
    random.seed(number)
    # Not `numpy.random`, which would import it.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(number)


def _repeatable(size: int, /) -> bytes:
    # A UUID may name something that outlives the run.
    unique = sys._getframe(1).f_globals.get("__name__") == "uuid"
    return _urandom(size) if unique or size < 0 else _generator.randbytes(size)


def _show_sending() -> None:
    """Wrap the calls that send bytes, since a tracer sees only Python functions' arguments."""
    compiled: Any = socket.SocketType

    def send(self: socket.socket, data: Any, *more: Any) -> Any:
        return compiled.send(self, data, *more)

    def sendall(self: socket.socket, data: Any, *more: Any) -> Any:
        return compiled.sendall(self, data, *more)

    def sendto(self: socket.socket, data: Any, *more: Any) -> Any:
        return compiled.sendto(self, data, *more)

    def write(descriptor: int, data: Any, original: Any = os.write) -> Any:
        return original(descriptor, data)

    for method in (send, sendall, sendto):
        setattr(socket.socket, method.__name__, method)
    os.write = write
