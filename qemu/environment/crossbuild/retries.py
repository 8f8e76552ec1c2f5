"""Building again with more packages or variables, until it makes all that the host's does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from endian.qemu.environment.crossbuild.asked import Asked
from endian.qemu.environment.crossbuild.backend import BuildBackend
from endian.qemu.environment.crossbuild.built import Built
from endian.qemu.environment.crossbuild.evidence import Evidence
from endian.qemu.environment.crossbuild.variables import variables_to_try
from endian.qemu.environment.failures import BuildError
from endian.qemu.environment.fallbacks import unmade


class Added(NamedTuple):
    """What an attempt is given: see `BuildBackend`."""

    libraries: list[str]
    programs: list[str]
    variables: dict[str, str]


class Attempt(NamedTuple):
    backend: BuildBackend
    result: Built | BuildError


def build_with_retries(
    attempt: Callable[[Added], Attempt], evidence: Evidence, expected: Sequence[str]
) -> Built:
    """`expected` are the host's compiled modules.

    This ends, since each round adds a variable or a package that no earlier round had.
    """
    worked: Added | None = None
    variables: dict[str, str] = {}
    whole = False
    while True:
        added = Added(evidence.libraries, [*evidence.added.programs], variables)
        backend, result = attempt(added)
        if isinstance(result, Built):
            worked = added
        if not (image := backend.image):
            break
        asked = Asked(backend.output, backend.looked_for, image.root)
        lacking = unmade(expected, result.site) if isinstance(result, Built) else []
        if new := variables_to_try(backend.unset_variables, lacking, asked, variables):
            variables = variables | new
            continue
        whole = isinstance(result, Built) and _is_whole(result, expected, asked)
        more = not whole and evidence.widen(asked, [*image.packages, *image.host_packages])
        if not (evidence.wants_git(asked) or more):
            break

    missing = evidence.missing()
    evidence.added.remember(proven=isinstance(result, Built))
    if isinstance(result, BuildError) and worked:  # What was added broke it.
        added, result = worked, attempt(worked).result
    if isinstance(result, BuildError):
        raise BuildError(result.name, "; ".join([result.problem, *missing]), result.advice)
    versions = {name: evidence.added.index.versions(name)[0].version for name in added.libraries}
    # With no recipe, it is not reused once the lock or the mirror can give what it lacked.
    recipe = result.recipe if whole or evidence.added.settled else ""
    return replace(result, recipe=recipe, libraries=versions, missing=[] if whole else missing)


def _is_whole(built: Built, expected: Sequence[str], asked: Asked) -> bool:
    """Whether the build made every module. One with a pure fallback succeeds in any case."""
    if unmade(expected, built.site):
        return False
    return any(built.site.rglob("*.so*")) or not asked.misses_a_header
