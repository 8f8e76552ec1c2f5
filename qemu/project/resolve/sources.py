"""The ways to get a package, quickest first."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from endian.qemu.project.build.toolchain import unsupported_language
from endian.qemu.project.pypi.indexes import ReleaseFile
from endian.qemu.project.pypi.pages import Link
from endian.qemu.project.resolve.debian import Debian, DebianBuild
from endian.qemu.project.resolve.plan import Pick
from endian.qemu.project.survey.host_packages import HostPackages
from endian.qemu.project.survey.installed import installed_in
from endian.qemu.project.survey.metadata import read_project
from endian.qemu.project.survey.needs import Needs
from endian.qemu.project.survey.target import Target
from endian.qemu.project.userbase.store import Store

# A source release above this size, such as NumPy's or gRPC's, takes many minutes to compile.
LONG_BUILD_BYTES = 8_000_000
# Each older version costs a download, to learn its requirements.
_WHEELS_TRIED = 20
_SOURCES_TRIED = 5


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
        self._requires: dict[Pick, list[Requirement]] = {}

    def picks(
        self, name: str, wanted: SpecifierSet, *, debian_first: bool, use_index: bool
    ) -> Iterator[Pick]:
        """Each way to meet `wanted`. The index is asked only when the earlier ways are refused."""
        here = self.host.packages.get(name)
        fits = here is not None and wanted.contains(here.version, prereleases=True)
        if here and fits and not here.compiled and self.target.runs(here.requires_python):
            yield Pick(name, str(here.version), "host")

        debian = []
        if (build := self.debian_build(name)) and wanted.contains(build.version, prereleases=True):
            debian = [Pick(name, str(build.version), "debian", debian_package=build.package)]
        if debian_first:
            yield from debian
            debian = []

        releases = self._releases(name, wanted) if use_index else []
        usual = here.version if here and fits else releases[0].version if releases else None
        releases.sort(key=lambda release: release.version != usual)
        wheels = self._wheels(releases)
        if usual in wheels:
            yield Pick(name, str(usual), "wheel", link=wheels.pop(usual))
        yield from debian
        for version, link in islice(wheels.items(), _WHEELS_TRIED):
            yield Pick(name, str(version), "wheel", link=link)
        for release in islice((r for r in releases if not r.tags), _SOURCES_TRIED):
            if name not in self.unbuildable:
                long = self.store.size(release.link) > LONG_BUILD_BYTES
                if long or self._can_build(name, release.link):
                    yield Pick(name, str(release.version), "source", None, release.link, long)

    def debian_build(self, name: str) -> DebianBuild | None:
        here = self.host.packages.get(name)
        return self.debian.find(name, here.modules if here else ())

    def wheel(self, name: str, version: str) -> Link | None:
        """The best wheel of one version."""
        releases = self._releases(name, SpecifierSet(f"=={version}"))
        return self._wheels(releases).get(Version(version))

    def source(self, name: str, version: str) -> Link | None:
        releases = self._releases(name, SpecifierSet(f"=={version}"))
        return next((release.link for release in releases if not release.tags), None)

    def requires(self, pick: Pick, needs: Needs) -> list[Requirement]:
        """What a pick needs in turn. Debian's packages bring their own dependencies."""
        here = self.host.packages.get(pick.name)
        if pick.source == "local":
            project = needs.local[pick.name]
            computed = here.requires if here and here.source == project.root else []
            return project.requires or computed
        if pick.source == "debian":
            return []
        if here and str(here.version) == pick.version:
            return here.requires
        if pick.link and pick not in self._requires:
            self._requires[pick] = self._read_requires(pick, pick.link)
        return self._requires[pick]

    def _read_requires(self, pick: Pick, link: Link) -> list[Requirement]:
        folders: list[Path]
        if pick.source == "wheel":
            folders = [self.store.wheel(link)]
        else:
            root = self.store.source(link)
            if declared := read_project(root).requires:
                return declared
            folders = [root, root / "src"]
        found = installed_in(folders).get(pick.name)
        return found.requires if found else []

    def _can_build(self, name: str, link: Link) -> bool:
        if language := unsupported_language(read_project(self.store.source(link))):
            self.unbuildable[name] = f"its source needs a {language} compiler, which endian lacks"
        return not language

    def _releases(self, name: str, wanted: SpecifierSet) -> list[ReleaseFile]:
        here = self.host.packages.get(name)
        pinned = any(part.operator in ("==", "===") for part in wanted)
        releases = [
            release
            for release in self.index.releases(name)
            if pinned or not release.link.yanked or (here and here.version == release.version)
        ]
        versions = set(wanted.filter({release.version for release in releases}))
        if here and wanted.contains(here.version, prereleases=True):
            versions.add(here.version)
        pythons = {r.link.requires_python for r in releases}
        usable = set(filter(self.target.runs, pythons))
        return [r for r in releases if r.version in versions and r.link.requires_python in usable]

    def _wheels(self, releases: list[ReleaseFile]) -> dict[Version, Link]:
        """The best wheel of each version, in the order of `releases`."""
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

    def explain(self, name: str, wanted: SpecifierSet, *, use_index: bool) -> str:
        """What each source has to offer, when none of them will do."""
        here, build = self.host.packages.get(name), self.debian_build(name)
        machine, facts = self.target.machine, []
        if here:
            kind = "is compiled" if here.compiled else f"is version {here.version}"
            if not here.compiled and not self.target.runs(here.requires_python):
                kind = f"needs Python {here.requires_python}"
            facts.append(f"the host's copy {kind}")
        facts.append(f"Debian {self.target.suite} has {build.version if build else 'no package'}")
        if not use_index:
            return f"{'; '.join(facts)}; it comes from a URL, which endian does not fetch"
        releases = self._releases(name, wanted)
        if not self._wheels(releases):
            facts.append(f"the index has no {machine} wheel for Python {self.target.python}")
        if name in self.unbuildable:
            facts.append(self.unbuildable[name])
        elif all(release.tags for release in releases):
            facts.append("there is no source release")
        elif self.store.size(next(r.link for r in releases if not r.tags)) > LONG_BUILD_BYTES:
            facts.append("building it would take many minutes")
        facts += [f"{url} could not be read ({why})" for url, why in self.index.failures.items()]
        return "; ".join(facts)
