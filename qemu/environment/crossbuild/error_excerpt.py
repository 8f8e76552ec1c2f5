"""Picks the lines that say what went wrong from a failed build's output."""

import re

from endian.core.errors import printable

# The most specific kind of error comes first: a compiler's, then a tool's.
_ERRORS = (
    re.compile(r"^\S+:\d+(:\d+)?: (fatal )?error\b|^error\[E\d+\]|^Error compiling Cython", re.I),
    re.compile(r"^\s*(\S+ )?(error|ERROR):|CMake Error|panicked at"),
)
# cargo repeats all that a failed build script printed, which is mostly instructions to cargo.
_NOISE = re.compile(r"\s*(cargo:(?!:?(warning|error)).*)?")
_AT_THE_ERROR, _AT_THE_END = 14, 5


def excerpt(output: bytes) -> str:
    """Return the lines from the first error on, and the last ones, each indented on a new line."""
    lines = output.decode(errors="replace").expandtabs().splitlines()
    lines = [line for line in lines if not _NOISE.fullmatch(line)]
    errors = (at for kind in _ERRORS for at, line in enumerate(lines) if kind.search(line))
    shown = lines[max(0, next(errors, len(lines) - _AT_THE_ERROR) - 1) :]
    if len(shown) > _AT_THE_ERROR + _AT_THE_END + 1:
        shown[_AT_THE_ERROR:-_AT_THE_END] = ["..."]
    return "".join(f"\n  {printable(line)[:300]}" for line in shown)
