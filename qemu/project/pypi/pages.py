"""A package index's page of files, in HTML (PEP 503) or JSON (PEP 691). No I/O."""

import json
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from endian.core.errors import MalformedError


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


def parse_page(body: bytes, url: str) -> list[Link]:
    """`url` is the page's own address, which its links are relative to."""
    try:
        if body.lstrip().startswith(b"{"):
            return [_link(file, url) for file in json.loads(body)["files"]]
        page = _Anchors()
        page.feed(body.decode(errors="replace"))
        return [_link(file, url) for file in page.files]
    # html.parser reports some markup by an AssertionError.
    except (AssertionError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise MalformedError("its answer is not a list of files") from None


def _link(file: dict[str, Any], page: str) -> Link:
    address = file["url"] if "://" in file["url"] else urljoin(page, file["url"])
    sha256, python = file["hashes"].get("sha256"), file.get("requires-python")
    size = file.get("size")
    if not (
        isinstance(sha256, str | None)
        and isinstance(python, str | None)
        and isinstance(size, int | None)
    ):
        raise TypeError
    return Link(urldefrag(address).url, sha256, python, size, bool(file.get("yanked")))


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
