"""The script that the image's Python for the host runs. It ends when its input is closed.

Whatever fails or warns here gets an empty answer, so that the guest meets it in the usual way.
"""

import _socket
import gc
import marshal
import select
import sys
from typing import Any


def compile_source(source: bytes, path: str) -> bytes:
    return marshal.dumps(compile(source, path, "exec", dont_inherit=True))


def rewrite_assertions(source: str, output: str) -> bytes:
    """If these private functions of pytest's change, the guest rewrites the module itself."""
    from pathlib import Path
    from types import SimpleNamespace

    from _pytest.assertion import rewrite

    state: Any = SimpleNamespace(trace=lambda text: None)
    if output.endswith(rewrite.PYC_TAIL) and not rewrite._read_pyc(Path(source), Path(output)):
        stamp, code = rewrite._rewrite_test(Path(source), None)  # type: ignore[arg-type]
        rewrite._write_pyc(state, code, stamp, Path(output))
    return b"done"


def answer(client: Any) -> None:
    import warnings

    job, *arguments = marshal.loads(b"".join(iter(lambda: client.recv(1 << 20), b"")))
    if job == "rewrite":
        import _pytest.assertion.rewrite  # noqa: F401
    with warnings.catch_warnings(action="error"):
        client.sendall((rewrite_assertions if job == "rewrite" else compile_source)(*arguments))


def main(descriptor: str, store: str, library: str, site: str, start_up: str) -> None:
    sys.path[:] = [library, *sys.path, site, start_up]
    # So that bytecode is stamped as the guest expects.
    __import__("guest_start").install([], (store,), "", [], False)
    listener = _socket.socket(fileno=int(descriptor))
    gc.set_threshold(200_000)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        try:
            answer(client)
        except Exception:
            continue
        finally:
            client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
