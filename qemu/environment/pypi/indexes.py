"""Looks packages up with uv, asking only the places that may supply each of them."""

import filecmp
import re
import tempfile
import threading
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urldefrag

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from endian.progress import if_slow
from endian.qemu.cache import digest
from endian.qemu.environment.discovery.changes import state
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.installed import Installed
from endian.qemu.environment.discovery.origins import IndexAddress, Origin, url_of
from endian.qemu.environment.discovery.requirements import version_in
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.pypi.links import Link, PublishedVersion
from endian.qemu.environment.pypi.locations import index_variables, pip_files, uv_files
from endian.qemu.environment.pypi.settings import (
    is_public,
    read_index_settings,
    uv_tables,
    with_login,
)
from endian.qemu.urls import path_of, without_password

if TYPE_CHECKING:
    from endian.qemu.environment.pypi.command import Uv

_REFUSAL = re.compile(r"An index URL \((\S+)\)[^;]*?\b(40[13] \w+)")
_LOCAL_FOLDERS = Origin()


class PythonIndexes:
    """All of the user's indexes as one. uv is started only when a package is looked up."""

    def __init__(
        self,
        root: Path,
        host: HostPackages,
        prefix: str,
        origins: Mapping[str, Origin] = {},
        options: Sequence[tuple[str, str]] = (),
    ) -> None:
        """`prefix` is the host environment's. `options` come from requirements files."""
        self.origins = origins
        self.failures: dict[str, str] = {}
        """For each name, why an index gave no answer. It may answer another time."""
        self._root, self._host = root, host
        self._settings = read_index_settings(root, options, prefix)
        self._starting = threading.Lock()
        self._unreachable: dict[Origin | None, str] = {}
        self._unserved: dict[str, str] = {}
        self.origin_of = cache(self._origin_of)
        self.find = cache(self._find)
        urls = [*self._settings.find_links, *(u for each in origins.values() for u in each.files)]
        local = [path_of(url) for url in urls if url.startswith("file:")]
        self.files = [*local, *pip_files(prefix), *uv_files(root)]
        """The files whose change may change an answer."""
        places = [self._settings.indexes, urls, origins, list(uv_tables(root))]
        seen = without_password(repr(places)), index_variables(), list(map(state, local))
        self.fingerprint = digest(*seen)
        """A digest of the index settings, so that a plan is made again when they change."""

    @property
    def uv(self) -> "Uv":
        with self._starting:
            return self._uv

    @cached_property
    def _uv(self) -> "Uv":
        from endian.qemu.environment.pypi.command import Uv

        return Uv(self._root, self._settings)

    def is_confined(self, name: str) -> bool:
        """Whether the package has one source, which uv's own settings would not enforce."""
        return self._declared(name) is not None or (
            self._settings.unordered and name in self._host.packages
        )

    def is_private(self, name: str, found: PublishedVersion | None) -> bool:
        """Whether a package of this name in another place may be another project."""
        if origin := self.origin_of(name):
            return not (origin.index and (not origin.index.url or is_public(origin.index.url)))
        links = [*found.wheels, found.source] if found else []
        return len(self.uv.indexes) > 1 and not any(is_public(x.url) for x in links if x)

    def problems(self, name: str) -> list[str]:
        """Return the reasons why `name` may exist although it was not found."""
        reasons = [self.uv.problem, *self._settings.refused]
        reasons.append(self.failures.get(name) or self._unserved.get(name, ""))
        return [reason for reason in reasons if reason]

    def install(self, name: str, link: Link, target: Target, prefix: Path) -> None:
        """Download a wheel, check its hash, and install it under `prefix`."""
        requirement = f"{name} @ {self._with_login(link.url)}"
        if link.sha256:
            requirement += f" --hash=sha256:{link.sha256}"
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self.uv.folder) as file:
            print(requirement, file=file, flush=True)
            # As an override too, or one in the project's settings could replace it.
            command = ["install", "-q", "-r", file.name, "--overrides", file.name, "--no-deps"]
            command += ["--prefix", str(prefix), "--link-mode=copy", "--no-compile-bytecode"]
            command += ["--no-require-hashes", *target.for_uv]
            local = _LOCAL_FOLDERS if link.url.startswith("file:") else None
            self.uv.pip(command, origin=local, find_links=())

    def download(self, link: Link, path: Path) -> None:
        """Save a source release, after checking its hash. uv has no command for this."""
        from endian.qemu.environment.pypi.download import download

        download(self._with_login(link.url), link.sha256, path, self.uv)

    def _with_login(self, url: str) -> str:
        """Return `url` with the login of an index or an origin on the same server."""
        indexes = (index for each in self.origins.values() for index in (each.index, *each.one_of))
        known = [with_login(index) for index in indexes if index]
        known += [file for origin in self.origins.values() for file in origin.files]
        known += [*self._settings.with_logins, *self.uv.indexes, *self._settings.find_links]
        # Two indexes of one server may have different logins, so the closest address is first.
        known.sort(key=lambda other: not url.startswith(without_password(other).rpartition("/")[0]))
        for other in known:
            server = re.match(r"https?://[^/]*@[^/]*", other)
            if server and url.startswith(plain := without_password(f"{server[0]}/")):
                return f"{server[0]}/{url.removeprefix(plain)}"
        return url

    def _declared(self, name: str) -> Origin | None:
        """Return the package's origin. A lock that names PyPI leaves it to the user's settings."""
        origin = self.origins.get(name)
        if origin is None:
            return None
        urls = [origin.index.url] if origin.index else origin.files
        usual = without_password(self._settings.usual).rstrip("/")
        if urls and all(is_public(url) or url.rstrip("/") == usual for url in urls):
            return None
        return origin

    def _origin_of(self, name: str) -> Origin | None:
        if not self.is_confined(name):
            return None
        origin = self._declared(name) or Origin(one_of=tuple(map(IndexAddress, self.uv.indexes)))
        if origin.one_of:
            return self._index_that_served(self._host.packages[name], origin)
        return origin

    def _index_that_served(self, package: Installed, choices: Origin) -> Origin:
        """Find the index that has the file which the host installed. No installer records it."""
        name, host = package.name, self._host.target
        wheels: dict[Origin, Link] = {}
        sources: dict[Origin, Link] = {}
        for origin in (Origin(index=index) for index in choices.one_of):
            found = self._ask(name, f"=={package.version}", host, origin, find_links=())
            if not found:
                if "403 Forbidden" in self.failures.get(name, ""):
                    del self.failures[name]  # Some indexes answer so for every name that they lack.
                if name in self.failures:
                    return _LOCAL_FOLDERS
                continue
            for link in found.wheels:
                if not package.tags.isdisjoint(map(str, link.tags)):
                    wheels[origin] = link
            if found.source:
                sources[origin] = found.source
        if len({link.sha256 for link in wheels.values()}) > 1:
            wheels = {at: link for at, link in wheels.items() if self._is_installed(link, package)}
        files = wheels or sources
        if len({link.sha256 for link in files.values()}) == 1:
            return next(iter(files))
        self._unserved[name] = "no index is known to serve the host's copy"
        return _LOCAL_FOLDERS

    def _is_installed(self, wheel: Link, package: Installed) -> bool:
        with tempfile.TemporaryDirectory(dir=self.uv.folder) as prefix:
            self.install(package.name, wheel, self._host.target, Path(prefix))
            site = next(Path(prefix).glob("lib*/*/site-packages"))
            names = [name for name in package.files if ".dist-info/" not in name]
            return filecmp.cmpfiles(site, package.site, names, shallow=False)[0] == names

    def _find(
        self, name: str, wanted: str, target: Target, *, needs_wheel: bool = False
    ) -> PublishedVersion | None:
        """Return the newest version within the specifier `wanted` that supports `target`'s Python.

        With `needs_wheel`, only versions that have a wheel for `target` count.
        """
        origin = self.origin_of(name)
        # People delete an archive once they have installed it.
        files = origin.files if origin else ()
        files = tuple(f for f in files if not f.startswith("file:") or path_of(f).is_file())
        version = next(filter(None, map(version_in, files)), None)
        found = self._ask(name, wanted, target, origin, needs_wheel=needs_wheel)
        if not found and origin != _LOCAL_FOLDERS and name in self.failures:
            found = self._ask(name, wanted, target, _LOCAL_FOLDERS, needs_wheel=needs_wheel)
        if version and SpecifierSet(wanted).contains(version, prereleases=True):
            given = PublishedVersion.of(version, map(_link_to, files))
            if given.wheel_for(target) or not (found and found.wheel_for(target)):
                return given
        return found

    def _ask(
        self,
        name: str,
        wanted: str,
        target: Target,
        origin: Origin | None,
        *,
        needs_wheel: bool = False,
        find_links: Sequence[str] | None = None,
    ) -> PublishedVersion | None:
        from endian.qemu.environment.pypi.command import UvError

        if origin in self._unreachable:
            self.failures[name] = self._unreachable[origin]
            return None
        command = ["compile", "-", "--no-deps", "--no-header", "--format=pylock.toml"]
        if needs_wheel:
            command += ["--only-binary=:all:", *target.for_uv]
        else:
            command += ["--universal", f"--python-version={target.python}"]
        text = f"{name}{wanted}; python_version == '{target.python_version}'"
        try:
            with if_slow(f"asking the index for {name}"):
                lock = self.uv.pip(command, text, origin=origin, find_links=find_links)
        except UvError as error:
            if refusal := _REFUSAL.search(str(error)):
                self.failures[name] = f"{refusal[1]} could not be read (HTTP {refusal[2]})"
            elif not error.unsatisfiable:
                self.failures[name] = f"an index could not be read ({error})"
                if "error sending request" in str(error):
                    self._unreachable[origin] = self.failures[name]
            return None
        for package in tomllib.loads(lock).get("packages", ()):
            # An override in uv's settings may have replaced the requirement.
            if SpecifierSet(wanted).contains(package.get("version", "0"), prereleases=True):
                files = filter(None, [*package.get("wheels", ()), package.get("sdist")])
                links = (
                    Link(
                        without_password(file.get("url") or url_of(file["path"], self._root)),
                        file.get("hashes", {}).get("sha256"),
                        file.get("size"),
                    )
                    for file in files
                )
                return PublishedVersion.of(Version(package.get("version", "0")), links)
        return None


def _link_to(url: str) -> Link:
    address, fragment = urldefrag(without_password(url))
    sha256 = re.search(r"sha256=(\w+)", fragment)
    return Link(address, sha256[1].lower() if sha256 else None)
