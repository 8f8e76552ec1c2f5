"""Infers the system packages for a project's build, trying the most reliable evidence first."""

import re
from collections.abc import Iterator, Sequence

from endian.qemu.environment.crossbuild.failed_build import FailedBuild
from endian.qemu.environment.discovery.external import EXTERNAL_TO_BUILD, external_wants
from endian.qemu.environment.discovery.metadata import ProjectMetadata
from endian.qemu.environment.discovery.repository import asks_git, in_repository
from endian.qemu.environment.discovery.wants import SystemNeed
from endian.qemu.environment.resolve.additions import Additions
from endian.qemu.environment.resolve.planner import Planner

_GIT = SystemNeed("program", "git")
# These are Debian's own tools, and packages that our builds take from an index instead.
_NOT_LIBRARIES = re.compile(
    r"dpkg-dev|(lib)?python.*|librust-.*|golang-.*|libstd-rust.*|pybind11.*"
)


class BuildDependencies:
    """The system packages of one build. `linked` are the libraries that the host's build links."""

    def __init__(
        self, project: ProjectMetadata, planner: Planner, linked: Sequence[SystemNeed]
    ) -> None:
        self._project, self._planner, self._name = project, planner, project.name
        architecture = planner.target.architecture
        self.added = Additions(planner.settings, architecture, project.root, build=True)
        self.added.recall()
        self.added.add(linked, f"this machine's build of {self._name} links {{}}")
        self._named: list[SystemNeed] = []
        self._faulty = False
        if asks_git(project):
            self._add_git()

    @property
    def libraries(self) -> list[str]:
        """The inferred libraries, and pkg-config, through which builds find most of them."""
        found = set(self.added.libraries)
        if found and "pkgconf" in self.added.index:
            found.add("pkgconf")
        return sorted(found)

    def wants_git(self, asked: FailedBuild) -> bool:
        """Add git if the build looked for it. A build may succeed without, at a wrong version."""
        return asked.looked_for("git") and in_repository(self._project.root) and self._add_git()

    def widen(self, asked: FailedBuild, present: Sequence[str]) -> bool:
        """Add packages after a build failed with `present`. Return whether any were added."""
        self._named, self._faulty = asked.named(), asked.faulty_source
        if self._faulty:
            return False
        return any(self.added.add(wants, why, present) for wants, why in self._in_order(asked))

    def add_declared(self) -> None:
        self.added.add(*self._declared())

    def missing(self) -> list[str]:
        """Return a sentence for each need of the last failed build that could not be met."""
        if self._faulty:
            return []
        lacking = self.added.lacking
        if named := [lacking[want] for want in self._named if want in lacking]:
            return named
        # If the build said what it needs, a guess that was too large to try is not the cause.
        withheld = () if self._named else self.added.withheld
        return [why for want, why in lacking.items() if want in withheld or not want.guess]

    def _in_order(self, asked: FailedBuild) -> Iterator[tuple[list[SystemNeed], str]]:
        yield self._named, f"the build of {self._name} asked for {{}}"
        if self.added.withheld.intersection(self._named):
            return  # The cause is known, and no guess would cure it.
        yield asked.probed(), f"the build of {self._name} looked for {{}}"
        yield self._declared()
        yield asked.hosts_programs(), f"the build of {self._name} looked for {{}}"
        yield self._debian_build_depends(), f"a guess, as Debian builds its own {self._name} so"

    def _declared(self) -> tuple[list[SystemNeed], str]:
        wants = list(external_wants(self._project.root, self._planner.target, EXTERNAL_TO_BUILD))
        return wants, f"[external] of {self._name} names {{}}"

    def _debian_build_depends(self) -> list[SystemNeed]:
        name = str(self._name)
        names = [build.package for build in self._planner.sources.debian.candidates(name)]
        names += [f"python3-{name}", f"python-{name}", name]
        field = next(filter(None, map(self.added.catalogue.build_depends, names)), "")
        needed = (entry for entry in field.split(",") if not re.search("<!no(check|doc)", entry))
        firsts = (found[0] for entry in needed if (found := re.search(r"[a-z0-9][\w+.-]+", entry)))
        return [
            SystemNeed("package", package, guess=True)
            for package in firsts
            if package.endswith("-dev") and not _NOT_LIBRARIES.fullmatch(package)
        ]

    def _add_git(self) -> bool:
        return self.added.add([_GIT], f"the build of {self._name} asks git for its version")
