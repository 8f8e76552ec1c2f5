"""Chooses the guest's Python version when the setting `python` leaves it open."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from endian.core.errors import HostError
from endian.qemu.cache import digest
from endian.qemu.debian.archive import package_index
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.failures import REFUSES_PYTHON
from endian.qemu.environment.provision import Provisioned
from endian.qemu.environment.resolve.plan import PackagePlan
from endian.qemu.images.recipe import python_version
from endian.qemu.images.request import request_for
from endian.qemu.interpreter import Interpreter
from endian.settings import Settings

# After a change to one of these files, a build may accept a version that it refused.
_DECIDE_SUPPORT = ("pyproject.toml", "setup.py", "Cargo.toml", "Cargo.lock")


def ranked_versions(offered: list[str], default: str, host: str, required: str) -> list[str]:
    """Order the suite's versions: the host's, the default one, and then the nearest to that.

    Versions outside the project's `requires-python` are left out, unless that leaves none.
    """

    def distance(one: str, other: str) -> int:
        return abs(int(one.split(".")[1]) - int(other.split(".")[1]))

    ranked = sorted(offered, key=lambda v: (v != host, distance(v, default), distance(v, host)))
    with suppress(InvalidSpecifier):
        accepts = SpecifierSet(required).contains
        return [v for v in ranked if accepts(f"{v}.0") or accepts(f"{v}.99")] or [default]
    return ranked


class PythonChoice:
    """Tries the suite's versions in turn. `refusals` saves repeating an earlier failed build."""

    def __init__(
        self, settings: Settings, root: Path, host: Interpreter, refusals: Mapping[str, str]
    ) -> None:
        self._default = python_version(settings, request_for(settings))
        self._hosts = ".".join(host.version.split(".")[:2])
        self._required = read_project(root).requires_python
        index, newest = package_index(settings), int(self._default.split(".")[1]) + 2
        offered = [f"3.{minor}" for minor in range(9, newest + 1) if f"python3.{minor}" in index]
        self._ranked = ranked_versions(offered, self._default, self._hosts, self._required)
        contents = [(root / n).read_bytes() for n in _DECIDE_SUPPORT if (root / n).is_file()]
        self._key = digest(contents, settings.python_packages)
        self._refused = [version for version, key in refusals.items() if key == self._key]

    def provide(
        self,
        plan: Callable[[str | None], PackagePlan],
        provide: Callable[[str | None], Provisioned],
    ) -> Provisioned:
        """Provide the environment with the first version that the project's builds accept.

        Both functions take the value of the setting `python`, which is None for the default.
        """
        versions, failures = list(self._ranked), []
        # Debian builds many of its packages only for the default version.
        competes = versions[0] == self._hosts != self._default and self._default in versions
        if competes and (cost := _drawbacks(plan, self._hosts)) and cost > _drawbacks(plan, None):
            versions.append(versions.pop(0))
        for version in [each for each in versions if each not in self._refused] or versions:
            try:
                return self._explained(provide(None if version == self._default else version))
            except HostError as error:
                if REFUSES_PYTHON not in str(error):
                    raise
                failures.append(error)
                self._refused.append(version)
        raise failures[0]

    def _explained(self, made: Provisioned) -> Provisioned:
        environment, version = made.environment, made.environment.image.python_version
        refusals = {each: self._key for each in self._refused if each != version}
        if refusals:
            why = f"a build does not support Python {' or '.join(refusals)}"
        elif version not in (self._default, self._hosts):
            why = f"the project requires Python {self._required}"
        else:
            return made
        line = f"the guest has Python {version}, since {why}"
        notes, all_notes = [line, *environment.notes], [line, *environment.all_notes]
        environment = replace(environment, notes=notes, all_notes=all_notes)
        return made._replace(environment=environment, refusals=refusals)


def _drawbacks(plan: Callable[[str | None], PackagePlan], python: str | None) -> float:
    """Count the long builds and the missing packages that a version would cost."""
    try:
        made = plan(python)
    except HostError:
        return math.inf
    return sum(pick.long_build for pick in made.picks.values()) + len(made.left_out)
