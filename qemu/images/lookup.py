"""From a list of packages to an image that is whole, and of the suite's present state.

When it is cached, this reads a few files and lists the image's folders.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from endian import progress
from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.state import cached_release, in_own_state, state_of, using_state
from endian.qemu.debian.suites import BASE_PACKAGES, GUEST
from endian.qemu.images.image import LAYOUT, Image, open_image
from endian.qemu.images.request import ImageRequest, request_for
from endian.settings import Settings

# An image, and its state. That is unknown where the index is lost, or has moved on without it.
_Found = tuple[Image, str | None]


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


def cached_image(
    settings: Settings,
    packages: Iterable[str],
    architecture: str,
    host_packages: Iterable[str] = (),
) -> Image | None:
    """What `ensure_image` would give, if that takes no work."""
    request = request_for(settings, packages, host_packages)
    request = request if architecture == GUEST else request.twin()
    found = _cached(settings, request)
    return replace(found[0], requested=request.packages) if found else None


def ensure_twin(settings: Settings, image: Image) -> Image:
    """An image of `image`'s packages for the host's CPU."""
    request = ImageRequest(
        image.architecture, image.host, image.requested, image.requested_host, settings.python
    )
    return ensure(settings, request.twin())


def ensure(settings: Settings, request: ImageRequest) -> Image:
    found = _cached(settings, request) or in_own_state(lambda: _renewed(settings, request))
    image, state = found
    using_state(settings, state or f"some state with Python {image.python_version}")
    # Two requests can come to the same packages, and so share an image.
    return replace(image, requested=request.packages, requested_host=request.host_packages)


def _cached(settings: Settings, request: ImageRequest) -> _Found | None:
    pointer, state = _pointer(settings, request), _state(settings)
    image = open_image(settings, _read(pointer))
    if not image or (state and _read(pointer.with_suffix(".state")) != f"{image.id} {state}"):
        return None
    return (image, state) if cache.intact(image.folder) else None


def _renewed(settings: Settings, request: ImageRequest) -> _Found:
    from endian.qemu.images import build, checks

    pointer = _pointer(settings, request)
    image_id = _read(pointer)
    image = open_image(settings, image_id)
    whole = image and checks.is_whole(settings, image)
    try:
        if image and whole and (not _state(settings) or checks.is_current(settings, image)):
            with suppress(HostError, OSError):  # A read-only cache is checked each time.
                _point(settings, pointer, image)
        else:
            with cache.locked(pointer):
                if made_meanwhile := _cached(settings, request):
                    return made_meanwhile
                image = build.build(settings, request, image_id)
                _point(settings, pointer, image)
    except HostError as error:
        # Offline, an image from before the suite moved on still serves, with others of its kind.
        if not image or not (whole or checks.missing_files(settings, image) is None):
            raise
        progress.warn(f"using the image {image.id} as it is, since it cannot be renewed: {error}")
        return image, None
    return image, _state(settings)


def _point(settings: Settings, pointer: Path, image: Image) -> None:
    if state := _state(settings):
        using_state(settings, state)  # It may have moved since the image was resolved.
    cache.write_file(pointer, image.id.encode())
    cache.write_file(pointer.with_suffix(".state"), f"{image.id} {state}".encode())


def _state(settings: Settings) -> str | None:
    if settings.lock:
        from endian.qemu.debian.lock import read_lock

        return state_of(read_lock(settings))
    cached = cached_release(settings)
    return state_of(cached[1]) if cached else None


def forget_requests(settings: Settings) -> None:
    """Have each request for the suite resolved again. Images stay, and are reused if they fit."""
    with cache.writing(cache.store(settings)):
        for pointer in (cache.store(settings) / "requests").glob(f"{settings.image}-*"):
            pointer.unlink(missing_ok=True)


def _pointer(settings: Settings, request: ImageRequest) -> Path:
    """The file that names the image last built for `request`."""
    source: object = (settings.mirror, settings.keyring)
    if settings.lock:
        from endian.qemu.debian.lock import read_lock

        source = read_lock(settings).decode("latin-1")
    fields = {key: value for key, value in vars(request).items() if value is not None}
    name = f"{settings.image}-{cache.digest(fields, source, BASE_PACKAGES, LAYOUT)}"
    return cache.store(settings) / "requests" / name


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
