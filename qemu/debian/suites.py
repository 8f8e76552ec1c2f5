"""What differs between suites and between hosts, as data."""

import os
import sys
from dataclasses import dataclass

from endian.core.errors import HostError

GUEST = "s390x"
CROSS_SUFFIX = "-s390x-linux-gnu"
CROSS_COMPILER = f"g++{CROSS_SUFFIX}"

# Top-level names that are links into /usr.
MERGED = ("bin", "lib", "lib32", "lib64", "libx32", "sbin")

# Every image has these. libc-bin holds the C.UTF-8 locale; ncurses-base, the terminals.
BASE_PACKAGES = (
    "base-files",
    "bash",
    "coreutils",
    "dash",
    "grep",
    "libc-bin",
    "ncurses-base",
    "netbase",
    "python3",
    "sed",
)

# What tests take for granted on a Debian machine: venv, time zones, and the Essential programs
# except dpkg and util-linux, which slow a cold start. A suite or a lock may lack some of them.
EVERYDAY_PACKAGES = (
    "diffutils",
    "findutils",
    "gzip",
    "hostname",
    "mawk",
    "ncurses-bin",
    "perl-base",
    "python3-venv",
    "tar",
    "tzdata-legacy",
)

# Besides glibc, a manylinux wheel may link to these, as may a build of ours.
RUNTIME_LIBRARIES = ("libatomic1", "libgomp1", "libstdc++6", "zlib1g")
# The packages that a build may need, for the guest's CPU and for the host's.
BUILD_LIBRARIES = (
    *("libgfortran5", "libpython3-dev", "libstd-rust-dev", "pkgconf"),
    *("autoconf", "automake", "libtool", "meson"),
)
BUILD_TOOLS = (
    *(CROSS_COMPILER, f"gfortran{CROSS_SUFFIX}", "cargo", "clang", "llvm"),
    *("ccache", "cmake", "dash", "m4", "make", "ninja-build", "patchelf", "python3"),
)

# Suite names that move on to the next release every few years.
ALIASES = ("oldoldstable", "oldstable", "stable", "testing", "unstable")

PACKAGE_SETS = {
    "pytest": ("python3-pytest", "python3-pytest-xdist"),
    "library": ("python3-flatbuffers", "python3-ml-dtypes", "python3-numpy", "python3-onnx"),
    "runtime": ("python3-onnxruntime",),
    "serving": ("python3-aiohttp", "python3-grpcio"),
}

# Packages depend on these for their maintainer scripts, which never run here.
SCRIPT_ONLY = frozenset(
    {"adduser", "awk", "debconf", "debconf-2.0", "dpkg", "init-system-helpers", "ucf"}
)


@dataclass(frozen=True)
class Suite:
    emulator_package: str = "qemu-user"
    emulator_path: str = "usr/bin/qemu-s390x"
    lacks: tuple[str, ...] = ()
    proot_translates: tuple[str, ...] = ()  # System calls that proot 5.1 did not know.


@dataclass(frozen=True)
class HostCpu:
    machine: str  # As uname gives it.
    triplet: str
    loader: str


_SUITES = {
    "bookworm": Suite(
        "qemu-user-static",
        "usr/bin/qemu-s390x-static",
        ("python3-ml-dtypes", "python3-onnxruntime"),
    ),
    "forky": Suite(proot_translates=("renameat2", "statx")),
    "trixie": Suite(lacks=("python3-ml-dtypes",)),
}

# Debian has proot and a cross compiler for s390x only on the first two.
HOSTS = {
    "amd64": HostCpu("x86_64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2"),
    "arm64": HostCpu("aarch64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1"),
    "s390x": HostCpu("s390x", "s390x-linux-gnu", "ld64.so.1"),
}


def suite_named(name: str) -> Suite:
    return _SUITES.get(name, Suite())


def package_set(suite: str, *names: str) -> tuple[str, ...]:
    """Return the packages of the named sets, without those that `suite` lacks."""
    lacks = suite_named(suite).lacks
    return tuple(
        package for name in names for package in PACKAGE_SETS[name] if package not in lacks
    )


def own_architectures() -> list[str]:
    """List this machine's architecture, or none on a system that can only export and lock."""
    return [host_architecture()] if sys.platform == "linux" else []


def host_architecture() -> str:
    """Return Debian's name for this machine's CPU."""
    if sys.platform != "linux":
        raise HostError(
            "s390x images need Linux; elsewhere, use Docker or Podman with an archive "
            "that `endian image export` wrote on Linux or in a Linux container"
        )
    machine = os.uname().machine
    for architecture, host in HOSTS.items():
        if host.machine == machine:
            return architecture
    raise HostError(f"this host's CPU is {machine}; images run on {', '.join(HOSTS)}")
