"""The user's package indexes, as one list of releases for each name."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from endian.core.errors import HostError
from endian.qemu.project.pypi.client import Client
from endian.qemu.project.pypi.pages import Link
from endian.qemu.project.pypi.settings import IndexSettings

T = TypeVar("T")


@dataclass(frozen=True)
class ReleaseFile:
    """A link, with what its name says. A source release has no tags."""

    link: Link
    version: Version
    tags: frozenset[Tag]


class PythonIndexes:
    """All of the user's indexes as one. Nothing is asked until a package is."""

    def __init__(self, settings: Callable[[], IndexSettings]) -> None:
        self._read_settings = settings
        self._connections = threading.Semaphore(8)
        self._client: Future[Client] | None = None
        self._releases: dict[str, Future[list[ReleaseFile]]] = {}
        self.failures: dict[str, str] = {}
        """Why an index could not be read, by its address."""

    def prefetch(self, names: Iterable[str]) -> None:
        """Start looking `names` up in the background."""
        for name in names:
            if name not in self._releases:
                self._releases[name] = _in_background(partial(self._find, self._connect(), name))

    def releases(self, name: str) -> list[ReleaseFile]:
        """A package's files, newest first."""
        self.prefetch([name])
        return self._releases[name].result()

    def download(self, link: Link, path: Path) -> None:
        """Save a file, after checking its hash."""
        try:
            data = self._connect().result().get(link.url)[0]
        except OSError as error:
            raise HostError(f"{link.url} could not be downloaded: {error}") from error
        if link.sha256 and (found := hashlib.sha256(data).hexdigest()) != link.sha256:
            raise HostError(f"{link.url} has SHA-256 {found}, but its index says {link.sha256}")
        path.write_bytes(data)

    def _connect(self) -> Future[Client]:
        if self._client is None:
            self._client = _in_background(lambda: Client(self._read_settings()))
        return self._client

    def _find(self, connecting: Future[Client], name: str) -> list[ReleaseFile]:
        client = connecting.result()
        pages = [(url, f"{url.rstrip('/')}/{name}/") for url in client.indexes]
        found: list[ReleaseFile] = []
        for source, page in [*pages, *((url, url) for url in client.find_links)]:
            if source in self.failures:
                continue
            try:
                with self._connections:
                    links = list(client.links(page))
            except (OSError, ValueError) as error:
                if not isinstance(error, FileNotFoundError) and getattr(error, "code", 0) != 404:
                    self.failures[source] = str(getattr(error, "reason", error))
                continue
            found += filter(None, (_release(link, name) for link in links))
        return sorted(found, key=lambda release: release.version, reverse=True)


def _release(link: Link, name: str) -> ReleaseFile | None:
    filename, tags = link.filename, frozenset[Tag]()
    try:
        if filename.endswith(".whl"):
            found, version, _, tags = parse_wheel_filename(filename)
        else:
            found, version = parse_sdist_filename(filename)
    except ValueError:
        return None
    return ReleaseFile(link, version, tags) if found == name else None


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
