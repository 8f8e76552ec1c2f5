"""What a build's output says went wrong."""

import re

from endian.core.errors import printable

_ERROR = re.compile(r"\berror\b( compiling|:)|^ERROR|CMake Error", re.IGNORECASE)
_EXCERPT_LINES = 16


def excerpt(output: bytes) -> str:
    """The lines around the first error, or else the last ones; each on a new line, indented."""
    lines = output.decode(errors="replace").expandtabs().splitlines()
    first = next((n for n, line in enumerate(lines) if _ERROR.search(line)), len(lines))
    start = max(0, min(first - 1, len(lines) - _EXCERPT_LINES))
    return "".join(f"\n  {printable(line)[:300]}" for line in lines[start:][:_EXCERPT_LINES])
