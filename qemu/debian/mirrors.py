"""Which mirror to use: the setting, or else the host's own Debian source and then Debian's."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from endian.qemu.debian.control import parse_stanza
from endian.qemu.machine import text_if_readable
from endian.settings import Settings

# Debian's primary mirrors, ftp.<country>.debian.org, carry every architecture.
PUBLIC_MIRROR = "http://ftp.us.debian.org/debian"
# A suite moves here at the end of its life, and s390x does so when long-term support begins.
ARCHIVE_MIRROR = "http://archive.debian.org/debian"
SNAPSHOT_MIRROR = "https://snapshot.debian.org/archive/debian/{date}"
APT_FOLDER = Path("/etc/apt")

_SUITES = re.compile(r"bullseye|bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable")
_FALSE = ("no", "false", "without", "off", "disable", "0")


class _Source(NamedTuple):
    uri: str
    suites: list[str]
    components: list[str]
    signer: str


def mirror_candidates(settings: Settings) -> list[str]:
    """Return the mirrors to try, best first. A mirror that the user named is the only one."""
    if settings.mirror:
        return [settings.mirror]
    certain, uncertain = _apt_mirrors()
    return list(dict.fromkeys([*certain, *uncertain, PUBLIC_MIRROR, ARCHIVE_MIRROR]))


def uncertain_mirrors(settings: Settings) -> list[str]:
    """Return the candidates that may be vendors' archives, as their signatures will show.

    Vendors reuse Debian's names for suites and folders, but sign with keys of their own.
    """
    return [] if settings.mirror else _apt_mirrors()[1]


def _apt_mirrors() -> tuple[list[str], list[str]]:
    """Return the host's source that is certainly Debian's, or else those that may be."""
    possible = []
    for source in _sources():
        address = _address(source.uri)
        if address and "main" in source.components and any(map(_SUITES.fullmatch, source.suites)):
            debians_keys = re.search(r"(^|[/, ])debian-archive-", source.signer)
            if debians_keys or re.match(r"\w+://[^/]*\.debian\.org[:/]", address):
                return [address], []
            if not source.signer and "debian" in address.rpartition("/")[2]:
                possible.append(address)
    return [], possible


def apt_parts(folder: Path, *suffixes: str) -> list[Path]:
    """List the files that apt reads in one of its `.d` folders, in its order."""
    named = (path for path in folder.glob("*") if re.fullmatch(r"[\w:-][\w.:-]*", path.name, re.A))
    return sorted(path for path in named if path.suffix in suffixes)


def _address(uri: str) -> str | None:
    if uri.startswith("mirror+file:"):  # Debian's cloud images keep the address in a list.
        text = text_if_readable(Path(uri.removeprefix("mirror+file:")))
        listed = re.search(r"(?m)^\s*(http\S+)", text)
        uri = listed[1] if listed else ""
    return uri.rstrip("/") if uri.startswith(("http://", "https://")) else None


def _sources() -> Iterator[_Source]:
    """Yield the host's sources of binary packages. See sources.list(5)."""
    parts = apt_parts(APT_FOLDER / "sources.list.d", ".list", ".sources")
    for path in (APT_FOLDER / "sources.list", *parts):
        text = text_if_readable(path)
        if path.suffix == ".list":
            for options, uri, suite, rest in re.findall(
                r"(?m)^\s*deb[ \t]+(?:\[(.*?)\][ \t]*)?(\S+)[ \t]+(\S+)([^#\n]*)", text
            ):
                yield _Source(uri, [suite], rest.split(), options.partition("signed-by=")[2])
            continue
        for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", text)):
            fields = parse_stanza(stanza)
            types, uris, suites, components = (
                fields.get(name, "").split() for name in ("types", "uris", "suites", "components")
            )
            if "deb" in types and fields.get("enabled", "").lower() not in _FALSE:
                for uri in uris:
                    yield _Source(uri, suites, components, fields.get("signed-by", ""))
