"""A host, a Debian suite and Python indexes, all empty at first and all on this machine."""

import os

from endian.qemu.debian.index import LockedIndex, Package
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.metadata import read_project
from endian.qemu.environment.discovery.needs import Choices, Needs, find_needs
from endian.qemu.environment.discovery.requirements import parse
from endian.qemu.environment.discovery.tree import walk
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.resolve.debian import Debian
from endian.qemu.environment.resolve.resolver import resolve
from endian.qemu.environment.resolve.sources import Sources
from endian.qemu.environment.userbase.store import Store
from tests.qemu.environment.packages import TARGET, install, write


class World:
    def __init__(self, folder):
        self.folder = folder
        self.site, self.links, self.cache = folder / "site", folder / "links", folder / "cache"
        self.links.mkdir()
        self.suite = [Package("libc6", "2.41", "s390x", "a.deb", "00", 0)]
        self.python = None

    def debian(self, name, version, depends="libc6", *, holds=None, requires=(), **options):
        """A package that holds the distribution `holds`; by default, the one of its name."""
        package = Package(f"python3-{name}", f"{version}-1", "s390x", "a.deb", "00", 0, depends)
        self.suite.append(package)
        site = self.folder / package.name / "usr/lib/python3/dist-packages"
        install(site, holds or name, version, requires, **options)

    def resolve(self, *required, optional=(), inferred=(), spare=(), **more):
        """Plan for these needs, with `links` as the only index."""
        lists = [list(map(parse, texts)) for texts in (required, optional, inferred, spare)]
        options = [("no-index", "true"), ("find-links", str(self.links))]
        return self._plan(Needs(*lists, index_options=options, **more), self.folder)

    def project(self, files, inside="", **choices):
        """Plan for a project, with the indexes that it and the environment name."""
        root = write(self.folder / "mon projet", files) / inside
        install(self.site, "pytest", "9.0")
        host = HostPackages([self.site])
        needs = find_needs(read_project(root), walk(root), host, TARGET, Choices(**choices))
        picks = self._plan(needs, root)
        del picks["pytest"]
        return picks

    def text_of(self, name):
        """Return the `__init__.py` of the wheel that was picked for a package."""
        folder = self.store.wheel(self.plan.picks[name].link, TARGET)
        return (folder / name / "__init__.py").read_text()

    def _files(self, package):
        root = self.folder / package.name
        return {os.path.relpath(path, root): path for path in root.rglob("*") if path.is_file()}

    def _plan(self, needs, root):
        debian = Debian(LockedIndex("the suite", "s390x", self.suite), self._files, self.python)
        host = HostPackages([self.site])
        index = PythonIndexes(root, host, str(self.folder), needs.origins, needs.index_options)
        self.store = Store(self.cache, index)
        self.sources = Sources(TARGET, host, debian, self.store)
        self.plan = resolve(needs, self.sources)
        return {name: f"{pick.version} {pick.source}" for name, pick in self.plan.picks.items()}
