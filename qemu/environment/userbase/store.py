"""The cache of unpacked packages. Each is fetched once, and hard-linked where it is used."""

import hashlib
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from endian.core.errors import HostError
from endian.progress import if_slow
from endian.qemu.cache import digest, publish_sealed
from endian.qemu.environment.discovery.changes import state
from endian.qemu.environment.discovery.installed import Installed
from endian.qemu.environment.discovery.target import Target
from endian.qemu.environment.discovery.tree import is_machine_code
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.pypi.links import Link
from endian.qemu.urls import path_of

PYTHON_SHEBANG = re.compile(rb"\A#![^\n]*python[\d.w]*\b|\A#!/bin/sh\n'''exec' [^\n]*\n' '''")
_SIZE = ".size"


class Store:
    """Folders that each hold one package.

    A folder is laid out as site-packages is. As in a wheel, scripts and data are in `NAME.data`.
    """

    def __init__(self, folder: Path, index: PythonIndexes, copies: Path | None = None) -> None:
        """Copies of the host's packages go in `copies`, since they can be made again offline."""
        self.folder = folder
        self._copies = copies or folder / "packages"
        self.index = index

    def host_copy(self, package: Installed, *, shared: bool = False) -> Path:
        """Copy a pure package of the host, without any machine code that it carries as data.

        A `shared` copy serves every environment that has the same files, and so does its
        bytecode. Finding it means reading them all.
        """
        places = {name: name for name in package.files}
        for inside, name in package.prefix_files.items():
            kind = (
                inside.replace("bin", "scripts", 1)
                if inside.startswith("bin/")
                else f"data/{inside}"
            )
            places[name] = f"{package.name}.data/{kind}"

        def fill(folder: Path) -> None:
            for name, place in places.items():
                source = package.site / name
                if source.is_file() and not is_machine_code(source):
                    (folder / place).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, folder / place)

        # The key follows the files, because people edit an installed package to debug it.
        if shared:
            paths = {place: package.site / name for name, place in places.items()}
            key = digest({place: _content_hash(place, path) for place, path in paths.items()})
        else:
            key = digest(package.site, [state(f"{package.site}/{name}") for name in places])
        with if_slow(f"copying {package.name} from this machine"):
            return publish_sealed(self._copies / f"{package.name}-{key}", fill)

    def wheel(self, link: Link, target: Target) -> Path:
        """Install a wheel. Machine code in a pure wheel is for another CPU, and is left out."""

        def fill(folder: Path) -> None:
            self.install(link, target, folder)
            if link.is_pure:
                for path in filter(is_machine_code, list(folder.rglob("*"))):
                    path.unlink()

        return self._fetch("packages", link, fill)

    def install(self, link: Link, target: Target, folder: Path) -> None:
        """Install a wheel into `folder`, in the layout of the store."""
        name = link.filename.partition("-")[0]
        others = folder / f"{name}.data"
        prefix = others / "data"
        self.index.install(name, link, target, prefix)
        for site in list(prefix.glob("lib*/python*/site-packages")):
            for path in list(site.iterdir()):
                path.rename(folder / path.name)
            os.removedirs(site)
        (prefix / ".lock").unlink(missing_ok=True)
        if (prefix / "bin").is_dir():
            (prefix / "bin").rename(others / "scripts")
        for path in folder.glob("*.dist-info/direct_url.json"):
            path.unlink()

    def source(self, link: Link) -> Path:
        """Return the top folder of a source release. Builds work on a copy of it."""
        folder = self._unpacked(link)
        entries = [path for path in folder.iterdir() if path.name != _SIZE]
        return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder

    def size(self, link: Link) -> int:
        """Return a source release's size in bytes. An index that does not say costs a download."""
        return link.size or int((self._unpacked(link) / _SIZE).read_text())

    def _unpacked(self, link: Link) -> Path:
        def fill(folder: Path) -> None:
            archive = folder / link.filename
            self.index.download(link, archive)
            (folder / _SIZE).write_text(str(archive.stat().st_size))
            try:
                _unpack(archive, folder)
            except (zipfile.BadZipFile, tarfile.TarError, EOFError, KeyError, zlib.error) as error:
                raise HostError(f"{link.url} is damaged: {error}") from error
            archive.unlink()

        return self._fetch("sources", link, fill)

    def _fetch(self, kind: str, link: Link, fill: Callable[[Path], None]) -> Path:
        local = state(path_of(link.url)) if link.url.startswith("file:") else 0
        name = f"{link.filename.partition('-')[0]}-{digest(link.sha256 or [link.url, local])}"
        with if_slow(f"fetching {link.filename}"):
            return publish_sealed(self.folder / kind / name, fill)


def _content_hash(place: str, path: Path) -> str:
    """Hash a file, except for the path of its environment, which is in scripts and in RECORD."""
    if place.endswith(".dist-info/RECORD") or not path.is_file():
        return ""
    content = path.read_bytes()
    if ".data/scripts/" in place:
        content = PYTHON_SHEBANG.sub(b"", content)
    return hashlib.sha256(content).hexdigest()


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                _allow_running(Path(zipped.extract(entry, folder)), entry.external_attr >> 16)
        return
    # tarfile has no extraction filters in Debian 12's Python.
    with tarfile.open(archive) as tar:
        for member in tar:
            path = folder / member.name
            target = path.parent / member.linkname if member.issym() else path
            if not all(p.resolve().is_relative_to(folder.resolve()) for p in (path, target)):
                raise tarfile.TarError(f"{member.name} leads out of the archive")
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym():
                path.symlink_to(member.linkname)
            elif content := tar.extractfile(member):
                path.write_bytes(content.read())
                os.utime(path, (member.mtime, member.mtime))
                _allow_running(path, member.mode)


def _allow_running(path: Path, archived_mode: int) -> None:
    """If the archive marks a file as executable, let everyone who may read it run it."""
    if archived_mode & 0o111:
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)
