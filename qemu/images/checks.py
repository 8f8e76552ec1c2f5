"""Whether a cached image is still current, and whether one that has no seal is whole."""

import os
from contextlib import suppress

from endian.qemu import cache
from endian.qemu.debian.archive import package_index
from endian.qemu.images.finish import add_standard_files, finish
from endian.qemu.images.image import USED_PACKAGES, Image
from endian.qemu.images.packages import read_unpacked
from endian.qemu.images.tree import Tree
from endian.settings import Settings


def is_current(settings: Settings, image: Image) -> bool:
    """Whether the index, or the lock, still has every package at the image's version."""
    return all(
        any(each.version == version for each in index.versions(name))
        for architecture, packages in [
            (image.architecture, image.packages),
            (image.host, image.host_packages),
        ]
        if packages and (index := package_index(settings, architecture))
        for name, version in packages.items()
    )


def missing_files(settings: Settings, image: Image) -> list[str] | None:
    """What the image has lost of its packages. None if their lists of files are lost too."""
    try:
        hashes = (image.folder / USED_PACKAGES).read_text().split()
    except OSError:
        return None
    root, tools = Tree(), Tree()
    guests, in_root = len(image.packages), len(image.packages) + len(image.host_packages)
    known = True
    for number, sha256 in enumerate(hashes[:-1] if image.emulated else hashes):
        if unpacked := read_unpacked(settings, sha256):
            (root if number < in_root else tools).add(unpacked, for_host=guests <= number < in_root)
        else:
            known = False
    add_standard_files(root)
    expected = [str(image.folder / "mount"), *[str(image.emulator)] * image.emulated]
    for folder, layout in ((image.root, root.layout()), (image.tools, tools.layout())):
        expected += (f"{folder}/{path}" for path in (*layout.files, *layout.links, *layout.folders))
    missing = [path for path in expected if not os.path.lexists(path)]
    return missing if missing or known else None


def is_whole(settings: Settings, image: Image) -> bool:
    return cache.intact(image.folder, lambda _: _adopt(settings, image))


def _adopt(settings: Settings, image: Image) -> bool:
    """Whether an image with no seal is whole. If so, it gains what new images have."""
    if missing_files(settings, image) != []:
        return False
    with suppress(OSError):  # In a read-only cache it serves as it is.
        finish(image)
    return True
