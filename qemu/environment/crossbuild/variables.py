"""Variables that may cure a build: to turn on optional compilation, or to show it a library."""

import re
from collections.abc import Iterable, Mapping, Sequence

from endian.progress import note
from endian.qemu.environment.crossbuild.asked import Asked

_TURNS_ON = re.compile(
    r"(\w+_)?(USE|WITH|ENABLE|BUILD|COMPILE)_(C_?)?(MYPYC|CYTHON|SPEEDUPS|EXT(ENSIONS?)?)"
    r"|HATCH_BUILD_HOOKS_ENABLE"
)
_NEGATED = re.compile(r"(^|_)(NO|NOT|DONT|DISABLE|SKIP)_")


def variables_to_try(
    unset: set[str], unmade: Sequence[str], asked: Asked, tried: Mapping[str, str]
) -> dict[str, str]:
    """Return variables for another build, after one that left out the modules `unmade`."""
    if unmade and (switches := switches_among(unset.difference(tried))):
        note(f"setting {'=1, '.join(switches)}=1: the build left out {unmade[0]}")
        return dict.fromkeys(switches, "1")
    folders = list(filter(None, tried.get("LD_LIBRARY_PATH", "").split(":")))
    for library, folder in asked.private_folders().items():
        if folder not in folders:
            note(f"searching {folder}: the build asked for the library {library}")
            folders.append(folder)
            # A cross compiler ignores LIBRARY_PATH.
            flags = " ".join(f"-L{each}" for each in folders)
            return {"LDFLAGS": flags, "LD_LIBRARY_PATH": ":".join(folders)}
    return {}


def switches_among(variables: Iterable[str]) -> list[str]:
    """Return the variables whose names say that a value of 1 asks for compiled modules."""
    return sorted({n for n in variables if _TURNS_ON.fullmatch(n) and not _NEGATED.search(n)})
