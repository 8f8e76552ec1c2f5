"""A client of Python package indexes (PEP 503 and 691) and of pip's `--find-links`."""

import base64
import gzip
import hashlib
import http.client
import json
import netrc
import os
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from endian.core.errors import HostError
from endian.qemu.project.index_settings import IndexSettings

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_PAUSES = (0.3, 1.0)


@dataclass(frozen=True)
class Link:
    """A wheel or source release. `url` holds no password, so it can be stored and shown."""

    url: str
    sha256: str | None = None
    requires_python: str | None = None
    size: int | None = None
    yanked: bool = False

    @property
    def filename(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]


@dataclass(frozen=True)
class Release:
    """A link, with what its name says. A source release has no tags."""

    link: Link
    version: Version
    tags: frozenset[Tag]


class Index:
    """All of the user's indexes as one. Nothing is asked until a package is."""

    def __init__(self, settings: Callable[[], IndexSettings]) -> None:
        self._read_settings = settings
        self._pool = ThreadPoolExecutor(8)
        self._client: Future[_Client] | None = None
        self._releases: dict[str, Future[list[Release]]] = {}
        self.failures: dict[str, str] = {}
        """Why an index could not be read, by its address."""

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def prefetch(self, names: Iterable[str]) -> None:
        """Start looking `names` up in the background."""
        for name in names:
            if name not in self._releases:
                self._releases[name] = self._pool.submit(self._find, self._connect(), name)

    def releases(self, name: str) -> list[Release]:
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

    def _connect(self) -> "Future[_Client]":
        if self._client is None:
            self._client = self._pool.submit(lambda: _Client(self._read_settings()))
        return self._client

    def _find(self, connecting: "Future[_Client]", name: str) -> list[Release]:
        client = connecting.result()
        pages = [(url, f"{url.rstrip('/')}/{name}/") for url in client.indexes]
        found: list[Release] = []
        for source, page in [*pages, *((url, url) for url in client.find_links)]:
            if source in self.failures:
                continue
            try:
                links = list(client.links(page))
            except (OSError, ValueError, KeyError) as error:
                if not isinstance(error, FileNotFoundError) and getattr(error, "code", 0) != 404:
                    self.failures[source] = str(getattr(error, "reason", error))
                continue
            found += filter(None, (_release(link, name) for link in links))
        return sorted(found, key=lambda release: release.version, reverse=True)


def _release(link: Link, name: str) -> Release | None:
    filename, tags = link.filename, frozenset[Tag]()
    try:
        if filename.endswith(".whl"):
            found, version, _, tags = parse_wheel_filename(filename)
        else:
            found, version = parse_sdist_filename(filename)
    except ValueError:
        return None
    return Release(link, version, tags) if found == name else None


class _Client:
    """HTTP as pip's settings describe it."""

    def __init__(self, settings: IndexSettings) -> None:
        self.settings = settings
        self._logins: dict[str, str] = {}
        self.indexes = [self._address(url) for url in dict.fromkeys(settings.indexes)]
        self.find_links = [self._address(url) for url in dict.fromkeys(settings.find_links)]
        self._openers: dict[bool, urllib.request.OpenerDirector] = {}

    def _address(self, text: str) -> str:
        """A URL with its login set aside."""
        if "://" not in text:
            return Path(text.removeprefix("file:")).expanduser().absolute().as_uri()
        parts = urlsplit(text)
        login, _, host = parts.netloc.rpartition("@")
        if login:
            self._logins[host] = unquote(login if ":" in login else f"{login}:")
        return parts._replace(netloc=host).geturl()

    def _login(self, host: str) -> str | None:
        if host not in self._logins:
            with suppress(OSError, netrc.NetrcParseError):
                entry = netrc.netrc(os.environ.get("NETRC")).authenticators(host.split(":")[0])
                return entry and f"{entry[0]}:{entry[2]}"
        return self._logins.get(host)

    def _opener(self, host: str) -> urllib.request.OpenerDirector:
        settings = self.settings
        trusted = not {host, host.split(":")[0]}.isdisjoint(settings.trusted_hosts)
        if trusted not in self._openers:
            context = ssl.create_default_context()
            if bundle := settings.cert or os.environ.get("REQUESTS_CA_BUNDLE"):
                context.load_verify_locations(
                    *([None, bundle] if Path(bundle).is_dir() else [bundle])
                )
            if settings.client_cert:
                context.load_cert_chain(settings.client_cert)
            if trusted:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            proxies = dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else None
            self._openers[trusted] = urllib.request.build_opener(
                urllib.request.HTTPSHandler(context=context), urllib.request.ProxyHandler(proxies)
            )
        return self._openers[trusted]

    def get(self, url: str, accept: str | None = None) -> tuple[bytes, str]:
        """The body, and the address after redirects. Passing faults are tried again."""
        parts = urlsplit(url)
        if parts.scheme == "file":
            return Path(unquote(parts.path)).read_bytes(), url
        headers = {"Accept": accept, "Accept-Encoding": "gzip"} if accept else {}
        request = urllib.request.Request(url, headers=headers)
        if login := self._login(parts.netloc):
            token = base64.b64encode(login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        pauses = iter(_PAUSES)
        while True:
            try:
                opener = self._opener(parts.netloc)
                with opener.open(request, timeout=self.settings.timeout) as response:
                    body = response.read()
                    zipped = accept and response.headers["Content-Encoding"] == "gzip"
                    return gzip.decompress(body) if zipped else body, response.url
            except (OSError, http.client.HTTPException) as error:
                final = isinstance(error, urllib.error.HTTPError) and error.code < 500
                if final or not (pause := next(pauses, 0)):
                    raise error if isinstance(error, OSError) else OSError(repr(error)) from None
                time.sleep(pause)

    def links(self, url: str) -> Iterator[Link]:
        """The files on a page, or in a folder."""
        parts = urlsplit(url)
        if parts.scheme == "file" and (folder := Path(unquote(parts.path))).is_dir():
            if not (folder / "index.html").is_file():
                yield from (
                    Link(p.as_uri(), size=p.stat().st_size)
                    for p in folder.glob("*.*")
                    if p.is_file()
                )
                return
            url = (folder / "index.html").as_uri()
        body, url = self.get(url, _ACCEPT)
        page = _Anchors()
        if body.lstrip().startswith(b"{"):
            page.files = json.loads(body)["files"]
        else:
            page.feed(body.decode(errors="replace"))
        for file in page.files:
            address = file["url"] if "://" in file["url"] else urljoin(url, file["url"])
            yield Link(
                urldefrag(address).url,
                file["hashes"].get("sha256"),
                file.get("requires-python"),
                file.get("size"),
                bool(file.get("yanked")),
            )


class _Anchors(HTMLParser):
    """An HTML page's links, in the shape of the JSON API."""

    def __init__(self) -> None:
        super().__init__()
        self.files: list[dict[str, Any]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = dict(attrs)
        if tag == "a" and (url := found.get("href")):
            algorithm, _, value = urldefrag(url).fragment.partition("=")
            self.files.append(
                {
                    "url": url,
                    "hashes": {algorithm: value},
                    "requires-python": found.get("data-requires-python"),
                    "yanked": "data-yanked" in found,
                }
            )
