"""Calls a PEP 517 build backend. This file runs as a script in the guest, in the source's copy.

The backend runs on the guest's Python, so that a setup.py which looks at `sys.byteorder` or the
machine's name sees the truth. Only the compilers, which do the real work, are the host's.

Each hook needs a process of its own. pyproject-hooks would start one for each, and importing a
backend takes seconds under emulation, so this imports it once and forks.
"""

import functools
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

ASKS = "requires.json"


def main(work: str, backend_name: str, *backend_path: str) -> None:
    """Build a wheel in `work`, unless the backend first asks for more tools."""
    sys.path[:0] = [str(Path(folder).absolute()) for folder in backend_path]
    module, _, attribute = backend_name.partition(":")
    names = filter(None, attribute.split("."))
    backend: Any = functools.reduce(getattr, names, importlib.import_module(module))
    asks = Path(work, ASKS)
    if not asks.exists():
        if not (child := os.fork()):
            asked: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
            asks.write_text(json.dumps(list(asked) if any(map(_may_be_missing, asked)) else []))
            return
        if os.waitpid(child, 0)[1]:
            sys.exit(1)
        if json.loads(asks.read_bytes()):
            return
    backend.build_wheel(work)


def _may_be_missing(requirement: str) -> bool:
    """Whether a build tool may be missing. A plain name that is installed is not."""
    name = requirement.replace("-", "_")
    found = (any(Path(folder).glob(f"{name}-*.dist-info")) for folder in sys.path)
    return not (name.isidentifier() and any(found))


# Also in the workers of a parallel `cythonize`, which import this script under another name.
if __name__ in ("__main__", "__mp_main__") and os.environ.get("ENDIAN_DELEGATE_CYTHON"):
    importlib.import_module("_endian_cython").delegate()

if __name__ == "__main__":
    main(*sys.argv[1:])
