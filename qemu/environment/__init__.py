"""A project's environment, mirrored into the guest."""

from endian.qemu.environment.environment import Environment, cached_environment, prepare

__all__ = ["Environment", "cached_environment", "prepare"]
