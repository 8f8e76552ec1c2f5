"""Has this interpreter ask the server for what it would otherwise compile under emulation."""

import _socket
import marshal
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType
from typing import Any

import pytest
from _pytest.assertion import rewrite

# Below this, asking takes about as long as compiling.
_SMALL_BYTES = 500


def install(config: pytest.Config, address: str) -> None:
    if sys.flags.optimize:
        return
    # Tests patch modules, so these are kept.
    socket, dumps, loads = _socket.socket, marshal.dumps, marshal.loads
    source_to_code, read_pyc = SourceFileLoader.source_to_code, rewrite._read_pyc
    rewriter, own_cache = _rewriter(), f"{sys.pycache_prefix}/"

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

    def rewritten(source: Path, pyc: Path, *more: Any, **options: Any) -> Any:
        code = read_pyc(source, pyc, *more, **options)
        # The server cannot see the image's files, and rewrites as pytest does by default.
        if code or str(source).startswith("/usr/lib/") or not str(pyc).startswith(own_cache):
            return code
        usual = _rewriter() == rewriter and not config.getini("enable_assertion_pass_hook")
        asked = usual and ask("rewrite", str(source), str(pyc))
        return read_pyc(source, pyc, *more, **options) if asked else None

    # Under this name it is left out of tracebacks, and warnings look past it.
    compiled.__code__ = compiled.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    SourceFileLoader.source_to_code = compiled  # type: ignore[method-assign]
    if all(function.__globals__ is vars(rewrite) for function in rewriter):
        rewrite._read_pyc = rewritten


def _rewriter() -> list[FunctionType]:
    """The functions that a plugin would replace, to rewrite in a way of its own."""
    parts = [*vars(rewrite.AssertionRewriter).values(), rewrite.rewrite_asserts]
    return [part for part in (*parts, rewrite._rewrite_test) if isinstance(part, FunctionType)]
