"""The exact packages that a request comes to."""

import re
from dataclasses import dataclass

from endian.qemu import cache
from endian.qemu.debian.archive import package_index
from endian.qemu.debian.index import Package
from endian.qemu.debian.resolve import closure
from endian.qemu.debian.suites import BASE_PACKAGES, CROSS_SUFFIX, suite_named
from endian.qemu.images.request import Request
from endian.qemu.settings import Settings

__all__ = ["Recipe", "resolve"]

# Raise this when the same packages would give a different root.
_LAYOUT = 1


@dataclass(frozen=True)
class Recipe:
    python_version: str
    guest: list[Package]
    host: list[Package]  # In the same root as the guest's.
    tools: list[Package]  # In a root of their own.
    emulator: Package | None

    @property
    def unpacked(self) -> list[Package]:
        return list(dict.fromkeys([*self.tools, *self.guest, *self.host]))

    @property
    def for_host(self) -> list[Package]:
        return [*self.host, *self.tools, *filter(None, [self.emulator])]

    @property
    def id(self) -> str:
        groups = (self.guest, self.host, self.for_host)
        return cache.digest(_LAYOUT, *([package.sha256 for package in group] for group in groups))


def resolve(settings: Settings, request: Request) -> Recipe:
    guest_index = package_index(settings, request.architecture)
    guest = closure(guest_index, {*BASE_PACKAGES, *request.packages})
    python = next(package for package in guest if package.name == "python3")
    python_version = ".".join(re.findall(r"\d+", python.upstream_version)[:2])

    index = package_index(settings, request.host)
    host = closure(index, request.host_packages)
    # The native and the cross binutils own the same paths; the cross one runs at full speed.
    cross = {package.name for package in host if package.name.endswith(CROSS_SUFFIX)}
    guest = [package for package in guest if package.name not in cross]
    host = [package for package in host if package not in guest]
    # An image works without either tool: with no bytecode, and with one backend fewer.
    tools = closure(index, filter(index.__contains__, [f"python{python_version}-minimal", "proot"]))
    emulator = None
    if request.architecture != request.host:
        name = suite_named(settings.image).emulator_package
        emulator = index.get(name) or closure(index, [name])[0]  # It is static: no dependencies.
    return Recipe(python_version, guest, host, tools, emulator)
