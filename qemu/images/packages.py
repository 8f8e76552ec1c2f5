"""Packages in the cache. Each is downloaded and unpacked once, for every image that has it."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO, cast

from endian.core.errors import located
from endian.qemu import cache
from endian.qemu.debian.download import Downloader
from endian.qemu.debian.index import Package
from endian.qemu.debian.unpack import PackageFiles, extract_member, unpack
from endian.qemu.settings import Settings


@dataclass(frozen=True)
class Unpacked:
    folder: Path
    contents: PackageFiles


@dataclass(frozen=True)
class PackageStore:
    settings: Settings
    downloader: Downloader

    def entry(self, package: Package, kind: str = "unpacked") -> Path:
        return cache.store(self.settings) / "packages" / f"{package.sha256[:32]}-{kind}"

    def unpacked(self, package: Package, advance: Callable[[int], None]) -> Unpacked:
        def fill(folder: Path) -> None:
            with self._download(package, folder, advance) as deb, located(package.filename):
                contents = unpack(deb, folder)
            (folder / "contents.json").write_text(json.dumps(asdict(contents)))

        folder = self.entry(package)
        if folder.exists() and not _whole(folder):
            cache.discard(folder)
        cache.publish(folder, fill)
        contents = PackageFiles(**json.loads((folder / "contents.json").read_bytes()))
        return Unpacked(folder, contents)

    def emulator(self, package: Package, member: str, advance: Callable[[int], None]) -> Path:
        """The one file that we need of a package that holds 30 emulators."""

        def fill(folder: Path) -> None:
            with self._download(package, folder, advance) as deb, located(package.filename):
                extract_member(deb, member, folder / "emulator")

        return cache.publish(self.entry(package, "emulator"), fill) / "emulator"

    def _download(self, package: Package, folder: Path, advance: Callable[[int], None]) -> BinaryIO:
        file = cast(BinaryIO, tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        try:
            self.downloader.save(package.filename, file, package.sha256, package.size, advance)
        except BaseException:
            file.close()
            raise
        return file


def _whole(folder: Path) -> bool:
    """After a power cut, or a cleaner of old files, an entry may be there without its content."""
    try:
        names = json.loads((folder / "contents.json").read_bytes())["files"].values()
    except (OSError, ValueError):
        return False
    return {path.name for path in folder.iterdir()}.issuperset(names)
