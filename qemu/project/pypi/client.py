"""A client of Python package indexes and of pip's `--find-links`."""

import gzip
import http.client
import netrc
import os
import ssl
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from endian.qemu.project.pypi.pages import Link, parse_page
from endian.qemu.project.pypi.settings import IndexSettings
from endian.qemu.urls import add_login, path_of

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_PAUSES = (0.3, 1.0)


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
            return path_of(url).read_bytes(), url
        headers = {"Accept": accept, "Accept-Encoding": "gzip"} if accept else {}
        request = urllib.request.Request(url, headers=headers)
        if login := self._login(parts.netloc):
            add_login(request, login)
        pauses = iter(_PAUSES)
        while True:
            try:
                opener = self._opener(parts.netloc)
                with opener.open(request, timeout=self.settings.timeout) as response:
                    body = response.read()
                    zipped = accept and response.headers["Content-Encoding"] == "gzip"
                    return gzip.decompress(body) if zipped else body, response.url
            except (EOFError, zlib.error) as error:
                raise OSError(f"its answer is not valid gzip: {error}") from None
            except (OSError, http.client.HTTPException) as error:
                final = isinstance(error, urllib.error.HTTPError) and error.code < 500
                if final or not (pause := next(pauses, 0)):
                    raise error if isinstance(error, OSError) else OSError(repr(error)) from None
                time.sleep(pause)

    def links(self, url: str) -> Iterator[Link]:
        """The files on a page, or in a folder."""
        if urlsplit(url).scheme == "file" and (folder := path_of(url)).is_dir():
            if not (folder / "index.html").is_file():
                yield from (
                    Link(p.as_uri(), size=p.stat().st_size)
                    for p in folder.glob("*.*")
                    if p.is_file()
                )
                return
            url = (folder / "index.html").as_uri()
        body, url = self.get(url, _ACCEPT)
        yield from parse_page(body, url)
