"""The HTTP client, for Debian's mirrors and Python's indexes alike. Slow to import."""

import hashlib
import io
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from typing import IO, Any

import httpx2
from unearth.fetchers.sync import FileByteStream, PyPIClient

from endian import __version__
from endian.core.errors import HostError
from endian.qemu.routes import ProxyChoice, Routes, UnusableError
from endian.qemu.transfer import AttemptError, Transfer
from endian.qemu.urls import without_password

RETRY_PAUSES = (0.3, 1.0, 2.0)
LONGEST_PAUSE = 60.0  # However long a server's Retry-After is.


class FetchError(HostError):
    """`status` is the server's, or None if the fault is another. A missing file is 404."""

    def __init__(self, message: str, status: int | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason or message


class Fetcher(PyPIClient):
    """A client that unearth accepts, and that threads may share.

    `get`, `head` and `get_stream` hand over only whole answers, and leave a 4xx status for the
    caller to judge. Any other failure, and every failure of `read` and `save`, is a `FetchError`.
    Setting `cancelled` ends all of them at once.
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
        self._routes = Routes(trusted_hosts, ca_bundle, client_cert, proxy)
        self._patience = timeout
        self._pauses = pauses
        self.cancelled = cancelled or threading.Event()
        super().__init__(
            auth=auth,
            transport=self._routes,
            mounts={"file://": self._routes},
            timeout=timeout,
            follow_redirects=True,
            headers={"User-Agent": f"endian/{__version__}"},
            event_hooks={"response": [_refuse_local_redirect]},
        )

    def iter_secure_origins(self) -> Iterator[tuple[str, str, str]]:
        yield from super().iter_secure_origins()
        yield from (("*", host, str(port or "*")) for host, port in self._routes.trusted)

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        try:
            return super().build_request(method, url, **options)
        except (httpx2.InvalidURL, ValueError):
            raise _failure(url, AttemptError("not a valid address")) from None

    def send(
        self, request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        body = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115 - the response closes it

        def receive(response: httpx2.Response, chunks: Iterator[bytes]) -> httpx2.Response:
            body.seek(0)
            body.truncate()
            for chunk in chunks:
                body.write(chunk)
            body.seek(0)
            return response

        try:
            answer = self._persist(request, receive, options)
        except BaseException:
            body.close()
            raise
        response = httpx2.Response(
            answer.status_code,
            headers=answer.headers,
            stream=FileByteStream(body),
            request=answer.request,
            extensions=answer.extensions,
            history=answer.history,
        )
        if not stream:
            try:
                with closing(response):
                    response.read()
            except httpx2.DecodingError as error:
                reason = f"its answer is not valid {response.headers['Content-Encoding']}: {error}"
                raise _failure(request.url, AttemptError(reason)) from None
        return response

    def read(self, url: str, sha256: str | None = None, size: int | None = None) -> bytes:
        buffer = io.BytesIO()
        self.save(url, buffer, sha256, size)
        return buffer.getvalue()

    def save(
        self,
        url: str,
        file: IO[bytes],
        sha256: str | None = None,
        size: int | None = None,
        *,
        limit: int | None = None,
        advance: Callable[[int], None] = lambda amount: None,
    ) -> str:
        """Replace what `file` holds, and return its SHA-256. `limit` caps an unknown `size`."""
        most = limit if size is None else size
        hasher = hashlib.sha256()

        def receive(response: httpx2.Response, chunks: Iterator[bytes]) -> httpx2.Response:
            nonlocal hasher
            if response.status_code != 200:
                raise AttemptError(_status(response), response.status_code)
            file.seek(0)
            file.truncate()
            hasher = hashlib.sha256()
            try:
                for chunk in chunks:
                    if most is not None and file.tell() + len(chunk) > most:
                        raise AttemptError(
                            f"refused, as it is longer than the {most} bytes expected"
                        )
                    hasher.update(chunk)
                    advance(file.write(chunk))
                file.flush()
                if size is not None and file.tell() < size:
                    raise AttemptError(f"cut off after {file.tell()} of {size} bytes", retries=2)
                if sha256 and (found := hasher.hexdigest()) != sha256.lower():
                    raise AttemptError(f"refused, as its SHA-256 is {found}, not {sha256}")
            except AttemptError:
                advance(-file.tell())
                raise
            return response

        # Some servers label a .gz file as gzip-encoded, so the bytes are kept as they come.
        request = self.build_request("GET", url, headers={"Accept-Encoding": "identity"})
        self._persist(request, receive, {})
        return hasher.hexdigest()

    def _persist(
        self,
        request: httpx2.Request,
        receive: Callable[[httpx2.Response, Iterator[bytes]], httpx2.Response],
        options: dict[str, Any],
    ) -> httpx2.Response:
        def begin() -> httpx2.Response:
            return PyPIClient.send(self, request, stream=True, **options)

        for tried in count():
            try:
                with Transfer(begin, self._patience, self.cancelled) as transfer:
                    response = transfer.head()
                    if response.status_code in (408, 429) or response.is_server_error:
                        raise AttemptError(
                            _status(response),
                            response.status_code,
                            retries=len(RETRY_PAUSES),
                            pause=_retry_after(response),
                        )
                    return receive(response, transfer.body())
            except AttemptError as fault:
                usual = RETRY_PAUSES[: fault.retries]
                pauses = (self._pauses if usual and self._pauses else usual)[tried:]
                if not pauses or self.cancelled.wait(max(pauses[0], fault.pause)):
                    raise _failure(request.url, fault) from None
        raise AssertionError("unreachable")


def _refuse_local_redirect(response: httpx2.Response) -> None:
    if response.is_redirect and response.headers.get("Location", "").lower().startswith("file:"):
        raise UnusableError("refused, as it redirects to a local file")


def _status(response: httpx2.Response) -> str:
    if response.url.scheme == "file":
        return "no such file"
    return f"HTTP {response.status_code} {response.reason_phrase}".strip()


def _retry_after(response: httpx2.Response) -> float:
    text = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(text)) else int(text)
        return min(seconds, LONGEST_PAUSE)
    return 0


def _failure(url: httpx2.URL | str, fault: AttemptError) -> FetchError:
    return FetchError(f"cannot get {without_password(str(url))}: {fault}", fault.status, str(fault))
