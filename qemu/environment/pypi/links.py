"""The files that an index offers."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from endian.qemu.environment.discovery.target import Target
from endian.qemu.urls import path_of


@dataclass(frozen=True)
class Link:
    """A wheel or source release. `url` holds no password, so it can be stored and shown."""

    url: str
    sha256: str | None = None
    size: int | None = None

    @property
    def filename(self) -> str:
        return path_of(self.url).name

    @property
    def is_pure(self) -> bool:
        return self.filename.endswith("-any.whl")

    @property
    def tags(self) -> frozenset[Tag]:
        """The wheel's tags. A source release has none."""
        is_wheel = self.filename.endswith(".whl")
        return parse_wheel_filename(self.filename)[3] if is_wheel else frozenset()


@dataclass(frozen=True)
class PublishedVersion:
    """One version of a package, with its files for every platform."""

    version: Version
    wheels: list[Link]
    source: Link | None

    @classmethod
    def of(cls, version: Version, links: Iterable[Link]) -> "PublishedVersion":
        files = list(links)
        source = next((link for link in files if not link.tags), None)
        return cls(version, [link for link in files if link.tags], source)

    def wheel_for(self, target: Target) -> Link | None:
        """Return the wheel that suits `target` best."""
        by_tag = {tag: link for link in reversed(self.wheels) for tag in link.tags}
        return next((by_tag[tag] for tag in target.tags if tag in by_tag), None)
