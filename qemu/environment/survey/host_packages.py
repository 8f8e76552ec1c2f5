"""The packages installed for the Python that runs the tests natively."""

import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from endian.qemu.environment.survey.installed import Installed, checkout_of, installed_in


class HostPackages:
    """The host environment."""

    def __init__(self, path: Sequence[str | Path], python: str = platform.python_version()) -> None:
        self.python = python
        self.python_version = ".".join(python.split(".")[:2])
        folders = list(map(Path, path))
        # An .egg-info in a checkout may be a mere leftover of a build, so it comes last.
        self.packages = installed_in(sorted(folders, key=lambda f: checkout_of(f) is not None))

    @cached_property
    def plugins(self) -> set[str]:
        return {name for name, package in self.packages.items() if package.is_pytest_plugin}

    def only_for_endian(self, wanted: Iterable[str]) -> set[str]:
        """What came with endian's dependencies, and is of no use to `wanted` or to the user's."""
        if "endian" not in self.packages:
            return set()
        ours = self._led_to(["endian"])
        theirs = [n for n, p in self.packages.items() if n not in ours or not p.came_along]
        direct = {requirement.name for requirement in self.packages["endian"].requires}
        return ours - self._led_to({*theirs, *wanted} - {"endian"}) - direct - {"endian"}

    def _led_to(self, names: Iterable[str]) -> set[str]:
        """Under any extra or marker, and never by way of endian."""
        found, due = set(), list(names)
        while due:
            if (name := due.pop()) not in found and name in self.packages:
                found.add(name)
                due += (r.name for r in self.packages[name].requires if r.name != "endian")
        return found

    def meets(self, requirement: Requirement) -> bool:
        found = self.packages.get(requirement.name)
        return found is not None and requirement.specifier.contains(found.version, prereleases=True)

    def providers(self, modules: Iterable[str]) -> set[str]:
        """The names of the distributions that hold these dotted modules."""
        wanted = set()
        for module in modules:
            parts = module.split(".")
            if parts[0] not in sys.stdlib_module_names:
                wanted |= {parts[0], ".".join(parts[:2])}
        return {name for name, package in self.packages.items() if package.modules & wanted}

    def closure(self, requirements: Iterable[Requirement]) -> Iterator[Installed]:
        """The installed packages that `requirements` lead to on the host."""
        due = [(r.name, extra) for r in requirements for extra in ("", *r.extras)]
        values = {"python_full_version": self.python, "python_version": self.python_version}
        seen = set()
        while due:
            name, extra = step = due.pop()
            if step in seen or name not in self.packages:
                continue
            seen.add(step)
            if not extra:
                yield self.packages[name]
            for requirement in self.packages[name].requires:
                if not requirement.marker or requirement.marker.evaluate(
                    {**values, "extra": extra}
                ):
                    due += [(requirement.name, more) for more in ("", *requirement.extras)]
