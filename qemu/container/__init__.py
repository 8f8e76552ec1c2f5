"""Run commands in an image. This is emulation, not a security boundary."""

from endian.qemu.container.container import Container, shell_status
from endian.qemu.container.launch import Launch

__all__ = ["Container", "Launch", "shell_status"]
