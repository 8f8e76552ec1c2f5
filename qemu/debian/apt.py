"""The proxies and logins that the host's apt would use for a mirror."""

import os
import re
import subprocess
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx2

from endian.qemu.debian.mirrors import apt_parts
from endian.qemu.machine import text_if_readable
from endian.qemu.routes import usual_proxy


class AptConfig(httpx2.Auth):
    """Supplies apt's logins and proxies to httpx2. The keys of `options` are in lower case."""

    def __init__(self, options: dict[str, str]) -> None:
        self._options = options
        self._detected: dict[tuple[str, str], str] = {}

    @classmethod
    def of_this_host(cls) -> "AptConfig":
        """Ask apt for its options, since its files have scopes, includes and comments."""
        found = re.findall(r'^(\S+) "(.*)";$', _output("apt-config", "dump"), re.MULTILINE)
        return cls({name.lower(): value for name, value in found})

    def proxy(self, url: httpx2.URL) -> str | None:
        """Choose the proxy as apt-transport-http(1) does. Options for https default to http's."""

        def option(*names: str) -> str:
            keys = (
                f"acquire::{scheme}::{name}" for scheme in (url.scheme, "http") for name in names
            )
            return next(filter(None, map(self._options.get, keys)), "")

        chosen = option(f"proxy::{url.host}")
        if not chosen and (program := option("proxy-auto-detect", "proxyautodetect")):
            if (key := (url.scheme, url.host)) not in self._detected:
                address = str(url.copy_with(userinfo=b""))
                self._detected[key] = _output(program, address).partition("\n")[0].strip()
            chosen = self._detected[key]
        chosen = chosen or option("proxy")
        return None if chosen in ("DIRECT", "false") else usual_proxy(url, chosen)

    def auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        url = request.url
        listed = (found for machine, found in self._logins if _covers(machine, url))
        login = (url.username, url.password) if url.userinfo else next(listed, None)
        yield from (httpx2.BasicAuth(*login) if login else httpx2.Auth()).auth_flow(request)

    @cached_property
    def _logins(self) -> list[tuple[str, tuple[str, str]]]:
        option = self._options.get
        etc = Path(option("dir", "/"), option("dir::etc", "etc/apt"))
        parts = apt_parts(etc / option("dir::etc::netrcparts", "auth.conf.d"), ".conf")
        files = [etc / option("dir::etc::netrc", "auth.conf"), *parts]
        return [entry for path in files for entry in _entries(text_if_readable(path))]


def _entries(text: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Parse apt_auth.conf(5), which is like netrc but has no quoting and ignores unknown words."""
    entries: list[dict[str, str]] = []
    words = iter(text.split())
    for word in words:
        if word == "machine":
            entries.append({})
        if entries and word in ("machine", "login", "password"):
            entries[-1][word] = next(words, "")
    return ((e["machine"], (e.get("login", ""), e.get("password", ""))) for e in entries)


def _covers(machine: str, url: httpx2.URL) -> bool:
    """Say whether a login's `machine` covers `url`. One with no scheme is only for https."""
    with suppress(httpx2.InvalidURL):
        entry = httpx2.URL(machine if "://" in machine else f"https://{machine}")
        same_host = (entry.scheme, entry.host) == (url.scheme, url.host)
        return same_host and entry.port in (None, url.port) and url.path.startswith(entry.path)
    return False


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
