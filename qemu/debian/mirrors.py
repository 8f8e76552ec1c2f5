"""Which mirror to use: the setting, then the host's own Debian source, then a public one."""

import re
from collections.abc import Iterator
from pathlib import Path

from endian.core.errors import MalformedError
from endian.qemu.debian.control import parse_stanza
from endian.qemu.settings import Settings
from endian.qemu.text import read_text

# Debian's primary mirrors, ftp.<country>.debian.org, carry every architecture.
PUBLIC_MIRROR = "http://ftp.us.debian.org/debian"

_SUITES = re.compile(r"bullseye|bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable")


def choose_mirror(settings: Settings, apt: Path = Path("/etc/apt")) -> str:
    return settings.mirror or next(_debian_sources(apt), PUBLIC_MIRROR)


def _debian_sources(apt: Path) -> Iterator[str]:
    for uri, suites, components, signer in _sources(apt):
        # Vendors reuse Debian's suite names, but sign with keys of their own.
        ours = "debian-archive" in signer if signer else "debian" in uri.rstrip("/").split("/")[-1]
        if ours and "main" in components and any(map(_SUITES.fullmatch, suites)):
            yield from _locations(uri)


def _locations(uri: str) -> Iterator[str]:
    if uri.startswith("mirror+file:"):  # Debian's cloud images keep the address in a list.
        lines = _lines(Path(uri.removeprefix("mirror+file:")))
        uri = next((line.split()[0] for line in lines if line.strip()), "")
    if uri.startswith(("http://", "https://")):
        yield uri.rstrip("/")


def _sources(apt: Path) -> Iterator[tuple[str, list[str], list[str], str]]:
    """Each binary source's address, suites, components and keyring, as sources.list(5) has it."""
    for path in (apt / "sources.list", *sorted((apt / "sources.list.d").glob("*"))):
        text = "\n".join(_lines(path))
        if path.suffix == ".list":
            for options, uri, suite, rest in re.findall(
                r"^\s*deb[ \t]+(?:\[(.*?)\][ \t]*)?(\S+)[ \t]+(\S+)(.*)", text, re.MULTILINE
            ):
                yield uri, [suite], rest.split(), options.partition("signed-by=")[2]
        elif path.suffix == ".sources":
            for stanza in re.split(r"\n\s*\n", text):
                field = {name: value.split() for name, value in parse_stanza(stanza).items()}
                if "deb" in field.get("types", ()) and field.get("enabled") != ["no"]:
                    signer = " ".join(field.get("signed-by", ()))
                    for uri in field.get("uris", ()):
                        yield uri, field.get("suites", []), field.get("components", []), signer


def _lines(path: Path) -> list[str]:
    try:
        lines = read_text(path).splitlines()
    except MalformedError:
        return []
    return [line for line in lines if not line.lstrip().startswith("#")]
