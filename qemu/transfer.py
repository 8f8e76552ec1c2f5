"""One attempt at a request, which ends even if the server stalls or trickles bytes."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import httpx2

from endian.qemu.routes import UnusableError
from endian.qemu.urls import without_password

SLOWEST_RATE = 256  # Bytes a second. A modem shared by eight downloads is three times as fast.


class AttemptError(Exception):
    """`retries` caps how often a fault of this kind is worth another try."""

    def __init__(
        self, reason: str, status: int | None = None, *, retries: int = 0, pause: float = 0
    ) -> None:
        super().__init__(reason)
        self.status, self.retries, self.pause = status, retries, pause


class Transfer:
    """One request. It is read by a daemon thread, because a blocked read cannot be cancelled."""

    def __init__(
        self, begin: Callable[[], httpx2.Response], patience: float, cancelled: threading.Event
    ) -> None:
        self._patience, self._cancelled = patience, cancelled
        self._parts: queue.Queue[Any] = queue.Queue(64)
        self._over = False
        threading.Thread(target=self._pump, args=(begin,), daemon=True).start()

    def __enter__(self) -> "Transfer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._over = True
        with suppress(queue.Empty):
            while True:
                self._parts.get_nowait()

    def _pump(self, begin: Callable[[], httpx2.Response]) -> None:
        try:
            with closing(begin()) as response:
                self._parts.put(response)
                for chunk in response.iter_raw():
                    if self._over:
                        return
                    self._parts.put(chunk)
            self._parts.put(None)
        except Exception as error:
            self._parts.put(error)

    def head(self) -> httpx2.Response:
        # Connecting, redirects and a login may each take their time.
        seconds = 2 * self._patience
        late = f"too slow: no whole headers in {seconds:g} s"
        response: httpx2.Response = self._next(time.monotonic() + seconds, late)
        return response

    def body(self) -> Iterator[bytes]:
        quota = SLOWEST_RATE * self._patience
        late = f"stalled: under {SLOWEST_RATE} bytes a second for {self._patience:g} s"
        received, deadline = 0, time.monotonic() + self._patience
        while (chunk := self._next(deadline, late)) is not None:
            yield chunk
            received += len(chunk)
            if received >= quota:
                received, deadline = 0, time.monotonic() + self._patience

    def _next(self, deadline: float, late: str) -> Any:
        while not self._cancelled.is_set():
            if time.monotonic() > deadline and self._parts.empty():
                raise AttemptError(late, retries=1)
            with suppress(queue.Empty):
                if isinstance(part := self._parts.get(timeout=0.1), Exception):
                    raise self._explained(part)
                return part
        raise AttemptError("cancelled")

    def _explained(self, error: Exception) -> Exception:
        text = without_password(str(error)) or type(error).__name__
        if isinstance(error, httpx2.TimeoutException):
            return AttemptError(f"stalled for {self._patience:g} s", retries=1)
        if isinstance(error, httpx2.RemoteProtocolError):
            return AttemptError(f"cut off or garbled: {text}", retries=2)
        if isinstance(error, httpx2.NetworkError | httpx2.ProxyError):
            return AttemptError(text, retries=0 if "CERTIFICATE_VERIFY" in text else 2)
        if isinstance(error, httpx2.UnsupportedProtocol | httpx2.InvalidURL | ValueError):
            return AttemptError("not a valid address")
        return AttemptError(text) if isinstance(error, httpx2.HTTPError | UnusableError) else error
