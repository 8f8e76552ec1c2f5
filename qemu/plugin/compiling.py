"""Has an s390x session ask the compile server for what it would otherwise compile under emulation.

Bytecode does not depend on the CPU, so the image's Python for the host makes it at native speed.
"""

import _socket
import marshal
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import pytest

from . import private

# Below this size, asking takes about as long as compiling.
_SMALL_BYTES = 500


def install(config: pytest.Config, address: str) -> None:
    if sys.flags.optimize:
        return
    # Tests patch modules, so these are taken now.
    socket, dumps, loads = _socket.socket, marshal.dumps, marshal.loads
    source_to_code, own_cache = SourceFileLoader.source_to_code, f"{sys.pycache_prefix}/"

    def ask(*request: str | bytes) -> bytes:
        server = None
        try:
            server = socket(_socket.AF_UNIX)
            server.setblocking(True)
            server.connect(address)
            server.sendall(dumps(request))
            server.shutdown(_socket.SHUT_WR)
            return b"".join(iter(lambda: server.recv(1 << 20), b""))
        except Exception:  # An audit hook may forbid sockets, with any error.
            return b""
        finally:
            if server:
                server.close()

    def compiled(self: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        plain = type(data) is bytes and type(path) is str and options.get("_optimize", -1) == -1
        if plain and len(data) > _SMALL_BYTES and (code := ask("compile", data, path)):
            return loads(code)
        return source_to_code(self, data, path, *more, **options)

    def rewrite(source: Path, pyc: Path) -> bool:
        # The server cannot see the image's files.
        if str(source).startswith("/usr/lib/") or not str(pyc).startswith(own_cache):
            return False
        return bool(ask("rewrite", str(source), str(pyc)))

    SourceFileLoader.source_to_code = private.as_part_of_importlib(compiled)  # type: ignore[method-assign]
    private.before_rewriting(config, rewrite)
