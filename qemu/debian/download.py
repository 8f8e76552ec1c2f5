"""Files from a mirror, checked against their size and SHA-256."""

import hashlib
import http.client
import io
import queue
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO
from urllib.parse import quote, unquote, urlsplit

from endian import __version__
from endian.core.errors import HostError
from endian.qemu.urls import add_login, without_password

STALL_SECONDS = 20.0
RETRY_PAUSES = (0.5, 2.0)
_LARGEST_UNSIZED = 16 << 20  # Only InRelease has no known size; it is under 1 MB.
_TRANSIENT_CODES = (408, 429, 500, 502, 503, 504)


class FetchError(HostError):
    """No mirror gave the file."""


class MissingError(FetchError):
    """Every mirror answered that it has no such file."""


class _AttemptError(Exception):
    def __init__(self, reason: str, *, transient: bool = False, missing: bool = False) -> None:
        super().__init__(reason)
        self.transient, self.missing = transient, missing


@dataclass
class Downloader:
    """Tries each mirror in turn. Threads may share one; `cancelled` stops them all."""

    mirrors: Sequence[str]
    cancelled: threading.Event = field(default_factory=threading.Event)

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
        failures = []
        for mirror in self.mirrors:
            for pause in (*RETRY_PAUSES, None):
                try:
                    self._attempt(
                        f"{mirror}/{quote(path, safe='/+~')}", file, sha256, size, advance
                    )
                except _AttemptError as failure:
                    advance(-file.tell())
                    if pause is None or not failure.transient or self.cancelled.wait(pause):
                        failures.append((mirror, failure))
                        break
                else:
                    return
        reasons = "; ".join(f"{without_password(mirror)}: {why}" for mirror, why in failures)
        if all(failure.missing for _, failure in failures):
            raise MissingError(f"cannot get {path} ({reasons})")
        raise FetchError(f"cannot get {path} ({reasons}); try again, or set ENDIAN_MIRROR")

    def _attempt(
        self,
        url: str,
        file: BinaryIO,
        sha256: str | None,
        size: int | None,
        advance: Callable[[int], None],
    ) -> None:
        file.seek(0)
        file.truncate()
        hasher = hashlib.sha256()
        limit = _LARGEST_UNSIZED if size is None else size
        for chunk in _until_cancelled(_chunks(url), self.cancelled):
            if file.tell() + len(chunk) > limit:
                raise _AttemptError(f"refused, as it is longer than the {limit} bytes expected")
            hasher.update(chunk)
            file.write(chunk)
            advance(len(chunk))
        file.flush()
        if size is not None and file.tell() < size:
            raise _AttemptError(f"cut off after {file.tell()} of {size} bytes", transient=True)
        if sha256 is not None and hasher.hexdigest() != sha256:
            raise _AttemptError(f"refused, as its SHA-256 is {hasher.hexdigest()}, not {sha256}")


def _until_cancelled(chunks: Iterator[bytes], cancelled: threading.Event) -> Iterator[bytes]:
    """A blocked read cannot be interrupted, so it runs in a thread that no one has to wait for."""
    asked: queue.SimpleQueue[bool] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()

    def pump() -> None:
        try:
            while asked.get():
                answers.put(next(chunks, b""))
        except Exception as error:
            answers.put(error)

    threading.Thread(target=pump, daemon=True).start()
    try:
        asked.put(True)
        while not cancelled.is_set():
            try:
                answer = answers.get(timeout=0.1)
            except queue.Empty:
                continue
            if isinstance(answer, Exception):
                raise answer
            if not answer:
                return
            asked.put(True)
            yield answer
        raise _AttemptError("cancelled")
    finally:
        asked.put(False)


def _chunks(url: str) -> Iterator[bytes]:
    """The body of `url`."""
    try:
        with urllib.request.urlopen(_request(url), timeout=STALL_SECONDS) as response:
            while chunk := response.read(1 << 18):
                yield chunk
            if getattr(response, "length", None):
                raise _AttemptError(f"cut off {response.length} bytes early", transient=True)
    except urllib.error.HTTPError as error:
        error.close()
        raise _AttemptError(
            f"HTTP {error.code} {error.reason}",
            transient=error.code in _TRANSIENT_CODES,
            missing=error.code in (404, 410),
        ) from None
    except (ValueError, http.client.InvalidURL):
        raise _AttemptError("not a valid address") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, FileNotFoundError):
            raise _AttemptError("no such file", missing=True) from None
        stalled = isinstance(cause, TimeoutError)
        reason = f"stalled for {STALL_SECONDS:g} s" if stalled else str(cause) or repr(cause)
        raise _AttemptError(reason, transient=True) from None


def _request(url: str) -> urllib.request.Request:
    parts = urlsplit(without_password(url))
    address = parts._replace(path=quote(parts.path, safe="/%+~:")).geturl()
    request = urllib.request.Request(address, headers={"User-Agent": f"endian/{__version__}"})
    if login := urlsplit(url).netloc.rpartition("@")[0]:
        add_login(request, unquote(login))
    return request
