"""A suite's package indexes, cached so that images and their twins see the same versions."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from pathlib import Path

from endian import progress
from endian.core.errors import HostError, located
from endian.qemu import cache
from endian.qemu.debian.download import Downloader, MirrorError, MissingError, SnapshotSource
from endian.qemu.debian.index import DebianIndex, LockedIndex
from endian.qemu.debian.lock import followed_lock
from endian.qemu.debian.mirrors import SNAPSHOT_MIRROR, mirror_candidates, uncertain_mirrors
from endian.qemu.debian.release import SuiteRelease, parse_release, verified_text
from endian.qemu.debian.state import cached_release, index_folder
from endian.qemu.debian.suites import ALIASES, GUEST, own_architectures
from endian.qemu.urls import without_password
from endian.settings import Settings

# The names that a package index can have, preferred one first.
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "Packages.xz": lzma.decompress,
    "Packages.gz": gzip.decompress,
    "Packages": bytes,
}


class _NotCarriedError(HostError):
    """A mirror works, but lacks the suite or an architecture."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(f"{reason}; {remedy}")
        self.reason = reason


def package_index(settings: Settings, architecture: str = GUEST) -> DebianIndex:
    """Return what images may hold: a lock's packages if one is followed, else the suite's."""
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
            with suppress(_NotCarriedError):  # Another mirror may have that architecture.
                path = index_folder(settings, mirror) / _cache_name(settings, content, architecture)
                if path.exists():
                    return _load(f"Debian {settings.image}", architecture, path)
        refresh_indexes(settings, [architecture])


def codename(settings: Settings) -> str:
    """Return the suite's codename, such as trixie for the alias `stable`."""
    if settings.image not in ALIASES:
        return settings.image
    if lock := followed_lock(settings):
        return lock.suite
    while not (cached := cached_release(settings)):
        refresh_indexes(settings)
    return parse_release(cached[1]).names[0]


def usable_mirrors(settings: Settings) -> list[str]:
    """Return the mirrors to try. The one whose index is cached comes first."""
    cached, candidates = cached_release(settings), mirror_candidates(settings)
    return list(dict.fromkeys([cached[0], *candidates])) if cached else candidates


def package_downloader(settings: Settings) -> Downloader:
    """Return a downloader for the cached index's mirror, or with a lock, for every mirror."""
    lock, mirrors = followed_lock(settings), usable_mirrors(settings)
    snapshot = _snapshot(settings, lock.date if lock else None)
    return Downloader(mirrors if lock else mirrors[:1], snapshot, uncertain_mirrors(settings))


def _snapshot(settings: Settings, locked: datetime | None) -> SnapshotSource | None:
    # With a keyring, the packages come from an archive of the user's own and not from Debian's.
    address = settings.snapshot_mirror or (None if settings.keyring else SNAPSHOT_MIRROR)
    if not address or address == "none" or (locked is None and "{date}" in address):
        return None
    if locked:
        # The service serves its last import before a time, and imports an index some hours after
        # the index's date. A day later, Debian has not yet deleted any file that the index names.
        address = address.replace("{date}", f"{locked + timedelta(days=1):%Y%m%dT%H%M%SZ}")
    return SnapshotSource(address, named=bool(settings.snapshot_mirror))


def refresh_indexes(settings: Settings, architectures: Iterable[str] = ()) -> bool:
    """Fetch the mirror's current indexes, and say whether they differ from the cached ones."""
    # A build needs the guest's and the host's, and both must come from one release.
    wanted = sorted({GUEST, *own_architectures(), *architectures})
    candidates = mirror_candidates(settings)
    with cache.locked(index_folder(settings, candidates[0])):
        previous = cached_release(settings) or ("", b"")
        mirror, content = _from_first_mirror(settings, partial(_fetch_indexes, settings, wanted))
        folder = index_folder(settings, mirror)
        cache.write_file(folder / "Release", content)
        for other in set(candidates) - {mirror}:
            (index_folder(settings, other) / "Release").unlink(missing_ok=True)
        # The previous release's files stay, for a process that is about to open them.
        releases = map(parse_release, (content, previous[1]))
        kept = {sha256 for release in releases for sha256, _ in release.files.values()}
        for path in folder.iterdir():
            if path.name not in kept and path.name != "Release":
                path.unlink()
    return previous != (mirror, content)


def _fetch_indexes(settings: Settings, architectures: list[str], mirror: str) -> bytes:
    """Cache the mirror's package indexes, and return the text of their release."""
    content = _fetch_release(settings, mirror)
    folder, downloader = index_folder(settings, mirror), Downloader([mirror])
    folder.mkdir(exist_ok=True)

    def fetch(architecture: str) -> None:
        if not (path := folder / _cache_name(settings, content, architecture)).exists():
            release = parse_release(content)
            cache.write_file(path, _fetch_packages(settings, downloader, release, architecture))

    text = f"reading the package index of Debian {settings.image} from {mirror}"
    with progress.step(without_password(text)), ThreadPoolExecutor() as pool:
        try:
            list(pool.map(fetch, architectures))
        finally:
            downloader.cancel()
    return content


@contextmanager
def unpacking(index: str) -> Iterator[None]:
    try:
        yield
    except (lzma.LZMAError, zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise HostError(f"the mirror's {index} cannot be unpacked: {error}") from None


@lru_cache(maxsize=2)
def _load(origin: str, architecture: str, path: Path) -> DebianIndex:
    return DebianIndex(origin, architecture, path.read_bytes())


def fetch_release(settings: Settings) -> tuple[str, bytes]:
    """Return the first mirror that has the suite with a good signature, and its release's text."""
    return _from_first_mirror(settings, partial(_fetch_release, settings))


def _from_first_mirror(settings: Settings, fetch: Callable[[str], bytes]) -> tuple[str, bytes]:
    """Call `fetch` with each mirror in turn, and return the first that works, with its result.

    Any other failure than a missing suite or architecture is final, unless the mirror may be a
    vendor's archive.
    """
    *others, last = usable_mirrors(settings)
    for mirror in others:
        try:
            return mirror, fetch(mirror)
        except _NotCarriedError as error:
            reason = error.reason
        except HostError as error:
            if mirror not in uncertain_mirrors(settings):
                raise
            reason = str(error)
        progress.note(f"passing over {without_password(mirror)}: {reason}")
    return last, fetch(last)


def _fetch_release(settings: Settings, mirror: str) -> bytes:
    path = f"dists/{settings.image}/InRelease"
    try:
        signed = Downloader([mirror]).read(path)
    except MissingError as error:
        remedy = "the image must be a suite that the mirror has, such as forky or bookworm"
        raise _NotCarriedError(str(error), remedy) from None
    with located(f"{without_password(mirror)}/{path}"):
        content = verified_text(signed, settings.keyring)
        release = parse_release(content)
        if settings.image not in release.names:
            raise HostError(f"refused, as it describes {' or '.join(release.names)}")
    _paths(settings, release, GUEST)  # This raises if the suite has lost s390x.
    if release.valid_until and release.valid_until < datetime.now(UTC):
        progress.warn(
            f"the mirror's index expired on {release.valid_until:%Y-%m-%d}, "
            "as a snapshot's does; its packages may be out of date"
        )
    return content


def _paths(settings: Settings, release: SuiteRelease, architecture: str) -> list[str]:
    paths = [f"main/binary-{architecture}/{name}" for name in _DECOMPRESSORS]
    if listed := [path for path in paths if path in release.files]:
        return listed
    reason = f"the mirror's Debian {settings.image} has no {architecture} packages"
    raise _NotCarriedError(reason, "use another image, or set ENDIAN_MIRROR to another mirror")


def _cache_name(settings: Settings, content: bytes, architecture: str) -> str:
    """Return the hash of an index's preferred compression, whichever one was downloaded."""
    release = parse_release(content)
    return release.files[_paths(settings, release, architecture)[0]][0]


def _fetch_packages(
    settings: Settings, downloader: Downloader, release: SuiteRelease, architecture: str
) -> bytes:
    failures = []
    for path in _paths(settings, release, architecture):
        try:
            with unpacking(path):
                decompress = _DECOMPRESSORS[path.rpartition("/")[2]]
                return decompress(download_index(settings, downloader, release, path))
        except MirrorError as error:
            if not error.answered:
                raise
            failures.append(error)
    for failure in failures:
        if not isinstance(failure, MissingError):
            raise failure
    remedy = f"set ENDIAN_MIRROR to a mirror that carries {architecture}"
    raise _NotCarriedError(str(failures[0]), remedy)


def download_index(
    settings: Settings,
    downloader: Downloader,
    release: SuiteRelease,
    path: str,
    advance: Callable[[int], None] = lambda amount: None,
) -> bytes:
    """Download a file of `release`. Its hash is tried first, as its name may be a newer file's."""
    (sha256, size), suite = release.files[path], f"dists/{settings.image}"
    if release.by_hash:
        hashed = f"{suite}/{path.rpartition('/')[0]}/by-hash/SHA256/{sha256}"
        try:
            return downloader.read(hashed, sha256, size, advance)
        except MirrorError as error:
            if not error.answered:
                raise
    return downloader.read(f"{suite}/{path}", sha256, size, advance)
