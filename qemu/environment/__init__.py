"""A project's environment, mirrored into the guest."""

from endian.qemu.environment.environment import Environment
from endian.qemu.environment.preparation import cached_environment, prepare

__all__ = ["Environment", "cached_environment", "prepare"]
