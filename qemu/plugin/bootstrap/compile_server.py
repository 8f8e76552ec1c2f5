"""The script that the image's Python for the host runs. It ends when its input is closed.

Whatever fails or warns here gets an empty answer, so that the guest meets it in the usual way.
"""

import _socket
import gc
import marshal
import select
import sys
from typing import Any


def answer(client: Any) -> None:
    import warnings

    job, source, path = marshal.loads(b"".join(iter(lambda: client.recv(1 << 20), b"")))
    if job == "compile":
        with warnings.catch_warnings(action="error"):
            client.sendall(marshal.dumps(compile(source, path, "exec", dont_inherit=True)))
        return
    from pathlib import Path

    rewrite = __import__("_endian_plugin.private").private.rewriter()
    with warnings.catch_warnings(action="error"):
        rewrite(Path(source), Path(path))
    client.sendall(b"done")


def main(descriptor: str, store: str, library: str, site: str, start_up: str) -> None:
    sys.path[:] = [library, *sys.path, site, start_up, __file__.rpartition("/")[0]]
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
