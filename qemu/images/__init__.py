"""Debian roots for s390x, and their twins for the host's CPU."""

from endian.qemu.debian.state import in_one_state
from endian.qemu.images.image import Image
from endian.qemu.images.lookup import cached_image, ensure_image, ensure_twin

__all__ = ["Image", "cached_image", "ensure_image", "ensure_twin", "in_one_state"]
