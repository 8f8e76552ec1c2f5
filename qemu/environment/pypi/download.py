"""Downloading a source release with the network settings that uv was given."""

import os
from contextlib import suppress
from netrc import NetrcParseError
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx2

from endian.qemu.environment.pypi.command import Uv
from endian.qemu.fetch import Fetcher
from endian.qemu.urls import without_password


def download(url: str, sha256: str | None, path: Path, uv: Uv) -> None:
    parts, options = urlsplit(url), uv.settings.options
    auth: httpx2.Auth | None = None
    if parts.username is not None:
        auth = httpx2.BasicAuth(unquote(parts.username), unquote(parts.password or ""))
    else:
        # Python refuses a .netrc that others may read unless it is named, as pip names it.
        netrc = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")  # noqa: PTH111
        with suppress(OSError, NetrcParseError):
            auth = httpx2.NetRCAuth(netrc)
    fetcher = Fetcher(
        auth=auth,
        trusted_hosts=uv.settings.trusted_hosts,
        ca_bundle=uv.ca_bundle,
        client_cert=options.get("client-cert"),
        proxy=options.get("proxy"),
        timeout=uv.timeout,
    )
    with path.open("wb") as file:
        fetcher.save(without_password(url), file, sha256)
