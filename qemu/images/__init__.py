"""Debian roots for s390x, and their twins for the host's CPU."""

from endian.qemu.images.image import Image
from endian.qemu.images.lookup import cached_image, ensure_image, host_emulator, in_one_state

__all__ = ["Image", "cached_image", "ensure_image", "host_emulator", "in_one_state"]
