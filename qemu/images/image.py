"""A built image: a folder with a root, the host's tools for it, and a manifest."""

import json
from dataclasses import dataclass
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.suites import HOSTS
from endian.settings import Settings

IMAGE_VERSION = 1
LAYOUT = 2  # Raise this when the same packages would give a different root.
MANIFEST = "image.json"
EMULATOR_PACKAGE = "emulator.json"
# The hashes of an image's packages: the guest's, the host's, its tools' and the emulator's.
USED_PACKAGES = "packages.txt"
# Where a host-architecture program goes when the guest has one of the same name.
HOST_PROGRAMS = "usr/lib/endian/host/bin"


@dataclass(frozen=True, kw_only=True)
class Image:
    folder: Path
    suite: str
    architecture: str
    host: str
    python_version: str
    requested: tuple[str, ...]
    requested_host: tuple[str, ...]
    packages: dict[str, str]  # Debian's version of each.
    host_packages: dict[str, str]

    @property
    def id(self) -> str:
        """A digest of the packages' hashes."""
        return self.folder.name

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def tools(self) -> Path:
        """A small root for the host's CPU, with proot and the Python that writes bytecode."""
        return self.folder / "tools"

    @property
    def emulator(self) -> Path:
        return self.folder / "qemu-s390x"

    @property
    def emulated(self) -> bool:
        return self.architecture != self.host

    def host_program(self, name: str) -> str:
        """Return the path, in the guest, of a program from `host_packages`."""
        name = f"python{self.python_version}" if name == "python3" else name
        for folder in (HOST_PROGRAMS, "usr/bin"):
            if (self.root / folder / name).exists():
                return f"/{folder}/{name}"
        raise HostError(f"the image {self.id} has no program {name}")


def start_up_path(python_version: str) -> str:
    """Return the file that each Python in the root reads at start-up. Containers mount over it."""
    return f"usr/local/lib/python{python_version}/dist-packages/endian.pth"


def tool_command(root: Path, host: str, program: Path) -> list[str]:
    """Return the command that runs a host program with the loader and libraries of `root`."""
    libraries = root / "usr/lib" / HOSTS[host].triplet
    return [str(libraries / HOSTS[host].loader), "--library-path", str(libraries), str(program)]


def images_folder(settings: Settings) -> Path:
    return cache.store(settings) / "images"


def open_image(settings: Settings, image_id: str) -> Image | None:
    """Return the cached image with that id, or None."""
    folder = images_folder(settings) / image_id
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest.pop("endian-image") != IMAGE_VERSION:
            return None
        for key in ("requested", "requested_host"):
            manifest[key] = tuple(manifest[key])
        image = Image(folder=folder, **manifest)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return image if image.root.is_dir() else None
