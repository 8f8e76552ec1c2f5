"""The cache of unpacked packages. Each is fetched once, and hard-linked where it is used."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.cache import digest, publish
from endian.qemu.project.pypi.indexes import PythonIndexes
from endian.qemu.project.pypi.pages import Link
from endian.qemu.project.survey.installed import Installed
from endian.qemu.project.survey.tree import is_machine_code
from endian.qemu.urls import path_of

_SIZE = ".size"


class Store:
    """Folders that each hold one package, laid out as in site-packages."""

    def __init__(self, folder: Path, index: PythonIndexes) -> None:
        self.folder = folder
        self.index = index

    def host_copy(self, package: Installed) -> Path:
        """A pure package of the host, less any machine code that it carries as data."""

        def fill(folder: Path) -> None:
            for name in package.files:
                source = package.site / name
                if source.is_file() and not is_machine_code(source):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, folder / name)

        key = digest(package.stamp, package.distribution.read_text("RECORD"))
        return publish(self.folder / "packages" / f"{package.name}-{key}", fill)

    def wheel(self, link: Link) -> Path:
        """A wheel, unpacked. What machine code a pure one carries is for some other CPU."""

        def unpack(archive: Path, folder: Path) -> None:
            unpack_wheel(archive, folder)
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
        """A source release's size in bytes. An index that does not say costs a download."""
        return link.size or int((self._fetch("sources", link, _unpack_source) / _SIZE).read_text())

    def _fetch(self, kind: str, link: Link, unpack: Callable[[Path, Path], None]) -> Path:
        def fill(folder: Path) -> None:
            archive = folder / ".download"
            self.index.download(link, archive)
            try:
                unpack(archive, folder)
            except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
                raise HostError(f"{link.url} is damaged: {error}") from error
            archive.unlink()

        key = digest(link.sha256 or [link.url, _modified(link.url)])
        return publish(self.folder / kind / f"{link.filename.partition('-')[0]}-{key}", fill)


def _modified(url: str) -> int:
    path = path_of(url)
    return path.stat().st_mtime_ns if url.startswith("file:") and path.exists() else 0


def unpack_wheel(wheel: Path, folder: Path) -> None:
    """Unpack a wheel into `folder`, as into site-packages."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
    for library in [*folder.glob("*.data/purelib"), *folder.glob("*.data/platlib")]:
        shutil.copytree(library, folder, dirs_exist_ok=True)
        shutil.rmtree(library)


def _unpack_source(archive: Path, folder: Path) -> None:
    (folder / _SIZE).write_text(str(archive.stat().st_size))
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
        return
    with tarfile.open(archive) as tar:
        if hasattr(tarfile, "data_filter"):
            tar.extractall(folder, filter="data")
            return
        # Before Python 3.11.4.
        for member in tar:
            inside = (folder / member.name).resolve().is_relative_to(folder.resolve())
            if inside and (member.isfile() or member.isdir()):
                tar.extract(member, folder)
