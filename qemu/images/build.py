"""Build an image, unless the cache has one with the same packages."""

import json
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.archive import refresh_indexes
from endian.qemu.debian.download import MissingError
from endian.qemu.images.gather import gather
from endian.qemu.images.image import (
    EMULATOR_PACKAGE,
    IMAGE_VERSION,
    MANIFEST,
    USED_PACKAGES,
    Image,
    images_folder,
    open_image,
)
from endian.qemu.images.recipe import Recipe, resolve
from endian.qemu.images.request import ImageRequest
from endian.settings import Settings

T = TypeVar("T")


def build(settings: Settings, request: ImageRequest) -> Image:
    return with_packages(settings, lambda: _build(settings, resolve(settings, request)))


def with_packages(settings: Settings, work: Callable[[], T]) -> T:
    """Call `work`, which downloads packages. If one is gone, refresh the index and try again."""
    # Shared, to keep `endian image remove` from taking packages that are about to be used.
    with cache.locked(cache.store(settings), shared=True):
        try:
            return work()
        except MissingError as error:
            missing = error
        # Debian drops superseded files, so an old index names some that are gone.
        if settings.lock is None and refresh_indexes(settings):
            try:
                return work()
            except MissingError as error:
                missing = error
    if settings.lock is None:
        raise HostError(f"{missing}; set ENDIAN_MIRROR to another mirror, or use another image")
    raise HostError(
        f"{missing}; {settings.lock} names that file: run `endian image lock` to move to the "
        "current packages, or set ENDIAN_SNAPSHOT_MIRROR to an archive that keeps it"
    )


def _build(settings: Settings, recipe: Recipe) -> Image:
    def fill(staging: Path) -> None:
        gather(settings, recipe, staging).write(staging / "root")
        (staging / "mount").mkdir()
        used = (*recipe.guest, *recipe.for_host)
        (staging / USED_PACKAGES).write_text("\n".join(package.sha256[:32] for package in used))
        manifest = {
            "endian-image": IMAGE_VERSION,
            "suite": recipe.suite,
            "architecture": recipe.request.architecture,
            "host": recipe.request.host,
            "python_version": recipe.python_version,
            "requested": recipe.request.packages,
            "requested_host": recipe.request.host_packages,
            "packages": {package.name: package.version for package in recipe.guest},
            "host_packages": {package.name: package.version for package in recipe.host},
        }
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=1))
        if recipe.emulator:
            (staging / EMULATOR_PACKAGE).write_text(json.dumps(asdict(recipe.emulator)))
        _write_loader_cache(staging, emulated=recipe.emulator is not None)

    folder = images_folder(settings) / recipe.id
    if folder.exists() and not open_image(settings, recipe.id):
        cache.discard(folder)
    cache.publish_sealed(folder, fill)
    image = open_image(settings, recipe.id)
    if image is None:
        raise HostError(f"cannot read the image {folder}; run `endian image remove --all`")
    return image


def _write_loader_cache(folder: Path, *, emulated: bool) -> None:
    """Write ld.so.cache, through which ctypes finds libraries."""
    root = folder / "root"
    command = [root / "usr/sbin/ldconfig"]  # It is static, so it needs no container.
    if emulated:
        command.insert(0, folder / "qemu-s390x")
    # A host that cannot run it cannot run the image either, and says so then.
    with suppress(OSError):
        subprocess.run([*command, "-X", "-r", root], env={}, capture_output=True)
    (root / "var/cache/ldconfig/aux-cache").unlink(missing_ok=True)
