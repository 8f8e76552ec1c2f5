"""The releases of each package, from the only places that may supply it."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from endian.progress import if_slow
from endian.qemu.cache import digest
from endian.qemu.environment.pypi.links import Link, ReleaseFile
from endian.qemu.environment.pypi.locations import index_files, index_variables
from endian.qemu.environment.pypi.settings import (
    IndexSettings,
    project_files,
    project_indexes,
    read_index_settings,
    with_login,
)
from endian.qemu.environment.survey.changes import state
from endian.qemu.environment.survey.needs import Needs
from endian.qemu.environment.survey.origins import IndexAddress, Origin
from endian.qemu.urls import path_of, without_password

if TYPE_CHECKING:
    from endian.qemu.environment.pypi.client import IndexClient

T = TypeVar("T")


@dataclass
class PackageListing:
    """What the indexes say of one package."""

    releases: list[ReleaseFile] = field(default_factory=list)
    """The newest first."""
    private: bool = False
    """It does not come from the usual index, so a package of its name elsewhere may be another."""
    failures: list[str] = field(default_factory=list)


class PythonIndexes:
    """All of the user's indexes as one. Nothing is asked, or even imported, until a package is."""

    def __init__(
        self,
        settings: Callable[[], IndexSettings],
        origins: Mapping[str, Origin] = {},
        fingerprint: str = "",
    ) -> None:
        self.fingerprint = fingerprint
        """Changes with where packages are looked for, so that no plan outlives its settings."""
        self.origins = origins
        self._read_settings = settings
        self._connections = threading.Semaphore(8)
        self._starting = threading.Lock()
        self._listings: dict[str, Future[PackageListing]] = {}
        self._unreachable: dict[str, str] = {}
        self.failed = False
        """Some answer was missing, and may come another time."""

    @classmethod
    def for_project(cls, root: Path, needs: Needs, prefix: str) -> "PythonIndexes":
        """`prefix` is that of the host's environment, which may have a pip.conf."""
        options, origins = needs.index_options, needs.origins
        urls = [*options, *(url for origin in origins.values() for url in origin.files)]
        local = [path_of(url) for url in urls if url.startswith(("/", "file:"))]
        needs.files += [*local, *index_files(prefix), *project_files(root)]
        contents = [_content(path) for path in [*local, *index_files(prefix)]]
        seen = digest(options, origins, index_variables(), contents, project_indexes(root))
        return cls(lambda: read_index_settings(root, options, prefix), origins, seen)

    def prefetch(self, names: Iterable[str]) -> None:
        """Start looking `names` up in the background."""
        for name in names:
            if name not in self._listings:
                self._listings[name] = _in_background(partial(self._find, name))

    def listing(self, name: str) -> PackageListing:
        self.prefetch([name])
        if not self._listings[name].done():
            with if_slow(f"asking the index for {name}"):
                wait([self._listings[name]])
        return self._listings[name].result()

    def download(self, link: Link, path: Path) -> None:
        """Save a file, after checking its hash."""
        self._connect()[1].save(link, path)

    def size(self, link: Link) -> int | None:
        return link.size or self._connect()[1].size(link.url)

    def _connect(self) -> tuple[IndexSettings, "IndexClient"]:
        with self._starting:
            return self._connection

    @cached_property
    def _connection(self) -> tuple[IndexSettings, "IndexClient"]:
        reading = _in_background(self._read_settings)  # pip starts while unearth loads.
        from endian.qemu.environment.pypi.client import IndexClient

        settings = reading.result()
        indexes = [index for tier in settings.tiers for index in tier]
        indexes += [origin.index for origin in self.origins.values() if origin.index]
        addresses = [with_login(index).url for index in indexes] + settings.find_links
        addresses += [url for origin in self.origins.values() for url in origin.files]
        return settings, IndexClient(settings, dict.fromkeys(addresses))

    def _find(self, name: str) -> PackageListing:
        settings, _ = self._connect()
        from endian.qemu.environment.pypi.client import link_to

        origin, listing, tiers = self.origins.get(name), PackageListing(), settings.tiers
        links = [link_to(url) for url in (origin.files if origin else ()) if not _is_gone(url)]
        pages = settings.find_links
        if origin and not _is_public(origin, settings):
            pinned = [origin.index] if origin.index and origin.index.url else []
            tiers = [pinned or list(settings.usual)] if origin.index else []
            usual = {_plain(index.url) for index in settings.usual}
            listing.private = not origin.index or any(_plain(i.url) not in usual for i in pinned)
            # A folder of wheels is the user's own, and the way to supply one for s390x.
            pages = [url for url in pages if url.startswith("file:")]
        for tier in [] if settings.no_index else tiers:
            found = [file for index in tier for file in self._files(index, name, listing)]
            listing.releases += found
            # A tier that did not answer may have the package, so the next is not asked.
            if found or listing.failures:
                listing.private |= tiers is settings.tiers and tier != settings.usual
                break
        for url in pages:
            listing.releases += self._files(IndexAddress(url, flat=True), name, listing)
        listing.releases[:0] = filter(None, (ReleaseFile.of(link, name) for link in links))
        listing.releases.sort(key=lambda release: release.version, reverse=True)
        self.failed |= bool(listing.failures)
        return listing

    def _files(self, index: IndexAddress, name: str, listing: PackageListing) -> list[ReleaseFile]:
        from endian.qemu.fetch import FetchError

        settings, client = self._connect()
        url = _plain(index.url)
        if index in settings.from_pip and not client.is_secure(url):
            self._unreachable[url] = "pip uses plain HTTP only with a --trusted-host"
        try:
            with self._connections:
                if url in self._unreachable:
                    raise FetchError(self._unreachable[url])
                links = client.links(index.url if index.flat else f"{url}/{name}/")
        except FetchError as error:
            if error.status is None:  # Not an answer about this name: asking again is futile.
                self._unreachable[url] = error.reason
            if error.status not in index.lacks_on:
                listing.failures.append(f"{url} could not be read ({error.reason})")
            return []
        return list(filter(None, (ReleaseFile.of(link, name) for link in links)))


def _is_public(origin: Origin, settings: IndexSettings) -> bool:
    urls = [origin.index.url] if origin.index else origin.files
    return bool(urls) and all(urlsplit(url).hostname in settings.public for url in urls)


def _is_gone(url: str) -> bool:
    """People delete an archive once they have installed it."""
    return url.startswith("file:") and not os.path.isfile(path_of(url))  # noqa: PTH113


def _content(path: Path) -> object:
    """Of a file of settings, which a fresh clone dates anew; else of a wheel or a folder."""
    if path.suffix in (".conf", ".toml") and os.access(path, os.R_OK):
        return path.read_bytes()
    return state(path)


def _plain(url: str) -> str:
    return without_password(url).rstrip("/")


def _in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, these do not hold up an exit while an index stalls."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
