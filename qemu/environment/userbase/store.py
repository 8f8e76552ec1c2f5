"""The cache of unpacked packages. Each is fetched once, and hard-linked where it is used."""

import shutil
from collections.abc import Callable
from pathlib import Path

from endian.core.errors import HostError
from endian.progress import if_slow
from endian.qemu.cache import digest, publish_sealed
from endian.qemu.environment.pypi.indexes import PythonIndexes
from endian.qemu.environment.pypi.links import Link
from endian.qemu.environment.survey.changes import state
from endian.qemu.environment.survey.installed import Installed, installed_in
from endian.qemu.environment.survey.tree import is_machine_code
from endian.qemu.environment.userbase.archives import DAMAGE, install_wheel, unpack_source
from endian.qemu.urls import path_of

_SIZE = ".size"


class Store:
    """Folders that each hold one package.

    A folder is laid out as site-packages is. As in a wheel, scripts and data are in `NAME.data`.
    """

    def __init__(self, folder: Path, index: PythonIndexes, copies: Path | None = None) -> None:
        """`copies` is for the host's packages, which are not worth keeping as downloads are."""
        self.folder = folder
        self._copies = copies or folder / "packages"
        self.index = index

    def host_copy(self, package: Installed) -> Path:
        """A pure package of the host, less any machine code that it carries as data."""
        places = {name: name for name in package.files}
        for inside, name in package.prefix_files.items():
            kind = "scripts" + inside[3:] if inside.startswith("bin/") else f"data/{inside}"
            places[name] = f"{package.name}.data/{kind}"

        def fill(folder: Path) -> None:
            for name, place in places.items():
                source = package.site / name
                if source.is_file() and not is_machine_code(source):
                    (folder / place).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, folder / place)

        # People edit an installed package to debug it.
        key = digest(package.site, [state(f"{package.site}/{name}") for name in places])
        with if_slow(f"copying {package.name} from this machine"):
            return publish_sealed(self._copies / f"{package.name}-{key}", fill)

    def wheel(self, link: Link) -> Path:
        """A wheel, installed. What machine code a pure one carries is for some other CPU."""

        def unpack(archive: Path, folder: Path) -> None:
            install_wheel(archive, folder)
            if link.filename.endswith("-any.whl"):
                for path in filter(is_machine_code, list(folder.rglob("*"))):
                    path.unlink()

        return self._fetch("packages", link, unpack)

    def source(self, link: Link) -> Path:
        """The top folder of a source release. Builds work on a copy of it."""
        folder = self._fetch("sources", link, _unpack_source)
        entries = [path for path in folder.iterdir() if path.name != _SIZE]
        return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder

    def size(self, link: Link) -> int:
        """A source release's size in bytes. A server that does not say costs a download."""
        if not self._entry("sources", link).exists() and (size := self.index.size(link)):
            return size
        return int((self._fetch("sources", link, _unpack_source) / _SIZE).read_text())

    def _entry(self, kind: str, link: Link) -> Path:
        local = state(path_of(link.url)) if link.url.startswith("file:") else 0
        key = digest(link.sha256 or [link.url, local])
        return self.folder / kind / f"{link.filename.partition('-')[0]}-{key}"

    def _fetch(self, kind: str, link: Link, unpack: Callable[[Path, Path], None]) -> Path:
        def fill(folder: Path) -> None:
            archive = folder / link.filename
            try:
                with if_slow(f"fetching {link.filename}"):
                    self.index.download(link, archive)
                    unpack(archive, folder)
            except (*DAMAGE, KeyError, ValueError) as error:
                raise HostError(f"{link.url} is damaged: {error}") from error
            archive.unlink()

        return publish_sealed(self._entry(kind, link), fill, _has_its_recorded_files)


def _has_its_recorded_files(folder: Path) -> bool:
    """For a wheel that a release without seals unpacked."""
    packages = [p for p in installed_in([folder]).values() if (p.info / "RECORD").exists()]
    return bool(packages) and all((folder / name).exists() for p in packages for name in p.files)


def _unpack_source(archive: Path, folder: Path) -> None:
    (folder / _SIZE).write_text(str(archive.stat().st_size))
    unpack_source(archive, folder / archive.name.removesuffix(".zip").removesuffix(".tar.gz"))
