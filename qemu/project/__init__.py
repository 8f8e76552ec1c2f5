"""A project's environment, mirrored into the guest."""

from collections.abc import Sequence

from endian.qemu.project.environment import Environment, prepare
from endian.qemu.project.tree import find_root
from endian.qemu.settings import Settings

__all__ = ["Environment", "debian_needs", "find_root", "prepare"]


def debian_needs(settings: Settings) -> tuple[Sequence[str], Sequence[str]]:
    """The guest's and the host's Debian packages that a test run of the project may ask for."""
    from endian.qemu.project import mirror

    return mirror.debian_needs(settings)
