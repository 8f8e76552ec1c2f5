"""From a list of packages to an image. When it is cached, this reads two small files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from endian.qemu import cache
from endian.qemu.debian.suites import BASE_PACKAGES, CROSS_SUFFIX, GUEST, host_architecture
from endian.qemu.images.image import LAYOUT, Image, open_image
from endian.qemu.settings import Settings


@dataclass(frozen=True)
class Request:
    architecture: str
    host: str  # Empty on a system that can export an image but not run it.
    packages: tuple[str, ...]
    host_packages: tuple[str, ...] = ()

    def twin(self) -> "Request":
        """The same packages for the host's CPU, where cross tools become the native ones."""
        names = {*self.packages, *(n.removesuffix(CROSS_SUFFIX) for n in self.host_packages)}
        return Request(self.host, self.host, tuple(sorted(names)))


def request_for(
    settings: Settings,
    packages: Iterable[str] = (),
    host_packages: Iterable[str] = (),
    *,
    host: str | None = None,
) -> Request:
    wanted = tuple(sorted({*packages, *settings.debian_packages}))
    return Request(GUEST, host or host_architecture(), wanted, tuple(sorted(set(host_packages))))


def ensure_image(
    settings: Settings,
    packages: Iterable[str] = (),
    host_packages: Iterable[str] = (),
    *,
    architecture: str = GUEST,
) -> Image:
    """An image with Python, a shell, the settings' packages and these.

    `architecture` is s390x or the host's.
    """
    request = request_for(settings, packages, host_packages)
    return ensure(settings, request if architecture == GUEST else request.twin())


def ensure_twin(settings: Settings, image: Image) -> Image:
    """An image of `image`'s packages for the host's CPU."""
    request = Request(image.architecture, image.host, image.requested, image.requested_host)
    return ensure(settings, request.twin())


def ensure(settings: Settings, request: Request) -> Image:
    pointer = _pointer(settings, request)
    if (image := _follow(settings, pointer)) is None:
        from endian.qemu.images.build import build

        with cache.locked(pointer):
            if (image := _follow(settings, pointer)) is None:
                image = build(settings, request)
                cache.write_file(pointer, image.id.encode())
    # Two requests can come to the same packages, and so share an image.
    return replace(image, requested=request.packages, requested_host=request.host_packages)


def forget_requests(settings: Settings) -> None:
    """Have each request for the suite resolved again. Images stay, and are reused if they fit."""
    with cache.writing(cache.store(settings)):
        for pointer in (cache.store(settings) / "requests").glob(f"{settings.image}-*"):
            pointer.unlink(missing_ok=True)


def _pointer(settings: Settings, request: Request) -> Path:
    """The file that names the image last built for `request`."""
    source: object = (settings.mirror, settings.keyring)
    if settings.lock:
        from endian.qemu.debian.lock import read_lock

        source = read_lock(settings).decode("latin-1")
    name = f"{settings.image}-{cache.digest(vars(request), source, BASE_PACKAGES, LAYOUT)}"
    return cache.store(settings) / "requests" / name


def _follow(settings: Settings, pointer: Path) -> Image | None:
    try:
        return open_image(settings, pointer.read_text(errors="replace"))
    except OSError:
        return None
