"""Resolve a request for an image into exact packages."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.archive import codename, package_index
from endian.qemu.debian.index import DebianIndex, Package
from endian.qemu.debian.resolve import closure
from endian.qemu.debian.suites import (
    BASE_PACKAGES,
    CROSS_SUFFIX,
    EVERYDAY_PACKAGES,
    SCRIPT_ONLY,
    suite_named,
)
from endian.qemu.images.image import LAYOUT
from endian.qemu.images.request import ImageRequest
from endian.settings import Settings

# Writing bytecode needs neither TLS nor old character sets.
_TOOLS_SKIP = SCRIPT_ONLY | {"libc-gconv-modules-extra", "libssl3", "libssl3t64"}
# A guest's certificates are the host's.
_EVERYDAY_SKIP = SCRIPT_ONLY | {"ca-certificates"}


@dataclass(frozen=True)
class Recipe:
    request: ImageRequest
    suite: str
    python_version: str
    guest: list[Package]
    host: list[Package] = field(default_factory=list)  # In the same root as the guest's.
    tools: list[Package] = field(default_factory=list)  # In a root of their own.
    emulator: Package | None = None
    # For each architecture, the packages that a lock needs in order to reproduce this recipe.
    resolved: list[tuple[str, list[Package]]] = field(default_factory=list)

    @property
    def unpacked(self) -> list[Package]:
        return list(dict.fromkeys([*self.tools, *self.guest, *self.host]))

    @property
    def for_host(self) -> list[Package]:
        packages = [*self.host, *self.tools]
        return [*packages, self.emulator] if self.emulator else packages

    @property
    def id(self) -> str:
        groups = (self.guest, self.host, self.for_host)
        hashes = ([package.sha256 for package in group] for group in groups)
        python = [self.request.python] if self.request.python else []
        return cache.digest(LAYOUT, *hashes, *python)


def resolvable(settings: Settings, request: ImageRequest) -> bool:
    """Say whether the suite has the requested packages and all their dependencies."""
    wanted = [(request.architecture, request.packages), (request.host, request.host_packages)]
    return all(_installable(package_index(settings, cpu), names) for cpu, names in wanted if names)


def _installable(index: DebianIndex, names: Iterable[str], skip: Set[str] = SCRIPT_ONLY) -> bool:
    try:
        closure(index, names, skip)
    except HostError:
        return False
    return True


def python_version(settings: Settings, request: ImageRequest) -> str:
    index, wanted = package_index(settings, request.architecture), request.python
    if wanted is None:
        default = index.get("python3")
        return ".".join(re.findall(r"\d+", default.upstream_version if default else "")[:2])
    if f"python{wanted}" not in index:
        offered = sorted(re.findall(r"(?m)^python(3\.\d+)$", "\n".join(index.names())))
        raise HostError(
            f"the setting python asks for {wanted}, but {index.origin} has {', '.join(offered)}; "
            "choose one of those, or another image, or write the lock again"
        )
    return wanted


def _versioned(names: Iterable[str], version: str | None) -> set[str]:
    """Return the packages of a chosen Python, such as python3.13-dev for python3-dev."""
    generic = {"python3", "python3-dev", "python3-venv", "libpython3-dev"}.intersection(names)
    return {name.replace("python3", f"python{version}") for name in generic} if version else set()


def _unused_rust_library(index: DebianIndex, request: ImageRequest) -> set[str]:
    """Return the guest's shared Rust library, which pulls in LLVM, if rustc is the host's."""
    library = index.get("libstd-rust-dev")
    crossing = "cargo" in request.host_packages and not {"cargo", "rustc"} & {*request.packages}
    if not library or not crossing:
        return set()
    return set(re.findall(r"libstd-rust-[\d.]+", library.depends))


def resolve(settings: Settings, request: ImageRequest) -> Recipe:
    guest_index, suite = package_index(settings, request.architecture), codename(settings)
    names = {*BASE_PACKAGES, *request.packages}
    version = python_version(settings, request)
    names |= _versioned(names, request.python)
    guest = closure(guest_index, names, SCRIPT_ONLY | _unused_rust_library(guest_index, request))
    usual = {*EVERYDAY_PACKAGES, *_versioned(EVERYDAY_PACKAGES, request.python)}
    added = [name for name in usual if _installable(guest_index, [name], _EVERYDAY_SKIP)]
    more = closure(guest_index, added, _EVERYDAY_SKIP)
    guest = sorted({p.name: p for p in (*more, *guest)}.values(), key=lambda p: p.name)
    if not request.host:
        return Recipe(request, suite, version, guest)

    index = package_index(settings, request.host)
    host = closure(
        index, {*request.host_packages, *_versioned(request.host_packages, request.python)}
    )
    # An image works without either tool: with no bytecode, and with one backend fewer.
    offered = [name for name in (f"python{version}-minimal", "proot") if name in index]
    tools = closure(index, offered, _TOOLS_SKIP)
    emulators = []
    if request.architecture != request.host:
        name = suite_named(suite).emulator_package
        emulators = [index.get(name) or closure(index, [name])[0]]  # Static: no dependencies.
    # The native and the cross binutils own the same paths; the cross one runs at full speed.
    cross = {package.name for package in host if package.name.endswith(CROSS_SUFFIX)}
    return Recipe(
        request,
        suite,
        version,
        guest=[package for package in guest if package.name not in cross],
        host=[package for package in host if package.name in cross or package not in guest],
        tools=tools,
        emulator=next(iter(emulators), None),
        resolved=[(request.architecture, guest), (request.host, [*host, *tools, *emulators])],
    )
