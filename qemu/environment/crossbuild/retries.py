"""Repeats a build with more packages or variables, until it makes the modules that the host has."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from endian.progress import note
from endian.qemu.environment.crossbuild.backend import BuildBackend
from endian.qemu.environment.crossbuild.built import FinishedBuild
from endian.qemu.environment.crossbuild.evidence import BuildDependencies
from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.failures import BuildError
from endian.qemu.environment.fallbacks import missing_modules

_TURNS_ON = re.compile(
    r"(\w+_)?(USE|WITH|ENABLE|BUILD|COMPILE)_(C_?)?(MYPYC|CYTHON|SPEEDUPS|EXT(ENSIONS?)?)"
    r"|HATCH_BUILD_HOOKS_ENABLE"
)
_NEGATED = re.compile(r"(^|_)(NO|NOT|DONT|DISABLE|SKIP)_")


class Added(NamedTuple):
    """The Debian packages and the variables that one attempt is given."""

    libraries: list[str]
    programs: list[str]
    variables: dict[str, str]


class Attempt(NamedTuple):
    backend: BuildBackend
    result: FinishedBuild | BuildError


def build_with_retries(
    attempt: Callable[[Added], Attempt], evidence: BuildDependencies, expected: Sequence[str]
) -> FinishedBuild:
    """Call `attempt` until it makes the `expected` modules, or nothing is left to add.

    This ends, since each round adds a variable or a package that no earlier round had.
    """
    worked: Added | None = None
    variables: dict[str, str] = {}
    whole = False
    while True:
        added = Added(evidence.libraries, [*evidence.added.programs], variables)
        backend, result = attempt(added)
        if isinstance(result, FinishedBuild):
            worked = added
        if not (image := backend.image):
            break
        asked = FailedBuild(backend.output, backend.looked_for, image.root)
        lacking = (
            missing_modules(expected, result.site) if isinstance(result, FinishedBuild) else []
        )
        if new := variables_to_try(backend.unset_variables, lacking, asked, variables):
            variables = variables | new
            continue
        whole = isinstance(result, FinishedBuild) and _is_whole(result, expected, asked)
        more = not whole and evidence.widen(asked, [*image.packages, *image.host_packages])
        if not (evidence.wants_git(asked) or more):
            break

    missing = evidence.missing()
    evidence.added.remember(proven=isinstance(result, FinishedBuild))
    if isinstance(result, BuildError) and worked:  # What was added broke it.
        added, result = worked, attempt(worked).result
    if isinstance(result, BuildError):
        raise BuildError(result.name, "; ".join([result.problem, *missing]), result.advice)
    versions = {name: evidence.added.index.versions(name)[0].version for name in added.libraries}
    # With no recipe, it is not reused once the lock or the mirror can give what it lacked.
    recipe = result.recipe if whole or evidence.added.settled else ""
    return replace(result, recipe=recipe, libraries=versions, missing=[] if whole else missing)


def variables_to_try(
    unset: set[str], lacking: Sequence[str], asked: FailedBuild, tried: Mapping[str, str]
) -> dict[str, str]:
    """Return variables that turn on the modules `lacking`, or that show the build a library."""
    if lacking and (switches := switches_among(unset.difference(tried))):
        note(f"setting {'=1, '.join(switches)}=1: the build left out {lacking[0]}")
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


def _is_whole(built: FinishedBuild, expected: Sequence[str], asked: FailedBuild) -> bool:
    """Whether the build made every module. With a pure-Python fallback, success proves nothing."""
    if missing_modules(expected, built.site):
        return False
    return any(built.site.rglob("*.so*")) or not asked.misses_a_header
