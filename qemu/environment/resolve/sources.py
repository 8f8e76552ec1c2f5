"""The ways to get a package, quickest first."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from endian.progress import Subject
from endian.qemu.environment.pypi.links import Link, ReleaseFile
from endian.qemu.environment.resolve.debian import Debian, DebianBuild
from endian.qemu.environment.resolve.plan import Pick
from endian.qemu.environment.survey.compiled import needs_building
from endian.qemu.environment.survey.host_packages import HostPackages
from endian.qemu.environment.survey.installed import Installed, installed_in, requirements_of
from endian.qemu.environment.survey.languages import is_slow_to_build, unsupported_language
from endian.qemu.environment.survey.metadata import read_project
from endian.qemu.environment.survey.needs import Needs
from endian.qemu.environment.survey.target import Target
from endian.qemu.environment.survey.tree import walk
from endian.qemu.environment.userbase.store import Store
from endian.qemu.urls import without_password

# A source release above this size, such as NumPy's or gRPC's, takes many minutes to compile.
LONG_BUILD_BYTES = 8_000_000
QUICK_BUILD_BYTES = 2_000_000
_SLOW_TOOLS = frozenset({"maturin", "mypy", "setuptools-rust"})
# Each older version costs a download, to learn its requirements.
_WHEELS_TRIED = 20
_SOURCES_TRIED = 5
# Of a package that the host does without.
_SPARES_TRIED = 1


class Sources:
    """The host, Debian and the user's indexes, as they look to one target."""

    def __init__(self, target: Target, host: HostPackages, debian: Debian, store: Store) -> None:
        self.target = target
        self.host = host
        self.debian = debian
        self.index = store.index
        self.store = store
        self.unbuildable: dict[str, str] = {}
        """Why a package's source releases are no use."""
        self.subject = Subject()
        # Every solve asks again, and a listing may hold thousands of files.
        self._releases = cache(self._find_releases)
        self._wheels = cache(self._find_wheels)

    def picks(
        self, name: str, wanted: SpecifierSet, needs: Needs, *, debian_first: bool, compile: bool
    ) -> Iterator[Pick]:
        """Each way to meet `wanted`. The index is asked only when the earlier ways are refused."""
        self.subject.name = name
        here = self.host.packages.get(name)
        fits = here is not None and wanted.contains(here.version, prereleases=True)
        if here and fits and not here.compiled and self.target.runs(here.requires_python):
            yield Pick(name, str(here.version), "host")

        debian = self._debian_picks(name, wanted, needs)
        if debian_first:
            yield from debian

        preferred = str(here.version) if here and fits else needs.locked.get(name)
        releases = self._releases(name, wanted, preferred)
        wheels = dict(self._wheels(name, wanted, preferred))
        if releases and (usual := releases[0].version) in wheels:
            if here and wheels[usual].filename.endswith("-any.whl") and here.extensions:
                yield from self._compiled_picks(name, releases, needs)
            yield Pick(name, str(usual), "wheel", link=wheels.pop(usual))
        yield from debian
        for version, link in islice(wheels.items(), _WHEELS_TRIED if compile else _SPARES_TRIED):
            yield Pick(name, str(version), "wheel", link=link)
        sources = (release for release in releases if not release.tags)
        for release in islice(sources, _SOURCES_TRIED if compile else _SPARES_TRIED):
            if name not in self.unbuildable and (compile or self._is_pure(release, releases)):
                long = self._is_long(release.link)
                if long or self._can_build(name, release.link):
                    yield Pick(name, str(release.version), "source", None, release.link, long)

    def debian_builds(self, name: str) -> list[DebianBuild]:
        here = self.host.packages.get(name)
        return list(self.debian.candidates(name, here.modules if here else ()))

    def wheel(self, name: str, version: str) -> Link | None:
        """The best wheel of one version."""
        return self._wheels(name, SpecifierSet(f"=={version}")).get(Version(version))

    def source(self, name: str, version: str) -> Link | None:
        releases = self._releases(name, SpecifierSet(f"=={version}"))
        return next((release.link for release in releases if not release.tags), None)

    def requires(self, pick: Pick, needs: Needs, extra: str) -> list[Requirement]:
        """What a pick, or one of its extras, needs in turn."""
        self.subject.name = f"{pick.name} {pick.version}"
        here = self.host.packages.get(pick.name)
        if pick.source == "local":
            project = needs.local[pick.name]
            computed = here.requires if here and here.source == project.root else []
            found = project.requires or computed
        elif pick.debian_package:
            # It brings its own dependencies, but not those of its extras.
            held = self.debian.metadata(pick.debian_package, pick.name) if extra else None
            found = [r for r in requirements_of(held) if not self.target.applies(r)] if held else []
        elif here and str(here.version) == pick.version and not here.origin:
            found = here.requires
        else:
            found = self._published_requires(pick) if pick.link else here.requires if here else []
        return [requirement for requirement in found if self.target.applies(requirement, extra)]

    def _published_requires(self, pick: Pick) -> list[Requirement]:
        assert pick.link is not None
        source = pick.source == "source" and read_project(self.store.source(pick.link))
        if source and source.requires:
            return source.requires
        found = self._published(pick.name, pick.link)
        return found.requires if found else []

    def _published(self, name: str, link: Link) -> Installed | None:
        if link.filename.endswith(".whl"):
            return installed_in([self.store.wheel(link)]).get(name)
        root = self.store.source(link)
        return installed_in([root, root / "src"]).get(name)

    def _debian_picks(self, name: str, wanted: SpecifierSet, needs: Needs) -> Iterator[Pick]:
        for build in self.debian_builds(name):
            if wanted.contains(build.version, prereleases=True) and self._is_it(build, name, needs):
                yield Pick(name, str(build.version), "debian", debian_package=build.package)
                return

    def _compiled_picks(
        self, name: str, releases: list[ReleaseFile], needs: Needs
    ) -> Iterator[Pick]:
        """In place of a pure wheel of the first release, where that is quick."""
        version = releases[0].version
        if any(build.compiled for build in self.debian_builds(name)):
            yield from self._debian_picks(name, SpecifierSet(f"=={version}"), needs)
        for link in [r.link for r in releases if r.version == version and not r.tags][:1]:
            if name not in self.unbuildable and self.store.size(link) <= QUICK_BUILD_BYTES:
                project = read_project(self.store.source(link))
                tools = {requirement.name for requirement in project.build_requires}
                if tools.isdisjoint(_SLOW_TOOLS) and needs_building(
                    project, walk(project.root), self.host
                ):
                    yield Pick(name, str(version), "source", link=link)

    def _is_it(self, build: DebianBuild, name: str, needs: Needs) -> bool:
        here = self.host.packages.get(name)
        if not self.debian.holds(build, name, here.modules if here else ()):
            return False
        listing = self.index.listing(name)
        if not listing.private or name in needs.overrides:
            return True
        # Its own index may be a mere proxy, or hold other builds of a public project.
        theirs = self.debian.metadata(build.package, name)
        if here is None and listing.releases:
            here = self._published(name, listing.releases[0].link)
        if here is None or theirs is None:
            return False
        summary = here.distribution.metadata.json.get("summary")
        return bool(summary) and summary == theirs.metadata.json.get("summary")

    def _is_pure(self, source: ReleaseFile, releases: list[ReleaseFile]) -> bool:
        if any(tag.platform != "any" for release in releases for tag in release.tags):
            return False
        small = self.store.size(source.link) <= LONG_BUILD_BYTES
        return small and not read_project(self.store.source(source.link)).compiled

    def _is_long(self, link: Link) -> bool:
        large = self.store.size(link) > LONG_BUILD_BYTES
        return large or is_slow_to_build(read_project(self.store.source(link)))

    def _can_build(self, name: str, link: Link) -> bool:
        if language := unsupported_language(read_project(self.store.source(link))):
            self.unbuildable[name] = f"its source needs a {language} compiler, which endian lacks"
        return not language

    def _find_releases(
        self, name: str, wanted: SpecifierSet, preferred: str | None = None
    ) -> list[ReleaseFile]:
        """The newest first, but for a preferred version, which may even be yanked."""
        first = Version(preferred) if preferred and wanted.contains(preferred, True) else None
        pinned = any(part.operator in ("==", "===") for part in wanted)
        releases = [
            release
            for release in self.index.listing(name).releases
            if pinned or not release.link.yanked or release.version == first
        ]
        versions = {first, *wanted.filter({release.version for release in releases})}
        pythons = set(filter(self.target.runs, {r.link.requires_python for r in releases}))
        usable = (
            r for r in releases if r.version in versions and r.link.requires_python in pythons
        )
        return sorted(usable, key=lambda release: release.version != first)

    def _find_wheels(
        self, name: str, wanted: SpecifierSet, preferred: str | None = None
    ) -> dict[Version, Link]:
        """The best wheel of each version, in the order of the releases."""
        releases = self._releases(name, wanted, preferred)
        best: dict[Version, tuple[int, Link]] = {}
        # Where the first version has only compiled wheels, a pure one is an antique or a stand-in.
        first = {t.platform for r in releases if r.version == releases[0].version for t in r.tags}
        antiques = "any" if first and "any" not in first else None
        for release in releases:
            tags = (tag for tag in release.tags if tag.platform != antiques)
            ranks = [self.target.tags[tag] for tag in tags if tag in self.target.tags]
            if ranks and (release.version not in best or min(ranks) < best[release.version][0]):
                best[release.version] = min(ranks), release.link
        return {version: link for version, (_, link) in best.items()}

    def explain(self, name: str, wanted: SpecifierSet, needs: Needs, *, compile: bool) -> str:
        """What each source has to offer, when none of them will do."""
        here, facts = self.host.packages.get(name), []
        if here:
            kind = "is compiled" if here.compiled else f"is version {here.version}"
            if not here.compiled and not self.target.runs(here.requires_python):
                kind = f"needs Python {here.requires_python}"
            facts.append(f"the host's copy {kind}")
        offer = "no package"
        for build in self.debian_builds(name)[:1]:
            other = wanted.contains(build.version, True) and not self._is_it(build, name, needs)
            offer = f"{build.package}, which seems another project" if other else str(build.version)
        facts.append(f"Debian {self.target.suite} has {offer}")
        listing, origin = self.index.listing(name), self.index.origins.get(name)
        place = "its own index" if listing.private else "the index"
        if origin and listing.private and not origin.index:
            if not listing.releases:
                where = "".join(f" ({without_password(url)})" for url in origin.files[:1])
                facts.append(f"it comes from a URL or a folder that endian cannot read{where}")
                return "; ".join(facts)
            place = "its URL"
        releases = self._releases(name, wanted)
        if not self._wheels(name, wanted):
            facts.append(
                f"{place} has no {self.target.machine} wheel for Python {self.target.python}"
            )
        if name in self.unbuildable:
            facts.append(self.unbuildable[name])
        elif all(release.tags for release in releases):
            facts.append("there is no source release")
        elif not compile:
            facts.append("the host does without it, so it is not compiled")
        elif self._is_long(next(r.link for r in releases if not r.tags)):
            facts.append("building it would take many minutes")
        return "; ".join(facts + listing.failures)
