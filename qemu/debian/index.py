"""The packages of one suite and architecture, by name. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from endian.core.errors import HostError, MalformedError
from endian.qemu.debian.control import parse_stanza


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    architecture: str
    filename: str
    sha256: str
    size: int
    depends: str = ""  # With Pre-Depends.
    provides: str = ""

    @property
    def upstream_version(self) -> str:
        """The version without Debian's epoch, revision and repacking suffix."""
        version = re.sub(r"^\d+:|-[^-]*$", "", self.version)
        version = version.rpartition("really")[2].lstrip(".-")
        return re.sub(r"[+~.-](dfsg|ds|repack).*", "", version)

    @property
    def provided(self) -> dict[str, str | None]:
        """The virtual packages that this one stands for, and their versions."""
        found = re.findall(r"([^\s,(]+)\s*(?:\(\s*=\s*([^\s)]+)\s*\))?", self.provides)
        return {name: version or None for name, version in found}


class DebianIndex:
    """A `Packages` file, which `origin` names in messages.

    An image needs about 100 of its 70,000 stanzas, so each is parsed only when it is asked for.
    """

    def __init__(self, origin: str, architecture: str, content: bytes) -> None:
        self.origin, self.architecture = origin, architecture
        self._content = b"\n" + content
        self._starts: dict[str, list[int]] = {}
        for match in re.finditer(rb"\nPackage: (\S+)", self._content):
            self._starts.setdefault(match[1].decode(errors="replace"), []).append(match.start())

    def versions(self, name: str) -> list[Package]:
        """List the packages of that name, newest first. Usually there is one."""
        return _newest_first([self._stanza(start) for start in self._starts.get(name, ())])

    def get(self, name: str) -> Package | None:
        return next(iter(self.versions(name)), None)

    def __contains__(self, name: str) -> bool:
        return name in self._starts

    def providers(self, name: str) -> list[Package]:
        starts = (
            self._content.rfind(b"\nPackage: ", 0, position)
            for position, line in self._provides_lines
            if name in line and name in re.split(r"[\s,(]+", line)
        )
        return [self._stanza(start) for start in starts if start >= 0]

    def names(self) -> list[str]:
        return list(self._starts)

    def remedy(self, name: str) -> str:
        """Return advice for someone who asks for a package that this index lacks."""
        if f"python3-{name}" in self:
            return f"did you mean python3-{name}?"
        alike = [other for other in self._starts if abs(len(other) - len(name)) < 3]
        close = get_close_matches(name, alike, n=1, cutoff=0.8)
        return f"did you mean {close[0]}?" if close else "check the name, or try another image"

    @cached_property
    def _provides_lines(self) -> list[tuple[int, str]]:
        found = re.finditer(rb"\nProvides: (.*)", self._content)
        return [(match.start(), match[1].decode(errors="replace")) for match in found]

    def _stanza(self, start: int) -> Package:
        end = self._content.find(b"\n\n", start)
        text = self._content[start : end if end > 0 else None].decode(errors="replace")
        fields = parse_stanza(text)
        try:
            return Package(
                name=fields["package"],
                version=fields["version"],
                architecture=fields["architecture"],
                filename=fields["filename"],
                sha256=f"{int(fields['sha256'], 16):064x}",
                size=int(fields["size"]),
                depends=", ".join(fields[k] for k in ("pre-depends", "depends") if fields.get(k)),
                provides=fields.get("provides", ""),
            )
        except (KeyError, ValueError) as error:
            raise HostError(
                f"{self.origin}: the entry of {fields['package']} has a bad or missing {error}"
            ) from None


class LockedIndex(DebianIndex):
    """The packages that a lock names."""

    def __init__(self, origin: str, architecture: str, packages: Iterable[Package]) -> None:
        stanzas = (
            "".join(f"{key.title()}: {value}\n" for key, value in vars(package).items())
            for package in packages
        )
        content = "\n".join(stanza.replace("Name:", "Package:", 1) for stanza in stanzas)
        super().__init__(origin, architecture, content.encode())

    def remedy(self, name: str) -> str:
        return f"run `endian image lock`, with {name} in debian-packages if need be"


def _newest_first(packages: list[Package]) -> list[Package]:
    if len(packages) < 2:
        return packages
    from debian.debian_support import Version

    try:
        return sorted(packages, key=lambda package: Version(package.version), reverse=True)
    except ValueError as error:
        raise MalformedError(f"{packages[0].name}: {error}") from None
