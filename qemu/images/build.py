"""Build an image: download, unpack and byte-compile side by side, then link the root together."""

import json
import os
import posixpath
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from endian.core.errors import HostError
from endian.qemu import cache, progress
from endian.qemu.debian.archive import package_downloader, refresh_indexes
from endian.qemu.debian.download import MissingError
from endian.qemu.debian.index import Package
from endian.qemu.debian.suites import suite_named
from endian.qemu.debian.unpack import Contents
from endian.qemu.images import bytecode
from endian.qemu.images.image import IMAGE_VERSION, MANIFEST, Image, images_folder, open_image
from endian.qemu.images.packages import PackageStore, Unpacked
from endian.qemu.images.recipe import Recipe, resolve
from endian.qemu.images.request import Request
from endian.qemu.images.tree import Tree, link_or_copy
from endian.qemu.settings import Settings

__all__ = ["build"]

_DOWNLOADS = 6
# Past this much source, a package that nobody named is mostly never imported (SymPy, Pygments).
_LARGEST_DEPENDENCY = 3 << 20

# What maintainer scripts would have written. Containers put the host's files over these.
_ETC = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "etc/hosts": b"127.0.0.1 localhost\n::1 localhost\n",
    "etc/resolv.conf": b"",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
}


def build(settings: Settings, request: Request) -> Image:
    # Shared, to keep `endian image remove` from taking packages that are about to be linked.
    with cache.locked(cache.store(settings), shared=True):
        try:
            return _build(settings, request)
        except MissingError as error:
            missing = error
        # Debian drops superseded files, so an old index names some that are gone.
        if settings.lock is None and refresh_indexes(settings):
            try:
                return _build(settings, request)
            except MissingError as error:
                missing = error
    if settings.lock is None:
        raise HostError(f"{missing}; set ENDIAN_MIRROR to another mirror, or use another image")
    raise HostError(
        f"{missing}; {settings.lock} names that file: set ENDIAN_SNAPSHOT_MIRROR to an archive "
        "that keeps it, or run `endian image lock` to move to the current packages"
    )


def _build(settings: Settings, request: Request) -> Image:
    recipe = resolve(settings, request)
    folder = images_folder(settings) / recipe.id
    if folder.exists() and not open_image(settings, recipe.id):
        cache.discard(folder)
    cache.publish(folder, _Builder(settings, request, recipe).fill)
    image = open_image(settings, recipe.id)
    if image is None:
        raise HostError(f"cannot read the image {folder}; run `endian image remove --all`")
    return image


class _Builder:
    def __init__(self, settings: Settings, request: Request, recipe: Recipe) -> None:
        self.settings, self.request, self.recipe = settings, request, recipe
        self.store = PackageStore(settings, package_downloader(settings))
        self.jobs: list[Future[Any]] = []

    def fill(self, folder: Path) -> None:
        recipe = self.recipe
        wanted = [p for p in recipe.unpacked if not self.store.entry(p).exists()]
        if recipe.emulator and not self.store.entry(recipe.emulator, "emulator").exists():
            wanted.append(recipe.emulator)
        size = sum(package.size for package in wanted)
        text = (
            f"building the {self.settings.image} image for {self.request.architecture}: "
            f"{len(recipe.guest) + len(recipe.host)} packages, {size / 1e6:.0f} MB to download"
        )
        with (
            progress.step(text, size) as advance,
            ThreadPoolExecutor(_DOWNLOADS) as downloads,
            ThreadPoolExecutor(len(os.sched_getaffinity(0))) as compilers,
        ):
            try:
                self._assemble(folder, downloads, compilers, advance)
            finally:
                self.store.downloader.cancelled.set()
                for job in self.jobs:
                    job.cancel()
        self._write_manifest(folder)

    def _assemble(
        self,
        folder: Path,
        downloads: ThreadPoolExecutor,
        compilers: ThreadPoolExecutor,
        advance: Callable[[int], None],
    ) -> None:
        recipe, store = self.recipe, self.store
        emulator = None
        if recipe.emulator:  # First, as it takes longest.
            member = suite_named(self.settings.image).emulator_path
            emulator = downloads.submit(store.emulator, recipe.emulator, member, advance)
            self.jobs.append(emulator)
        order = sorted(recipe.unpacked, key=lambda p: (p not in recipe.tools, -p.size))
        unpacked = {p: downloads.submit(store.unpacked, p, advance) for p in order}
        self.jobs += unpacked.values()

        tools = Tree()
        for package in recipe.tools:
            tools.add(self._result(unpacked[package]))
        tools.write(folder / "tools")

        compiled = []
        if f"usr/bin/python{recipe.python_version}" in tools:
            for package in filter({*recipe.guest, *recipe.host}.__contains__, order):
                files = self._result(unpacked[package])
                compiled.append(compilers.submit(self._compile, package, files, folder / "tools"))
                self.jobs.append(compiled[-1])

        root = Tree()
        for package in (*recipe.guest, *recipe.host):
            root.add(self._result(unpacked[package]), for_host=package in recipe.host)
        for job in compiled:
            if files_of_bytecode := self._result(job):
                root.add(files_of_bytecode)
        root.files = _ETC | root.files
        root.folders |= {"etc/ssl/certs", "tmp"}
        root.alternatives["usr/bin/python"] = "/usr/bin/python3"
        root.write(folder / "root")
        (folder / "mount").mkdir()
        if emulator:
            link_or_copy(self._result(emulator), folder / "qemu-s390x")

    def _result(self, job: "Future[Any]") -> Any:
        """`job`'s result, unless another job fails first."""
        while not job.done():
            for done in wait(self.jobs, timeout=0.02, return_when=FIRST_EXCEPTION).done:
                done.result()
        return job.result()

    def _compile(self, package: Package, files: Unpacked, tools: Path) -> Unpacked | None:
        version = self.recipe.python_version
        sources = [
            path
            for path in files.contents.files
            if path.startswith("usr/lib/python3") and bytecode.worth_compiling(path)
        ]
        named = package.name in self.request.packages or package.name.startswith("libpython")
        if (
            not named
            and sum((files.folder / p).stat().st_size for p in sources) > _LARGEST_DEPENDENCY
        ):
            return None
        if not sources:
            return None
        outputs = {
            path: posixpath.join(
                posixpath.dirname(path),
                "__pycache__",
                bytecode.bytecode_name(posixpath.basename(path), version),
            )
            for path in sources
        }

        def fill(folder: Path) -> None:
            jobs = [(f"{files.folder}/{s}", f"{folder}/{o}", f"/{s}") for s, o in outputs.items()]
            bytecode.compile_files(tools, self.request.host, version, jobs)

        folder = cache.publish(self.store.entry(package, f"python{version}"), fill)
        return Unpacked(folder, Contents([o for o in outputs.values() if (folder / o).exists()]))

    def _write_manifest(self, folder: Path) -> None:
        manifest = {
            "endian-image": IMAGE_VERSION,
            "suite": self.settings.image,
            "architecture": self.request.architecture,
            "host": self.request.host,
            "python_version": self.recipe.python_version,
            "requested": self.request.packages,
            "requested_host": self.request.host_packages,
            "packages": {package.name: package.version for package in self.recipe.guest},
            "host_packages": {package.name: package.version for package in self.recipe.host},
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
        # What `endian image remove` must keep while this image stays.
        used = (*self.recipe.guest, *self.recipe.for_host)
        (folder / "packages.txt").write_text("\n".join(package.sha256[:32] for package in used))
