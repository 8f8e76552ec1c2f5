"""The HTTP client, for Debian's packages and Python's source releases. It is slow to import."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import IO

import httpx2

from endian import __version__
from endian.core.errors import HostError
from endian.qemu.routes import ProxyChoice, Routes
from endian.qemu.transfer import AttemptError, Transfer
from endian.qemu.urls import path_of, without_password

RETRY_PAUSES = (0.3, 1.0, 2.0)
LONGEST_PAUSE = 60.0  # However long a server's Retry-After is.


class FetchError(HostError):
    """`status` is the server's HTTP status, if that was the cause. A missing local file is 404."""

    def __init__(self, url: str, failure: AttemptError) -> None:
        super().__init__(f"cannot get {without_password(url)}: {failure}")
        self.status, self.reason = failure.status, str(failure)


class Fetcher:
    """Downloads files, with retries. Threads may share one, and setting `cancelled` stops them.

    With `pauses`, every failure that may pass is retried once after each of those pauses.
    """

    def __init__(
        self,
        *,
        auth: httpx2.Auth | None = None,
        trusted_hosts: Iterable[str] = (),
        ca_bundle: str | None = None,
        client_cert: str | None = None,
        proxy: str | ProxyChoice | None = None,
        timeout: float = 20.0,
        pauses: Sequence[float] | None = None,
        cancelled: threading.Event | None = None,
    ) -> None:
        self._timeout, self._pauses = timeout, pauses
        self.cancelled = cancelled or threading.Event()
        self._client = httpx2.Client(
            auth=auth,
            transport=Routes(trusted_hosts, ca_bundle, client_cert, proxy),
            timeout=timeout,
            follow_redirects=True,
            # Some servers label a .gz file as gzip-encoded, so the bytes are kept as they come.
            headers={"User-Agent": f"endian/{__version__}", "Accept-Encoding": "identity"},
        )

    def save(
        self,
        url: str,
        file: IO[bytes],
        sha256: str | None = None,
        size: int | None = None,
        *,
        limit: int | None = None,
        advance: Callable[[int], None] = lambda amount: None,
    ) -> None:
        """Replace the content of `file`, or raise `FetchError`. `limit` caps an unknown `size`."""
        tried = 0
        while True:
            file.seek(0)
            file.truncate()
            try:
                with _local_file(url) if url.startswith("file:") else self._body(url) as chunks:
                    _write_checked(chunks, file, sha256, size, limit, advance)
                return
            except AttemptError as failure:
                advance(-file.tell())
                usual = RETRY_PAUSES[: failure.retries]
                pauses = (self._pauses if usual and self._pauses else usual)[tried:]
                if not pauses or self.cancelled.wait(max(pauses[0], failure.pause)):
                    raise FetchError(url, failure) from None
                tried += 1

    @contextmanager
    def _body(self, url: str) -> Iterator[Iterator[bytes]]:
        def begin() -> httpx2.Response:
            return self._client.send(self._client.build_request("GET", url), stream=True)

        with Transfer(begin, self._timeout, self.cancelled) as transfer:
            response = transfer.head()
            if (status := response.status_code) != 200:
                may_pass = status in (408, 429) or response.is_server_error
                raise AttemptError(
                    f"HTTP {status} {response.reason_phrase}".strip(),
                    status,
                    retries=len(RETRY_PAUSES) if may_pass else 0,
                    pause=_retry_after(response),
                )
            yield transfer.body()


@contextmanager
def _local_file(url: str) -> Iterator[Iterator[bytes]]:
    try:
        source = path_of(url).open("rb")
    except FileNotFoundError:
        raise AttemptError("no such file", 404) from None
    except (OSError, ValueError) as error:
        raise AttemptError(getattr(error, "strerror", None) or str(error)) from None
    with source:
        yield iter(partial(source.read, 1 << 20), b"")


def _write_checked(
    chunks: Iterator[bytes],
    file: IO[bytes],
    sha256: str | None,
    size: int | None,
    limit: int | None,
    advance: Callable[[int], None],
) -> None:
    most, hasher = limit if size is None else size, hashlib.sha256()
    for chunk in chunks:
        if most is not None and file.tell() + len(chunk) > most:
            raise AttemptError(f"refused, as it is longer than the {most} bytes expected")
        hasher.update(chunk)
        advance(file.write(chunk))
    file.flush()
    if size is not None and file.tell() < size:
        raise AttemptError(f"cut off after {file.tell()} of {size} bytes", retries=2)
    if sha256 and (found := hasher.hexdigest()) != sha256.lower():
        raise AttemptError(f"refused, as its SHA-256 is {found}, not {sha256}")


def _retry_after(response: httpx2.Response) -> float:
    text = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(text)) else int(text)
        return min(seconds, LONGEST_PAUSE)
    return 0
