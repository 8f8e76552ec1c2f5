"""Find or build the image for a list of packages, at the suite's present state.

For a cached image, this only reads a few files and lists the image's folders.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from endian import progress
from endian.core.errors import EndianError, HostError
from endian.qemu import cache
from endian.qemu.debian.state import suite_state
from endian.qemu.debian.suites import BASE_PACKAGES, EVERYDAY_PACKAGES, GUEST, HOSTS, suite_named
from endian.qemu.images.image import EMULATOR_PACKAGE, LAYOUT, Image, open_image
from endian.qemu.images.request import ImageRequest, request_for
from endian.settings import Settings

T = TypeVar("T")

_ATTEMPTS = 3


def ensure_image(
    settings: Settings,
    packages: Iterable[str] = (),
    host_packages: Iterable[str] = (),
    *,
    architecture: str = GUEST,
) -> Image:
    """Return an image with Python, a shell, the settings' packages and the given ones.

    With the host's `architecture`, return that image's twin.
    """
    request = request_for(settings, packages, host_packages)
    return find_or_build(settings, request if architecture == GUEST else request.twin())


def cached_image(
    settings: Settings,
    packages: Iterable[str],
    architecture: str,
    host_packages: Iterable[str] = (),
) -> Image | None:
    """Return what `ensure_image` would, or None if that would have to resolve or build."""
    request = request_for(settings, packages, host_packages)
    return _cached(settings, request if architecture == GUEST else request.twin())


def find_or_build(settings: Settings, request: ImageRequest) -> Image:
    return _cached(settings, request) or _build_or_reuse(settings, request)


def host_emulator(settings: Settings, image: Image) -> Path:
    """Return qemu for the host's own CPU, from the package that gave `image` its emulator."""
    from endian.qemu.debian.archive import package_downloader
    from endian.qemu.debian.index import Package
    from endian.qemu.images.packages import PackageStore

    package = Package(**json.loads((image.folder / EMULATOR_PACKAGE).read_bytes()))
    store = PackageStore(settings, package_downloader(settings))
    machine = HOSTS[image.host].machine
    member = suite_named(image.suite).emulator_path.replace(GUEST, machine)
    return store.emulator(package, member, lambda size: None, kind=f"emulator-{machine}")


def in_one_state(settings: Settings, work: Callable[[], T]) -> T:
    """Do `work`, and do it again if the suite's state changed meanwhile.

    The state changes when a file of the cached index has left the mirror, or when another process
    refreshes the index. The images and versions that `work` saw may then not belong together.
    """
    from endian.qemu.debian.archive import refresh_indexes

    if suite_state(settings) is None:
        refresh_indexes(settings)
    for _ in range(_ATTEMPTS):
        state = suite_state(settings)
        try:
            result = work()
        except EndianError:
            if suite_state(settings) == state:
                raise
        else:
            if suite_state(settings) == state:
                return result
    raise HostError(
        f"the index of Debian {settings.image} changed {_ATTEMPTS} times during this run; "
        "try again, or set ENDIAN_MIRROR to another mirror"
    )


def _cached(settings: Settings, request: ImageRequest) -> Image | None:
    image, built_at = _last_built(settings, request)
    return image if suite_state(settings) in (built_at, None) else None


def _build_or_reuse(settings: Settings, request: ImageRequest) -> Image:
    from endian.qemu.images.build import build
    from endian.qemu.images.recipe import python_version

    pointer = _pointer(settings, request)
    try:
        with cache.locked(pointer):
            if made_meanwhile := _cached(settings, request):
                return made_meanwhile
            state, image = in_one_state(
                settings, lambda: (suite_state(settings), build(settings, request))
            )
            cache.write_file(pointer, f"{image.id} {state}".encode())
            return _as_requested(image, request)
    except HostError as error:
        # When offline, use the previous image, unless the suite has moved to another Python.
        previous, _ = _last_built(settings, request)
        if not previous or previous.python_version != python_version(settings, request):
            raise
        progress.warn(f"using the image {previous.id}, since it cannot be renewed: {error}")
        return previous


def _last_built(settings: Settings, request: ImageRequest) -> tuple[Image | None, str]:
    """Return the image last built for `request`, if it is whole, and the suite's state then."""
    try:
        image_id, state = _pointer(settings, request).read_text().split()
    except (OSError, ValueError):
        return None, ""
    image = open_image(settings, image_id)
    if not image or not cache.intact(image.folder):
        return None, ""
    return _as_requested(image, request), state


def _as_requested(image: Image, request: ImageRequest) -> Image:
    """Label the image with this request, since its manifest has only the one that built it."""
    return replace(image, requested=request.packages, requested_host=request.host_packages)


def _pointer(settings: Settings, request: ImageRequest) -> Path:
    """Return the file that names the image last built for `request`."""
    source = suite_state(settings) if settings.lock else (settings.mirror, settings.keyring)
    name = cache.digest(vars(request), source, BASE_PACKAGES, EVERYDAY_PACKAGES, LAYOUT)
    return cache.store(settings) / "requests" / f"{settings.image}-{name}"
