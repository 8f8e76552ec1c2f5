"""A suite's package indexes, cached so that images and their twins see the same versions."""

import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from endian import progress
from endian.core.errors import HostError, located
from endian.qemu import cache
from endian.qemu.debian.download import Downloader, MirrorError, MissingError
from endian.qemu.debian.index import DebianIndex, LockedIndex, MirrorIndex
from endian.qemu.debian.lock import followed_lock
from endian.qemu.debian.mirrors import mirror_candidates
from endian.qemu.debian.release import SuiteRelease, parse_release, verified_text
from endian.qemu.debian.state import cached_release, index_folder
from endian.qemu.debian.suites import ALIASES, GUEST, host_architecture
from endian.qemu.urls import without_password
from endian.settings import Settings

# The forms of an index, best first.
_FORMS: dict[str, Callable[[bytes], bytes]] = {
    "Packages.xz": lzma.decompress,
    "Packages.gz": gzip.decompress,
    "Packages": bytes,
}


def package_index(settings: Settings, architecture: str = GUEST) -> DebianIndex:
    """What images may hold: a lock's packages if one is followed, else the suite's."""
    if lock := followed_lock(settings):
        if architecture not in lock.packages:
            raise HostError(
                f"{settings.lock} has no packages for {architecture}; "
                f"run `endian image lock --host {architecture}`"
            )
        return LockedIndex(str(settings.lock), architecture, lock.packages[architecture])
    while True:
        if cached := cached_release(settings):
            mirror, content = cached
            path = index_folder(settings, mirror) / _name(settings, content, architecture)
            if path.exists():
                return _load(f"Debian {settings.image}", architecture, path)
        refresh_indexes(settings, [architecture])


def codename(settings: Settings) -> str:
    """The suite's lasting name: `stable` is trixie for some years, and then forky."""
    if settings.image not in ALIASES:
        return settings.image
    if lock := followed_lock(settings):
        return lock.suite
    while not (cached := cached_release(settings)):
        refresh_indexes(settings)
    return parse_release(cached[1]).names[0]


def usable_mirrors(settings: Settings) -> list[str]:
    """The one whose index is cached, or else all that may be Debian's."""
    cached = cached_release(settings)
    return [cached[0]] if cached else mirror_candidates(settings)


def package_downloader(settings: Settings) -> Downloader:
    return Downloader(list(filter(None, (*usable_mirrors(settings), settings.snapshot_mirror))))


def refresh_indexes(settings: Settings, architectures: Iterable[str] = ()) -> bool:
    """Fetch the mirror's current indexes, and say whether they differ from the cached ones."""
    # A build needs the guest's and the host's, and both must come from one release.
    own = [host_architecture()] if sys.platform == "linux" else []
    wanted = sorted({GUEST, *own, *architectures})
    with cache.locked(index_folder(settings, mirror_candidates(settings)[0])):
        mirror, content = fetch_release(settings)
        folder, downloader = index_folder(settings, mirror), Downloader([mirror])
        release = parse_release(content)
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(".*.part"):
            leftover.unlink()

        def fetch(architecture: str) -> None:
            if not (path := folder / _name(settings, content, architecture)).exists():
                cache.write_file(path, _fetch_packages(settings, downloader, release, architecture))

        text = f"reading the package index of Debian {settings.image} from {mirror}"
        with progress.step(without_password(text)), ThreadPoolExecutor() as pool:
            try:
                list(pool.map(fetch, wanted))
            finally:
                downloader.cancel()
        previous = (cached_release(settings) or ("", b""))[1]
        cache.write_file(folder / "Release", content)
        # The previous release's files stay, for a process that is about to open them.
        kept = {
            sha256 for r in (release, parse_release(previous)) for sha256, _ in r.files.values()
        }
        for path in folder.iterdir():
            if path.name not in kept and path.name != "Release":
                path.unlink()
    return previous != content


@contextmanager
def unpacking(index: str) -> Iterator[None]:
    try:
        yield
    except (lzma.LZMAError, zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise HostError(f"the mirror's {index} cannot be unpacked: {error}") from None


@lru_cache(maxsize=2)
def _load(origin: str, architecture: str, path: Path) -> DebianIndex:
    return MirrorIndex(origin, architecture, path.read_bytes())


def fetch_release(settings: Settings) -> tuple[str, bytes]:
    """The first mirror that has the suite with a good signature, and the text of its release."""
    *others, last = usable_mirrors(settings)
    for mirror in others:
        try:
            return mirror, _fetch_release(settings, mirror)
        except HostError as error:
            progress.note(f"passing over one of apt's sources: {error}")
    return last, _fetch_release(settings, last)


def _fetch_release(settings: Settings, mirror: str) -> bytes:
    path = f"dists/{settings.image}/InRelease"
    try:
        signed = Downloader([mirror]).read(path)
    except MissingError as error:
        raise HostError(
            f"{error}; the image must be a suite that the mirror has, such as forky or bookworm"
        ) from None
    with located(f"{without_password(mirror)}/{path}"):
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


def _paths(settings: Settings, release: SuiteRelease, architecture: str) -> list[str]:
    paths = [f"main/binary-{architecture}/{form}" for form in _FORMS]
    if listed := [path for path in paths if path in release.files]:
        return listed
    raise HostError(f"Debian {settings.image} has no {architecture} packages; use another image")


def _name(settings: Settings, content: bytes, architecture: str) -> str:
    """An index is cached under the hash of its best form, whichever was fetched."""
    release = parse_release(content)
    return release.files[_paths(settings, release, architecture)[0]][0]


def _fetch_packages(
    settings: Settings, downloader: Downloader, release: SuiteRelease, architecture: str
) -> bytes:
    failures = []
    for path in _paths(settings, release, architecture):
        for name in release.places(path):
            try:
                packed = downloader.read(f"dists/{settings.image}/{name}", *release.files[path])
                with unpacking(path):
                    return _FORMS[path.rpartition("/")[2]](packed)
            except MirrorError as error:
                if not error.answered:
                    raise
                if name == path:
                    failures.append(error)
    if refusal := next((each for each in failures if not isinstance(each, MissingError)), None):
        raise refusal
    raise HostError(f"{failures[0]}; set ENDIAN_MIRROR to a mirror that carries {architecture}")
