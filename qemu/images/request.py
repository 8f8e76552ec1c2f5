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
        """The same packages for the host's CPU, where cross tools become the native ones."""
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
    return ImageRequest(
        GUEST,
        host or host_architecture(),
        wanted,
        tuple(sorted(set(host_packages))),
        settings.python,
    )


def suite_name(settings: Settings) -> str:
    """The suite's codename. Only a name such as `stable` takes a look at its index."""
    if settings.image not in ALIASES:
        return settings.image
    from endian.qemu.debian.archive import codename

    return codename(settings)
