"""Download, unpack and byte-compile a recipe's packages, and merge them into a root's tree."""

import posixpath
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from endian import progress
from endian.qemu import cache
from endian.qemu.debian.archive import package_downloader
from endian.qemu.debian.index import Package
from endian.qemu.debian.suites import suite_named
from endian.qemu.debian.unpack import PackageFiles
from endian.qemu.images import bytecode
from endian.qemu.images.image import start_up_path
from endian.qemu.images.packages import PackageStore, Unpacked
from endian.qemu.images.recipe import Recipe
from endian.qemu.images.tree import Tree
from endian.qemu.links import link_or_copy
from endian.qemu.machine import usable_cores
from endian.settings import Settings

T = TypeVar("T")

_DOWNLOADS = 6
# A dependency with more source than this is mostly never imported (SymPy, Pygments).
_LARGEST_DEPENDENCY = 3 << 20
# Debian's maintainer scripts would create these. Containers put the host's over most of them.
_ETC = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "etc/hosts": b"127.0.0.1 localhost\n::1 localhost\n",
    "etc/resolv.conf": b"",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
}
# Where OpenSSL looks for certificates. Debian ships these links with the openssl command.
_TLS_LINKS = {
    "usr/lib/ssl/cert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "usr/lib/ssl/certs": "/etc/ssl/certs",
}


def gather(settings: Settings, recipe: Recipe, folder: Path) -> Tree:
    """Return the guest's root. The host's tools and the emulator are put in `folder`."""
    store = PackageStore(settings, package_downloader(settings))
    size = sum(package.size for package in store.lacking(recipe))
    text = (
        f"building the {settings.image} image for {recipe.request.architecture}: "
        f"{len(recipe.guest) + len(recipe.host)} packages, {size / 1e6:.0f} MB to download"
    )
    with (
        progress.step(text, size) as advance,
        ThreadPoolExecutor(_DOWNLOADS) as downloads,
        ThreadPoolExecutor(usable_cores()) as compilers,
    ):
        jobs = _Jobs()
        try:
            emulator = None
            if recipe.emulator:  # First, as it takes longest.
                member = suite_named(recipe.suite).emulator_path
                emulator = jobs.start(downloads, store.emulator, recipe.emulator, member, advance)
            order = sorted(recipe.unpacked, key=lambda p: (p not in recipe.tools, -p.size))
            unpacked = {p: jobs.start(downloads, store.unpacked, p, advance) for p in order}

            tools = Tree()
            for package in recipe.tools:
                tools.add(jobs.result(unpacked[package]))
            tools.write(folder / "tools")
            compiled = []
            if f"usr/bin/python{recipe.python_version}" in tools:
                for package in order:
                    if package in recipe.guest or package in recipe.host:
                        arguments = store, recipe, package, jobs.result(unpacked[package]), folder
                        compiled.append(jobs.start(compilers, _compile, *arguments))

            root = Tree()
            for package in (*recipe.guest, *recipe.host):
                root.add(jobs.result(unpacked[package]), for_host=package in recipe.host)
            for files in filter(None, map(jobs.result, compiled)):
                root.add(files)
            if emulator:
                link_or_copy(jobs.result(emulator), folder / "qemu-s390x")
        finally:
            store.downloader.cancel()
            jobs.cancel()
    _add_standard_files(root, recipe)
    return root


def _add_standard_files(root: Tree, recipe: Recipe) -> None:
    root.files = _ETC | {start_up_path(recipe.python_version): b""} | root.files
    root.links = _TLS_LINKS | root.links
    root.folders |= {"etc/ssl/certs", "tmp"}
    root.alternatives["usr/bin/python"] = "/usr/bin/python3"
    for name in ("python3", "python3-config"):
        if recipe.request.python and f"usr/bin/{name}" in root.links:
            root.links[f"usr/bin/{name}"] = name.replace("3", recipe.python_version)


class _Jobs:
    """Jobs in several pools. Waiting for one of them raises as soon as any has failed."""

    def __init__(self) -> None:
        self._running: set[Future[Any]] = set()

    def start(self, pool: ThreadPoolExecutor, work: Callable[..., T], *args: object) -> Future[T]:
        job = pool.submit(work, *args)
        self._running.add(job)
        return job

    def result(self, job: Future[T]) -> T:
        while job in self._running:
            finished, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for other in finished:
                other.result()
        return job.result()

    def cancel(self) -> None:
        for job in self._running:
            job.cancel()


def _compile(
    store: PackageStore, recipe: Recipe, package: Package, unpacked: Unpacked, folder: Path
) -> Unpacked | None:
    version = recipe.python_version
    sources = {
        path: unpacked.folder / name
        for path, name in unpacked.contents.files.items()
        if path.startswith(("usr/lib/python3/", f"usr/lib/python{version}/"))
        and bytecode.worth_compiling(path)
    }
    kind = f"python{version}-all"
    named = package.name in recipe.request.packages or package.name.startswith("libpython")
    if not named and sum(file.stat().st_size for file in sources.values()) > _LARGEST_DEPENDENCY:
        # Only the top of the package, and private modules, which a plain import tends to load.
        sources = {p: f for p, f in sources.items() if p.count("/") <= 5 or "/_" in p}
        kind = f"python{version}-top"
    if not sources:
        return None

    def fill(staging: Path) -> None:
        jobs = [(str(file), str(staging / file.name), f"/{path}") for path, file in sources.items()]
        bytecode.compile_files(folder / "tools", recipe.request.host, version, jobs)

    entry = cache.publish_sealed(store.entry(package, kind), fill)
    files = {}
    for path, file in sources.items():
        if (entry / file.name).exists():
            parent, name = posixpath.split(path)
            files[f"{parent}/__pycache__/{bytecode.bytecode_name(name, version)}"] = file.name
    return Unpacked(entry, PackageFiles(files))
