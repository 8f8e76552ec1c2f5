"""What an image is asked to hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from endian.qemu.debian.suites import ALIASES, CROSS_SUFFIX, GUEST, host_architecture
from endian.settings import Settings


@dataclass(frozen=True)
class ImageRequest:
    architecture: str
    host: str  # Empty on a system that can export an image but not run it.
    packages: tuple[str, ...]
    host_packages: tuple[str, ...] = ()
    python: str | None = None  # In place of the suite's default one.

    def twin(self) -> "ImageRequest":
        """Ask for the same packages for the host's CPU, with native tools for the cross ones."""
        names = {*self.packages, *(n.removesuffix(CROSS_SUFFIX) for n in self.host_packages)}
        return ImageRequest(self.host, self.host, tuple(sorted(names)), python=self.python)


def request_for(
    settings: Settings,
    packages: Iterable[str] = (),
    host_packages: Iterable[str] = (),
    *,
    host: str | None = None,
) -> ImageRequest:
    wanted = tuple(sorted({*packages, *settings.debian_packages}))
    for_host = tuple(sorted(set(host_packages)))
    return ImageRequest(GUEST, host or host_architecture(), wanted, for_host, settings.python)


def suite_name(settings: Settings) -> str:
    """Return the suite's codename. Only an alias such as `stable` needs the index for that."""
    if settings.image not in ALIASES:
        return settings.image
    from endian.qemu.debian.archive import codename

    return codename(settings)
