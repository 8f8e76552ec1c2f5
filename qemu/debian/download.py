"""Files from Debian's mirrors, checked against their size and SHA-256."""

import io
import threading
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from endian.core.errors import HostError, needs_extra
from endian.qemu.urls import without_password

if TYPE_CHECKING:
    from endian.qemu.fetch import Fetcher

STALL_SECONDS = 20.0
# Debian's snapshot service is slow, and throttles a client that opens many connections.
SNAPSHOT_CONNECTIONS = 2
SNAPSHOT_PAUSES = (2.0, 5.0, 15.0, 30.0, 60.0)
_LARGEST_UNSIZED = 16 << 20  # Only InRelease has no known size; it is under 1 MB.
_MISSING = {404, 410}


class MirrorError(HostError):
    """No mirror supplied the file. `answered` is false if one failed without an HTTP status."""

    def __init__(self, message: str, answered: bool = True) -> None:
        super().__init__(message)
        self.answered = answered


class MissingError(MirrorError):
    """Every mirror answered that it has no such file."""


class SnapshotSource(NamedTuple):
    address: str
    named: bool  # The user chose it, so it is also used when a mirror is down.


class Downloader:
    """Downloads a file from the first mirror that has it, or else from the snapshot service.

    An `uncertain` mirror may be a vendor's, so any failure of it moves on to the next. Threads may
    share a downloader, and `cancel` stops them all.
    """

    def __init__(
        self,
        mirrors: Sequence[str],
        snapshot: SnapshotSource | None = None,
        uncertain: Collection[str] = (),
    ) -> None:
        self._mirrors, self._snapshot, self._uncertain = mirrors, snapshot, uncertain
        self._cancelled = threading.Event()
        self._snapshot_slots = threading.Semaphore(SNAPSHOT_CONNECTIONS)
        self._fetcher = cache(self._new_fetcher)

    def cancel(self) -> None:
        self._cancelled.set()

    def read(
        self,
        path: str,
        sha256: str | None = None,
        size: int | None = None,
        advance: Callable[[int], None] = lambda amount: None,
    ) -> bytes:
        # Imported late, since an image whose packages are all cached needs no HTTP client.
        with needs_extra("qemu"):
            from endian.qemu.fetch import FetchError

        failures: dict[str, FetchError] = {}
        file = io.BytesIO()

        def saved_from(mirror: str, *, patient: bool = False) -> bool:
            url, fetcher = f"{mirror}/{quote(path, safe='/+~')}", self._fetcher(patient)
            try:
                fetcher.save(url, file, sha256, size, limit=_LARGEST_UNSIZED, advance=advance)
            except FetchError as failure:
                failures[mirror] = failure
                return False
            return True

        outage = False
        for mirror in self._mirrors:
            if saved_from(mirror):
                return file.getvalue()
            outage = failures[mirror].status not in _MISSING and mirror not in self._uncertain
            if outage:
                break
        snapshot = self._snapshot
        if snapshot and not self._cancelled.is_set() and (snapshot.named or not outage):
            with self._snapshot_slots:
                # In an outage the network itself may be down, and patience only delays the error.
                if saved_from(snapshot.address, patient=not outage):
                    return file.getvalue()
        reasons = "; ".join(f"{without_password(m)}: {f.reason}" for m, f in failures.items())
        statuses = {failure.status for failure in failures.values()}
        if statuses <= _MISSING:
            raise MissingError(f"cannot get {path} ({reasons})")
        raise MirrorError(
            f"cannot get {path} ({reasons}); try again, or set ENDIAN_MIRROR", None not in statuses
        )

    def _new_fetcher(self, patient: bool) -> "Fetcher":
        from endian.qemu.debian.apt import AptConfig
        from endian.qemu.fetch import Fetcher

        config = AptConfig.of_this_host()
        return Fetcher(
            auth=config,
            proxy=config.proxy,
            timeout=3 * STALL_SECONDS if patient else STALL_SECONDS,
            pauses=SNAPSHOT_PAUSES if patient else None,
            cancelled=self._cancelled,
        )
