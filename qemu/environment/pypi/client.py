"""Reading indexes through unearth, with the user's logins and network settings."""

import logging
import os
import re
from collections.abc import Generator, Iterable
from contextlib import suppress
from netrc import NetrcParseError
from pathlib import Path
from urllib.parse import urldefrag

import httpx2
import unearth
from unearth import collector
from unearth.auth import MultiDomainBasicAuth

from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.pypi.settings import IndexSettings
from endian.qemu.fetch import Fetcher, FetchError
from endian.qemu.urls import path_of, without_password

# Its warnings advise on its own options. Each of their causes is reported here.
logging.getLogger("unearth").addHandler(logging.NullHandler())


class _Logins(MultiDomainBasicAuth):
    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response]:
        # Named, as pip names it: Python refuses an unnamed one that others may read.
        netrc = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")  # noqa: PTH111
        with suppress(OSError, NetrcParseError):
            request = next(httpx2.NetRCAuth(netrc).auth_flow(request))
        yield from super().auth_flow(request)


class IndexClient:
    """`addresses` are all those whose logins later requests may need."""

    def __init__(self, settings: IndexSettings, addresses: Iterable[str]) -> None:
        self.fetcher = Fetcher(
            auth=_Logins(prompting=False, index_urls=[url for url in addresses if "@" in url]),
            trusted_hosts=settings.trusted_hosts,
            ca_bundle=settings.cert or os.environ.get("REQUESTS_CA_BUNDLE"),
            client_cert=settings.client_cert,
            proxy=settings.proxy or None,
            timeout=settings.timeout,
        )

    def is_secure(self, url: str) -> bool:
        """pip's rule: plain HTTP only to this machine or to a trusted host."""
        return collector.is_secure_origin(self.fetcher, unearth.Link(url))  # type: ignore[arg-type]

    def links(self, url: str) -> list[Link]:
        """The files on a page, or in a folder. A `FetchError` says why there are none."""
        location = unearth.Link(without_password(url))
        try:
            if location.is_file and not (path_of(url) / "index.html").is_file():
                found = collector.collect_links_from_location(self.fetcher, location, expand=True)  # type: ignore[arg-type]
            else:
                found = self._page(location)
            return [link_to(link.url, link) for link in found]
        except collector.LinkCollectError as error:
            status = re.match(r"\w+ Error\((\d+)\): (.*)", str(error))
            reason = f"HTTP {status[1]} {status[2]}" if status else str(error)
            raise FetchError(reason, int(status[1]) if status else 200) from None
        except OSError as error:
            raise FetchError(str(error.strerror), 403) from None
        # html.parser reports some markup by an AssertionError.
        except (AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise FetchError("its answer is not a list of files", 200) from None

    def size(self, url: str) -> int | None:
        if url.startswith("file:"):
            return path_of(url).stat().st_size
        with suppress(FetchError, KeyError, ValueError):
            response = self.fetcher.head(url, headers={"Accept-Encoding": "identity"})
            return int(response.headers["Content-Length"]) if response.is_success else None
        return None

    def save(self, link: Link, path: Path) -> None:
        with path.open("wb") as file:
            self.fetcher.save(link.url, file, link.sha256)

    def _page(self, location: unearth.Link) -> Iterable[unearth.Link]:
        if location.is_file:
            location = unearth.Link.from_path(location.file_path / "index.html")
        page = collector.fetch_page(self.fetcher, location)  # type: ignore[arg-type]
        is_json = "json" in page.content_type.lower()
        return (collector.parse_json_response if is_json else collector.parse_html_page)(page)


def link_to(url: str, listed: unearth.Link | None = None) -> Link:
    listed = listed or unearth.Link(url)
    [sha256] = (listed.hash_option or {}).get("sha256", [None])
    python = listed.requires_python and listed.requires_python.strip()
    address = without_password(urldefrag(url).url)
    return Link(address, sha256 and sha256.lower(), python, yanked=listed.is_yanked)
