"""Loaded into a stranger's suite, so that its tests reach no server. Those that need one fail."""

import sys
from typing import Any


def _refuse(event: str, arguments: tuple[Any, ...]) -> None:
    addressed = event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple)
    if addressed or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("this run has no network")


sys.addaudithook(_refuse)
