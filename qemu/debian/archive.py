"""A suite's package indexes, cached so that images and their twins see the same versions."""

import lzma
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from endian.core.errors import HostError, located
from endian.qemu import cache, progress
from endian.qemu.debian.download import Downloader, MissingError
from endian.qemu.debian.index import DebianIndex, LockedIndex, MirrorIndex
from endian.qemu.debian.lock import followed_lock
from endian.qemu.debian.mirrors import choose_mirror
from endian.qemu.debian.release import SuiteRelease, parse_release, verified_text
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.settings import Settings
from endian.qemu.urls import without_password


def package_index(settings: Settings, architecture: str = GUEST) -> DebianIndex:
    """What images may hold: a lock's packages if one is followed, else the suite's."""
    if lock := followed_lock(settings):
        if architecture not in lock.packages:
            raise HostError(
                f"{settings.lock} has no packages for {architecture}; "
                f"run `endian image lock --host {architecture}`"
            )
        return LockedIndex(str(settings.lock), architecture, lock.packages[architecture])
    path = _cached(settings, architecture)
    if path is None:
        refresh_indexes(settings, [architecture])
        path = _cached(settings, architecture)
    assert path is not None
    return _load(f"Debian {settings.image}", architecture, path)


def package_downloader(settings: Settings) -> Downloader:
    return Downloader(list(filter(None, (choose_mirror(settings), settings.snapshot_mirror))))


def refresh_indexes(settings: Settings, architectures: Iterable[str] = ()) -> bool:
    """Fetch the mirror's current indexes, and say whether they differ from the cached ones."""
    folder, mirror = _folder(settings), choose_mirror(settings)
    # A build needs the guest's and the host's, and both must come from one release.
    own = [host_architecture()] if sys.platform == "linux" else []
    wanted = sorted({GUEST, *own, *architectures})
    text = f"reading the package index of Debian {settings.image} from {without_password(mirror)}"
    with cache.locked(folder), progress.step(text):
        downloader = Downloader([mirror])
        content = fetch_release(settings, downloader)
        release = parse_release(content)
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        paths = {name: folder / _listed(settings, release, name)[1] for name in wanted}

        def fetch(architecture: str) -> None:
            if not paths[architecture].exists():
                packages = _fetch_packages(settings, downloader, release, architecture)
                cache.write_file(paths[architecture], packages)

        with ThreadPoolExecutor() as pool:
            try:
                list(pool.map(fetch, wanted))
            finally:
                downloader.cancelled.set()
        previous = _read(folder / "Release")
        cache.write_file(folder / "Release", content)
        # The previous release's files stay, for a process that is about to open them.
        kept = {
            sha256 for r in (release, parse_release(previous)) for sha256, _ in r.files.values()
        }
        for path in folder.iterdir():
            if path.name not in kept and path.name != "Release":
                path.unlink()
    return previous != content


def _folder(settings: Settings) -> Path:
    source = cache.digest(without_password(choose_mirror(settings)), settings.keyring)
    return cache.store(settings) / "indexes" / f"{settings.image}-{source}"


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _cached(settings: Settings, architecture: str) -> Path | None:
    folder = _folder(settings)
    if not (content := _read(folder / "Release")):
        return None
    path = folder / _listed(settings, parse_release(content), architecture)[1]
    return path if path.exists() else None


@lru_cache(maxsize=2)
def _load(origin: str, architecture: str, path: Path) -> DebianIndex:
    return MirrorIndex(origin, architecture, path.read_bytes())


def fetch_release(settings: Settings, downloader: Downloader) -> bytes:
    """The text of the suite's release, once its signature holds."""
    path = f"dists/{settings.image}/InRelease"
    try:
        signed = downloader.read(path)
    except MissingError as error:
        raise HostError(
            f"{error}; the image must be a suite that the mirror has, such as forky or bookworm"
        ) from None
    with located(f"{without_password(downloader.mirrors[0])}/{path}"):
        content = verified_text(signed, settings.keyring)
        release = parse_release(content)
        if settings.image not in release.names:
            raise HostError(f"refused, as it describes {' or '.join(release.names)}")
    if release.valid_until and release.valid_until < datetime.now(UTC):
        progress.warn(
            f"the mirror's index expired on {release.valid_until:%Y-%m-%d}, "
            "as a snapshot's does; its packages may be out of date"
        )
    return content


def _listed(settings: Settings, release: SuiteRelease, architecture: str) -> tuple[str, str, int]:
    path = f"main/binary-{architecture}/Packages.xz"
    if path not in release.files:
        raise HostError(
            f"Debian {settings.image} has no {architecture} packages; use another image"
        )
    return (path, *release.files[path])


def _fetch_packages(
    settings: Settings, downloader: Downloader, release: SuiteRelease, architecture: str
) -> bytes:
    path, sha256, size = _listed(settings, release, architecture)
    # By hash first: the plain name may already be the next release's.
    names = [path.replace("Packages.xz", f"by-hash/SHA256/{sha256}")] * release.by_hash + [path]
    for name in names:
        try:
            return lzma.decompress(downloader.read(f"dists/{settings.image}/{name}", sha256, size))
        except MissingError as error:
            missing = error
        except lzma.LZMAError as error:
            raise HostError(f"the mirror's {path} is not an xz file: {error}") from None
    raise HostError(f"{missing}; set ENDIAN_MIRROR to a mirror that carries {architecture}")
