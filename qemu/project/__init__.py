"""A project's environment, mirrored into the guest."""

from endian.qemu.project.environment import Environment, prepare
from endian.qemu.project.survey.tree import find_root

__all__ = ["Environment", "find_root", "prepare"]
