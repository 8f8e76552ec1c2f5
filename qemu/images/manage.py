"""List, remove and lock images."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from endian.core.errors import MalformedError
from endian.qemu import cache
from endian.qemu.debian.index import Package
from endian.qemu.debian.lock import Lock, parse_lock
from endian.qemu.debian.release import parse_release
from endian.qemu.debian.state import cached_release
from endian.qemu.debian.suites import (
    BUILD_LIBRARIES,
    BUILD_TOOLS,
    GUEST,
    HOSTS,
    PACKAGE_SETS,
    RUNTIME_LIBRARIES,
    package_set,
)
from endian.qemu.images.image import USED_PACKAGES, Image, images_folder, open_image
from endian.qemu.images.recipe import resolvable, resolve
from endian.qemu.images.request import ImageRequest, request_for, suite_name
from endian.settings import Settings


def list_images(settings: Settings) -> list[Image]:
    images = (open_image(settings, path.name) for path in images_folder(settings).glob("[!.]*"))
    return sorted(filter(None, images), key=lambda i: (i.suite, i.architecture, i.requested, i.id))


def disk_use(*folders: Path) -> int:
    """Count the bytes in the folders' files. A file with several hard links counts once."""
    sizes = {}
    for parent, _, names in (step for folder in folders for step in os.walk(folder)):
        for name in names:
            with suppress(OSError):  # A build is under way.
                status = os.lstat(f"{parent}/{name}")
                sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def remove_images(settings: Settings, names: Sequence[str]) -> list[Image]:
    """Remove the images that a suite or the start of an id names, and packages only they used."""
    images = list_images(settings)
    removed: dict[str, Image] = {}
    for name in names:
        matches = [image for image in images if image.suite == name.lower()]
        if not matches:
            matches = [image for image in images if name and image.id.startswith(name.lower())]
            if len(matches) != 1:
                problem = f"{len(matches)} ids start with" if matches else "no image is named"
                raise MalformedError(f"{problem} {name!r}; `endian image list` shows them")
        removed |= {image.id: image for image in matches}
    with cache.locked(cache.store(settings)):
        for image in removed.values():
            cache.discard(image.folder)
            cache.discard(cache.scratch(settings) / image.id)
        lists = images_folder(settings).glob(f"[!.]*/{USED_PACKAGES}")
        used = {sha256 for path in lists for sha256 in path.read_text().split()}
        for entry in (cache.store(settings) / "packages").glob("[!.]*"):
            if entry.name.partition("-")[0] not in used:
                cache.discard(entry)
        # No build is under way, so these are the leftovers of killed ones.
        for pattern in (".export-*", "images/.*.part", "packages/.*.part"):
            for leftover in cache.store(settings).glob(pattern):
                shutil.rmtree(leftover, ignore_errors=True)
    return list(removed.values())


def empty_cache(settings: Settings) -> None:
    """Delete only endian's own folders, since the cache's folder may hold other things too."""
    if cache.store(settings).exists() or cache.scratch(settings).exists():
        with cache.locked(cache.store(settings)):
            cache.discard(cache.scratch(settings))
            cache.discard(cache.store(settings), lock=False)


def make_lock(settings: Settings, needed: ImageRequest, hosts: Sequence[str]) -> Lock:
    """Lock the packages of `needed` and of its twin, for each of `hosts`.

    A colleague's environment may need a library or a build that this one does not. So the optional
    packages are locked too, as far as the suite has them.
    """
    suite = suite_name(settings)
    libraries = (*package_set(suite, *PACKAGE_SETS), *RUNTIME_LIBRARIES, *BUILD_LIBRARIES)
    packages: dict[str, set[Package]] = {}
    for host in hosts:
        required = replace(needed, host=host)
        optional = [request_for(settings, [name], host=host) for name in libraries]
        optional += [request_for(settings, (), [name], host=host) for name in BUILD_TOOLS]
        for request in (required, *optional):
            for variant in (request, request.twin()):
                if request is required or resolvable(settings, variant):
                    for architecture, found in resolve(settings, variant).resolved:
                        packages.setdefault(architecture, set()).update(found)
    cached = cached_release(settings)
    date = parse_release(cached[1]).date if cached else None
    return Lock(suite, {name: list(found) for name, found in packages.items()}, date)


def locked_hosts(path: Path) -> set[str]:
    """Return the hosts that an earlier lock served, which a new one should serve too."""
    try:
        return (parse_lock(path.read_bytes()).packages.keys() & HOSTS.keys()) - {GUEST}
    except (OSError, MalformedError):
        return set()
