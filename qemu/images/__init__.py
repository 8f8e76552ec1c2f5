"""Debian roots for s390x, and their twins for the host's CPU."""

from endian.qemu.images.image import Image
from endian.qemu.images.request import ensure_image, ensure_twin

__all__ = ["Image", "ensure_image", "ensure_twin"]
