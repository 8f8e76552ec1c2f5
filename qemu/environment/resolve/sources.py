"""The sources of a package, in order of speed: the host, a wheel, Debian, or a build."""

from collections.abc import Iterator
from enum import IntEnum

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from endian.progress import Subject
from endian.qemu.environment.discovery.compiled import needs_building
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.installed import Installed, installed_in, requirements_of
from endian.qemu.environment.discovery.languages import is_slow_to_build, unsupported_language
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.needs import Needs
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.tree import walk
from endian.qemu.environment.failures import BuildError
from endian.qemu.environment.pypi.links import Link, PublishedVersion
from endian.qemu.environment.resolve.debian import Debian, DebianBuild
from endian.qemu.environment.resolve.plan import Pick
from endian.qemu.environment.userbase.store import Store
from endian.qemu.urls import without_password

# A source release above this size, such as NumPy's or gRPC's, takes many minutes to compile.
LONG_BUILD_BYTES = 8_000_000
QUICK_BUILD_BYTES = 2_000_000
_MOST_SOURCE_RELEASES = 6
_SLOW_TOOLS = frozenset({"maturin", "mypy", "setuptools-rust"})


class Effort(IntEnum):
    """The most work that a package is worth."""

    NO_COMPILER = 0
    QUICK_BUILD = 1
    LONG_BUILD = 2


class Sources:
    """The host, Debian and the user's indexes, as they look to one target."""

    def __init__(self, target: Target, host: HostPackages, debian: Debian, store: Store) -> None:
        self.target = target
        self.host = host
        self.debian = debian
        self.index = store.index
        self.store = store
        self.unbuildable: dict[str, BuildError] = {}
        self.subject = Subject()

    def picks(
        self, name: str, wanted: SpecifierSet, needs: Needs, effort: Effort, *, debian_first: bool
    ) -> Iterator[Pick]:
        """Yield each way to meet `wanted`. No index is asked for what the host can supply."""
        self.subject.name = name
        here = self.host.packages.get(name)
        if here and self.can_copy(here) and wanted.contains(here.version, prereleases=True):
            yield Pick(name, str(here.version), "host")
        release = self._preferred(name, wanted, needs)
        debian = self._debian_picks(name, wanted, needs, release)
        if debian_first:
            yield from debian
        if release and (wheel := release.wheel_for(self.target)):
            if here and wheel.is_pure and here.extensions:
                yield from self._compiled_picks(name, release, needs)
            yield Pick(name, str(release.version), "wheel", link=wheel)
        yield from debian
        if release is None:
            return
        other = self.index.find(name, str(wanted), self.target, needs_wheel=True)
        # Where the preferred version has only compiled wheels, a pure one is a placeholder.
        wheel = other.wheel_for(self.target) if other else None
        if other and wheel and not (wheel.is_pure and release.wheels):
            yield Pick(name, str(other.version), "wheel", link=wheel)
        for _ in range(_MOST_SOURCE_RELEASES):
            if not release or not release.source or self._why_not_built(name, release, effort):
                return
            long = self._is_long(release.source)
            yield Pick(name, str(release.version), "source", None, release.source, long)
            older = wanted & f"<{release.version}"
            release = self.index.find(name, str(older), self.target)

    def can_copy(self, package: Installed) -> bool:
        return not package.compiled and self.target.runs(package.requires_python)

    def debian_builds(self, name: str) -> list[DebianBuild]:
        here = self.host.packages.get(name)
        return list(self.debian.candidates(name, here.modules if here else ()))

    def exactly(self, name: str, version: str) -> PublishedVersion | None:
        return self.index.find(name, f"=={version}", self.target)

    def requires(self, pick: Pick, needs: Needs, extra: str) -> list[Requirement]:
        """Return what a pick, or one of its extras, needs in turn."""
        here = self.host.packages.get(pick.name)
        as_on_host = here is not None and str(here.version) == pick.version
        if pick.source == "local":
            project, as_on_host = needs.local[pick.name], here is not None
            computed = here.requires if here and here.source == project.root else []
            found = project.requires or computed
        elif pick.debian_package:
            # Debian's package brings its own dependencies, but not those of its extras.
            held = self.debian.metadata(pick.debian_package, pick.name) if extra else None
            found = [r for r in requirements_of(held) if not self.target.applies(r)] if held else []
            as_on_host = here is not None
        elif here and (pick.link is None or (as_on_host and not here.origin)):
            found = here.requires
        else:
            found = self._published_requires(pick)
        found = [requirement for requirement in found if self.target.applies(requirement, extra)]
        if as_on_host and needs.installed and pick.name not in needs.chosen:
            return self.host.as_installed(found, extra)
        return found

    def explain(self, name: str, wanted: SpecifierSet, needs: Needs, effort: Effort) -> str:
        """Say what each source has to offer, when none of them will do."""
        here, facts = self.host.packages.get(name), []
        if here:
            kind = "is compiled" if here.compiled else f"is version {here.version}"
            if not here.compiled and not self.can_copy(here):
                kind = f"needs Python {here.requires_python}"
            facts.append(f"the host's copy {kind}")
        release, offer = self._preferred(name, wanted, needs), "no package"
        if build := next(iter(self.debian_builds(name)), None):
            offer = str(build.version)
            if wanted.contains(build.version, True):
                offer = f"{build.package}, which seems another project"
        facts.append(f"Debian {self.target.suite} has {offer}")
        origin = self.index.origins.get(name)
        if origin and not (origin.index or origin.one_of or release):
            where = f" ({without_password(origin.files[0])})" if origin.files else ""
            facts.append(f"it comes from a URL or a folder that endian cannot read{where}")
            return "; ".join(facts)
        place = "its own index" if self.index.origin_of(name) else "the index"
        facts.append(f"{place} has no {self.target.machine} wheel for Python {self.target.python}")
        facts.append(self._why_not_built(name, release, effort))
        return "; ".join([*filter(None, facts), *self.index.problems(name)])

    def _preferred(self, name: str, wanted: SpecifierSet, needs: Needs) -> PublishedVersion | None:
        """Return the release of the host's version, or else of a lock's, or else the newest."""
        here = self.host.packages.get(name)
        versions = (here.version.public if here else None, needs.locked.get(name))
        for version in wanted.filter(filter(None, versions), prereleases=True):
            if release := self.exactly(name, version):
                return release
        return self.index.find(name, str(wanted), self.target)

    def _published_requires(self, pick: Pick) -> list[Requirement]:
        assert pick.link is not None
        if pick.source == "source":
            project = read_project(self.store.source(pick.link))
            if project.requires:
                return project.requires
        found = self._published(pick.name, pick.link)
        return found.requires if found else []

    def _published(self, name: str, link: Link) -> Installed | None:
        if link.tags:
            return installed_in([self.store.wheel(link, self.target)]).get(name)
        root = self.store.source(link)
        return installed_in([root, root / "src"]).get(name)

    def _debian_picks(
        self, name: str, wanted: SpecifierSet, needs: Needs, release: PublishedVersion | None
    ) -> Iterator[Pick]:
        here = self.host.packages.get(name)
        for build in self.debian_builds(name):
            if not wanted.contains(build.version, prereleases=True):
                continue
            if not self.debian.holds(build, name, here.modules if here else ()):
                continue
            trusted = name in needs.overrides or not self.index.is_private(name, release)
            if trusted or self._is_same_project(build, name, release):
                yield Pick(name, str(build.version), "debian", debian_package=build.package)
                return

    def _is_same_project(
        self, build: DebianBuild, name: str, release: PublishedVersion | None
    ) -> bool:
        """Compare summaries, since a private index may only mirror or rebuild a public project."""
        ours = self.host.packages.get(name)
        if ours is None and release:
            link = release.wheel_for(self.host.target)
            if link:
                ours = installed_in([self.store.wheel(link, self.host.target)]).get(name)
            elif release.source:
                ours = self._published(name, release.source)
        theirs = self.debian.metadata(build.package, name)
        summary = ours.distribution.metadata.json.get("summary") if ours else None
        return bool(summary and theirs and summary == theirs.metadata.json.get("summary"))

    def _compiled_picks(self, name: str, release: PublishedVersion, needs: Needs) -> Iterator[Pick]:
        """Yield compiled builds to use in place of the release's pure wheel, if they are quick."""
        if any(build.compiled for build in self.debian_builds(name)):
            same = SpecifierSet(f"=={release.version}")
            yield from self._debian_picks(name, same, needs, release)
        # A build hook may bring mypyc, which is slow, without the project's declaring it.
        uses_mypyc = any("__mypyc" in module for module in self.host.packages[name].extensions)
        link = None if uses_mypyc or name in self.unbuildable else release.source
        if link and self.store.size(link) <= QUICK_BUILD_BYTES:
            project = read_project(self.store.source(link))
            quick = _SLOW_TOOLS.isdisjoint(each.name for each in project.build_requires)
            if quick and needs_building(project, walk(project.root), self.host):
                yield Pick(name, str(release.version), "source", link=link)

    def _why_not_built(self, name: str, release: PublishedVersion | None, effort: Effort) -> str:
        """Return the reason not to build the source release, or nothing if it may be built."""
        if not release or not release.source:
            return "there is no source release"
        if name in self.unbuildable:
            return self.unbuildable[name].problem
        spare = effort == Effort.NO_COMPILER and name not in self.host.packages
        if spare and not all(link.is_pure for link in release.wheels):
            return "the host does without it, so it is not compiled"
        if self._is_long(release.source) and effort < Effort.LONG_BUILD:
            return "building it would take many minutes"
        project = read_project(self.store.source(release.source))
        if spare and project.compiled:
            return "the host does without it, so it is not compiled"
        language = unsupported_language(project)
        return f"its source needs a {language} compiler, which endian lacks" if language else ""

    def _is_long(self, link: Link) -> bool:
        large = self.store.size(link) > LONG_BUILD_BYTES
        return large or is_slow_to_build(read_project(self.store.source(link)))
