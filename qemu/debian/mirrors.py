"""Which mirror to use: the setting, then the host's own Debian source, then a public one."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from endian.qemu.debian.control import parse_stanza
from endian.settings import Settings

# Debian's primary mirrors, ftp.<country>.debian.org, carry every architecture.
PUBLIC_MIRROR = "http://ftp.us.debian.org/debian"
APT_FOLDER = Path("/etc/apt")

_SUITES = re.compile(r"bullseye|bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable")
_FALSE = ("no", "false", "without", "off", "disable", "0")


class _Source(NamedTuple):
    uri: str
    suites: list[str]
    components: list[str]
    signer: str


def mirror_candidates(settings: Settings) -> list[str]:
    """Best first. Where there are several, only a signature can tell which is Debian's.

    Vendors reuse Debian's names for suites and folders, but sign with keys of their own.
    """
    if settings.mirror:
        return [settings.mirror]
    possible = []
    for source in _sources():
        address = _address(source.uri)
        if address and "main" in source.components and any(map(_SUITES.fullmatch, source.suites)):
            debians_keys = re.search(r"(^|[/, ])debian-archive-", source.signer)
            if debians_keys or re.match(r"\w+://[^/]*\.debian\.org[:/]", address):
                return [address]
            if not source.signer and "debian" in address.rpartition("/")[2]:
                possible.append(address)
    return list(dict.fromkeys([*possible, PUBLIC_MIRROR]))


def apt_text(path: Path) -> str:
    """apt takes its files as bytes, and passes over those that it may not read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def apt_parts(folder: Path, *suffixes: str) -> list[Path]:
    """The files that apt reads in one of its `.d` folders, in its order."""
    named = (path for path in folder.glob("*") if re.fullmatch(r"[\w:-][\w.:-]*", path.name, re.A))
    return sorted(path for path in named if path.suffix in suffixes)


def _address(uri: str) -> str | None:
    if uri.startswith("mirror+file:"):  # Debian's cloud images keep the address in a list.
        listed = re.search(r"(?m)^\s*(http\S+)", apt_text(Path(uri.removeprefix("mirror+file:"))))
        uri = listed[1] if listed else ""
    return uri.rstrip("/") if uri.startswith(("http://", "https://")) else None


def _sources() -> Iterator[_Source]:
    """The binary sources, as sources.list(5) has them."""
    parts = apt_parts(APT_FOLDER / "sources.list.d", ".list", ".sources")
    for path in (APT_FOLDER / "sources.list", *parts):
        if path.suffix == ".list":
            for options, uri, suite, rest in re.findall(
                r"(?m)^\s*deb[ \t]+(?:\[(.*?)\][ \t]*)?(\S+)[ \t]+(\S+)([^#\n]*)", apt_text(path)
            ):
                yield _Source(uri, [suite], rest.split(), options.partition("signed-by=")[2])
            continue
        for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", apt_text(path))):
            fields = parse_stanza(stanza)
            types, uris, suites, components = (
                fields.get(name, "").split() for name in ("types", "uris", "suites", "components")
            )
            if "deb" in types and fields.get("enabled", "").lower() not in _FALSE:
                for uri in uris:
                    yield _Source(uri, suites, components, fields.get("signed-by", ""))
