"""The packages installed for the Python that runs the tests natively."""

import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from endian.qemu.debian.suites import host_architecture
from endian.qemu.environment.discovery.installed import Installed, checkout_of, installed_in
from endian.qemu.environment.discovery.requirements import any_version, parse
from endian.qemu.environment.discovery.target import NEWEST_GLIBC, Target


class HostPackages:
    """The distributions in the folders of `path`, for a Python of the full version `python`."""

    def __init__(self, path: Sequence[str | Path], python: str = platform.python_version()) -> None:
        self.python = python
        self.python_version = ".".join(python.split(".")[:2])
        folders = list(map(Path, path))
        # An .egg-info in a checkout may be a mere leftover of a build, so it comes last.
        self.packages = installed_in(sorted(folders, key=lambda f: checkout_of(f) is not None))
        self.borrowed: set[str] = set()
        """The packages that are endian's own, because the host lacks them."""

    @cached_property
    def target(self) -> Target:
        """The host's Python, for choosing the files that the host would install."""
        return Target("", host_architecture(), self.python, NEWEST_GLIBC)

    def borrow_test_tools(self) -> None:
        """Add endian's own pytest and xdist if they are missing, as the native run does."""
        own = HostPackages(sys.path)
        for name in sorted({"pytest", "pytest-xdist"} - self.packages.keys()):
            tool = own.packages.get(name)
            if tool and all(self.meets(r) for r in tool.requires if r.name == "pytest"):
                for package in own.closure([parse(name)]):
                    if package.name not in self.packages:
                        self.packages[package.name] = package
                        self.borrowed.add(package.name)

    @cached_property
    def plugins(self) -> set[str]:
        return {name for name, package in self.packages.items() if package.is_pytest_plugin}

    def users_own(self) -> set[str]:
        """Return the names of all packages, except endian and those that only endian needs."""
        ours = self._with_dependencies(["endian"])
        return self._with_dependencies(self.packages.keys() - ours) - {"endian"}

    def _with_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names` and their dependencies under any extra or marker, except endian."""
        found, due = set(), list(names)
        while due:
            if (name := due.pop()) not in found and name in self.packages:
                found.add(name)
                due += (r.name for r in self.packages[name].requires if r.name != "endian")
        return found

    def meets(self, requirement: Requirement) -> bool:
        found = self.packages.get(requirement.name)
        return found is not None and requirement.specifier.contains(found.version, prereleases=True)

    def applies(self, requirement: Requirement, extra: str) -> bool:
        """Whether the requirement's marker holds on the host."""
        values = {"python_full_version": self.python, "python_version": self.python_version}
        return not requirement.marker or requirement.marker.evaluate({**values, "extra": extra})

    def as_installed(self, requirements: Iterable[Requirement], extra: str) -> list[Requirement]:
        """Drop what the host does without, and each version bound that the host does not meet."""
        kept = []
        for requirement in requirements:
            if self.meets(requirement) or not self.applies(requirement, extra):
                kept.append(requirement)
            elif requirement.name in self.packages:
                kept.append(any_version(requirement))
        return kept

    def plugins_of(self, groups: set[str], owners: set[str]) -> set[str]:
        """Return the packages with an entry point in `groups`, or in a group named for `owners`."""
        return {
            name
            for name, package in self.packages.items()
            for group in package.entry_point_groups
            if group in groups or canonicalize_name(group.partition(".")[0]) in owners
        }

    def providers(self, modules: Iterable[str]) -> set[str]:
        """Return the names of the distributions that hold these dotted modules."""
        wanted = set()
        for module in modules:
            parts = module.split(".")
            if parts[0] not in sys.stdlib_module_names:
                wanted |= {parts[0], ".".join(parts[:2])}
        return {name for name, package in self.packages.items() if package.modules & wanted}

    def closure(self, requirements: Iterable[Requirement]) -> Iterator[Installed]:
        """Yield the installed packages that `requirements` name, with their dependencies."""
        due = [(r.name, extra) for r in requirements for extra in ("", *r.extras)]
        seen = set()
        while due:
            name, extra = step = due.pop()
            if step in seen or name not in self.packages:
                continue
            seen.add(step)
            if not extra:
                yield self.packages[name]
            for requirement in self.packages[name].requires:
                if self.applies(requirement, extra):
                    due += [(requirement.name, more) for more in ("", *requirement.extras)]
