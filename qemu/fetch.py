"""The HTTP client, for Debian's packages and Python's source releases. It is slow to import."""

import hashlib
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import IO

import httpx2

from endian import __version__
from endian.core.errors import HostError
from endian.qemu.routes import ProxyChoice, Routes
from endian.qemu.urls import path_of, without_password

RETRY_PAUSES = (0.3, 1.0, 2.0)
LONGEST_PAUSE = 60.0  # However long a server's Retry-After is.
SLOWEST_RATE = 256  # Bytes a second. A modem shared by eight downloads is three times as fast.


class _AttemptError(Exception):
    """One attempt failed. `retries` says how many more a failure of this kind is worth."""

    def __init__(
        self, reason: str, status: int | None = None, *, retries: int = 0, pause: float = 0
    ) -> None:
        super().__init__(reason)
        self.status, self.retries, self.pause = status, retries, pause


class FetchError(HostError):
    """A download failed. `status` is the HTTP status, if any; a missing local file gives 404."""

    def __init__(self, url: str, reason: str, status: int | None) -> None:
        super().__init__(f"cannot get {without_password(url)}: {reason}")
        self.reason, self.status = reason, status


class Fetcher:
    """Downloads files, with retries. Threads may share one, and setting `cancelled` stops them.

    With `pauses`, every temporary failure is retried once after each of those pauses.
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

        def attempt() -> None:
            with closing(_read_file(url) if url.startswith("file:") else self._get(url)) as chunks:
                _write_checked(chunks, file, sha256, size, limit, advance)

        tried = 0
        while True:
            file.seek(0)
            file.truncate()
            try:
                return self._unless_cancelled(attempt)
            except _AttemptError as failure:
                advance(-file.tell())
                pauses: Sequence[float] = RETRY_PAUSES[: failure.retries]
                if pauses and self._pauses:
                    pauses = self._pauses
                if tried >= len(pauses) or self.cancelled.wait(max(pauses[tried], failure.pause)):
                    raise FetchError(url, str(failure), failure.status) from None
                tried += 1

    def _unless_cancelled(self, work: Callable[[], None]) -> None:
        """Do the work in a daemon thread, because a blocked read cannot be interrupted."""
        outcome: Future[None] = Future()

        def run() -> None:
            try:
                work()
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        if not self.cancelled.is_set():
            threading.Thread(target=run, daemon=True).start()
        while not self.cancelled.is_set():
            if wait([outcome], timeout=0.1).done:
                return outcome.result()
        raise _AttemptError("cancelled")

    def _get(self, url: str) -> Generator[bytes, None, None]:
        try:
            with self._client.stream("GET", url) as response:
                _check_status(response)
                yield from self._body(response)
        except httpx2.TimeoutException:
            raise _AttemptError(f"stalled for {self._timeout:g} s", retries=1) from None
        except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, ValueError):
            raise _AttemptError("not a valid address") from None
        except httpx2.HTTPError as error:
            text = without_password(str(error)) or type(error).__name__
            if isinstance(error, httpx2.RemoteProtocolError):
                raise _AttemptError(f"cut off or garbled: {text}", retries=2) from None
            network = isinstance(error, httpx2.NetworkError | httpx2.ProxyError)
            temporary = network and "CERTIFICATE_VERIFY" not in text
            raise _AttemptError(text, retries=2 if temporary else 0) from None

    def _body(self, response: httpx2.Response) -> Iterator[bytes]:
        """Fail if the bytes only trickle in, which a timeout on each read would not notice."""
        seconds = self._timeout
        received, deadline = 0, time.monotonic() + seconds
        for chunk in response.iter_raw():
            if self.cancelled.is_set():
                raise _AttemptError("cancelled")
            yield chunk
            received += len(chunk)
            if received >= SLOWEST_RATE * seconds:
                received, deadline = 0, time.monotonic() + seconds
            elif time.monotonic() > deadline:
                reason = f"stalled: under {SLOWEST_RATE} bytes a second for {seconds:g} s"
                raise _AttemptError(reason, retries=1)


def _read_file(url: str) -> Generator[bytes, None, None]:
    try:
        with path_of(url).open("rb") as source:
            yield from iter(partial(source.read, 1 << 20), b"")
    except FileNotFoundError:
        raise _AttemptError("no such file", 404) from None
    except (OSError, ValueError) as error:
        raise _AttemptError(getattr(error, "strerror", None) or str(error)) from None


def _check_status(response: httpx2.Response) -> None:
    if (status := response.status_code) != 200:
        temporary = status in (408, 429) or response.is_server_error
        raise _AttemptError(
            f"HTTP {status} {response.reason_phrase}".strip(),
            status,
            retries=len(RETRY_PAUSES) if temporary else 0,
            pause=_retry_after(response),
        )


def _retry_after(response: httpx2.Response) -> float:
    text = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(text)) else int(text)
        return min(seconds, LONGEST_PAUSE)
    return 0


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
            raise _AttemptError(f"refused, as it is longer than the {most} bytes expected")
        hasher.update(chunk)
        advance(file.write(chunk))
    file.flush()
    if size is not None and file.tell() < size:
        raise _AttemptError(f"cut off after {file.tell()} of {size} bytes", retries=2)
    if sha256 and (found := hasher.hexdigest()) != sha256.lower():
        raise _AttemptError(f"refused, as its SHA-256 is {found}, not {sha256}")
