"""Debian roots for s390x, and their twins for the host's CPU."""

from endian.qemu.images.bytecode import byte_compile, bytecode_folder
from endian.qemu.images.image import Image, open_image
from endian.qemu.images.request import ensure_image, ensure_twin, version_differences

__all__ = [
    "Image",
    "byte_compile",
    "bytecode_folder",
    "ensure_image",
    "ensure_twin",
    "open_image",
    "version_differences",
]
