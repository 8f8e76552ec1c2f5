"""A client of Python package indexes (PEP 503 and 691) and of pip's `--find-links`."""

import base64
import gzip
import http.client
import json
import netrc
import os
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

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


class Client:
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
