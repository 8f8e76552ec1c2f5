"""The files that an index offers."""

from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from endian.qemu.urls import path_of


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
        return path_of(self.url).name


@dataclass(frozen=True)
class ReleaseFile:
    """A link, with what its name says. A source release has no tags."""

    link: Link
    version: Version
    tags: frozenset[Tag]

    @classmethod
    def of(cls, link: Link, name: str) -> "ReleaseFile | None":
        """None unless `link` is a file of the package `name`."""
        filename, tags = link.filename, frozenset[Tag]()
        try:
            if filename.endswith(".whl"):
                found, version, _, tags = parse_wheel_filename(filename)
            else:
                found, version = parse_sdist_filename(filename)
        except ValueError:
            return None
        return cls(link, version, tags) if found == name else None
