"""Files from Debian's mirrors, checked against their size and SHA-256."""

import io
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

from endian.core.errors import HostError, needs_extra
from endian.qemu.urls import without_password

if TYPE_CHECKING:
    from endian.qemu.fetch import Fetcher

STALL_SECONDS = 20.0
_LARGEST_UNSIZED = 16 << 20  # Only InRelease has no known size; it is under 1 MB.


class MirrorError(HostError):
    """No mirror gave the file. `answered` is false if one gave no HTTP status."""

    def __init__(self, message: str, answered: bool = True) -> None:
        super().__init__(message)
        self.answered = answered


class MissingError(MirrorError):
    """Every mirror answered that it has no such file."""


class Downloader:
    """Tries each mirror in turn. Threads may share one; `cancel` stops them all."""

    def __init__(self, mirrors: Sequence[str]) -> None:
        self.mirrors = mirrors
        self._cancelled, self._lock = threading.Event(), threading.Lock()
        self._fetcher: Fetcher | None = None

    def cancel(self) -> None:
        self._cancelled.set()

    def read(self, path: str, sha256: str | None = None, size: int | None = None) -> bytes:
        buffer = io.BytesIO()
        self.save(path, buffer, sha256, size)
        return buffer.getvalue()

    def save(
        self,
        path: str,
        file: BinaryIO,
        sha256: str | None,
        size: int | None,
        advance: Callable[[int], None] = lambda amount: None,
    ) -> None:
        # Only now, since an image whose packages are all cached needs no client.
        with needs_extra("qemu"):
            from endian.qemu.debian import apt
            from endian.qemu.fetch import Fetcher, FetchError
        with self._lock:
            if self._fetcher is None:
                config = apt.AptConfig.of_this_host()
                self._fetcher = Fetcher(auth=config, proxy=config.proxy, timeout=STALL_SECONDS)
                self._fetcher.cancelled = self._cancelled
        failures = {}
        for mirror in self.mirrors:
            url = f"{mirror}/{quote(path, safe='/+~')}"
            try:
                self._fetcher.save(url, file, sha256, size, limit=_LARGEST_UNSIZED, advance=advance)
                return
            except FetchError as failure:
                failures[without_password(mirror)] = failure
                if self._cancelled.is_set():
                    break
        reasons = "; ".join(f"{mirror}: {failure.reason}" for mirror, failure in failures.items())
        statuses = {failure.status for failure in failures.values()}
        if statuses <= {404, 410}:
            raise MissingError(f"cannot get {path} ({reasons})")
        raise MirrorError(
            f"cannot get {path} ({reasons}); try again, or set ENDIAN_MIRROR", None not in statuses
        )
