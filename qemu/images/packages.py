"""Packages in the cache. Each is downloaded and unpacked once, for every image that has it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from endian.core.errors import located
from endian.qemu import cache
from endian.qemu.debian.download import Downloader
from endian.qemu.debian.index import Package
from endian.qemu.debian.unpack import PackageFiles, extract_member, unpack
from endian.qemu.images.recipe import Recipe
from endian.settings import Settings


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

    def lacking(self, recipe: Recipe) -> list[Package]:
        """List the packages that building `recipe` would download."""
        found = [package for package in recipe.unpacked if not cache.intact(self.entry(package))]
        if recipe.emulator and not cache.intact(self.entry(recipe.emulator, "emulator")):
            found.append(recipe.emulator)
        return found

    def unpacked(self, package: Package, advance: Callable[[int], None]) -> Unpacked:
        def fill(folder: Path) -> None:
            deb = self._download(package, advance)
            with located(package.filename):
                contents = unpack(deb, folder)
            (folder / "contents.json").write_text(json.dumps(asdict(contents)))

        folder = cache.publish_sealed(self.entry(package), fill)
        contents = PackageFiles(**json.loads((folder / "contents.json").read_bytes()))
        return Unpacked(folder, contents)

    def emulator(
        self, package: Package, member: str, advance: Callable[[int], None], kind: str = "emulator"
    ) -> Path:
        """Extract one emulator from qemu's package, which holds about 30 of them."""

        def fill(folder: Path) -> None:
            deb = self._download(package, advance)
            with located(package.filename):
                extract_member(deb, member, folder / "emulator")

        return cache.publish_sealed(self.entry(package, kind), fill) / "emulator"

    def _download(self, package: Package, advance: Callable[[int], None]) -> bytes:
        return self.downloader.read(package.filename, package.sha256, package.size, advance)
