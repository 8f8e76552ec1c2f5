"""Variables that turn on a project's optional compilation, as its release builds set them."""

import re
from collections.abc import Iterable

_TURNS_ON = re.compile(
    r"(\w+_)?(USE|WITH|ENABLE|BUILD|COMPILE)_(C_?)?(MYPYC|CYTHON|SPEEDUPS|EXT(ENSIONS?)?)"
    r"|HATCH_BUILD_HOOKS_ENABLE"
)
_NEGATED = re.compile(r"(^|_)(NO|NOT|DONT|DISABLE|SKIP)_")


def switches_among(variables: Iterable[str]) -> list[str]:
    """Those whose names say that a value of 1 asks for compiled modules."""
    return sorted({n for n in variables if _TURNS_ON.fullmatch(n) and not _NEGATED.search(n)})
