"""A live line on a terminal, for work that takes seconds. Logs and pipes get nothing."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from endian.core.errors import printable
from endian.models.progress import Progress, silent

_QUIET_SECONDS = 0.7
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


@contextmanager
def showing_progress(doing: str) -> Iterator[Progress]:
    """Show `doing`, or what the yielded function was last told. Print the report after this."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield silent
        return
    line = _Line(doing)
    painter = threading.Thread(target=line.keep_drawn, daemon=True)
    painter.start()
    try:
        yield line.tell
    finally:
        line.finished.set()
        painter.join()
        line.tell("")


class _Line:
    def __init__(self, doing: str) -> None:
        self.finished = threading.Event()
        self._doing, self._is_drawn = doing, False
        self._lock = threading.Lock()

    def tell(self, doing: str) -> None:
        with self._lock:
            self._doing = doing
            if self._is_drawn and not doing:  # At once: the caller is about to write here.
                self._draw("")

    def keep_drawn(self) -> None:
        start, pause = time.monotonic(), _QUIET_SECONDS
        while not self.finished.wait(pause):
            pause = _REDRAW_SECONDS
            with self._lock:
                if self._doing:
                    self._draw(f"{time.monotonic() - start:.0f} s: {printable(self._doing)}")

    def _draw(self, text: str) -> None:
        # A line that wraps could not be erased.
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(_ERASE + text[: columns - 1], end="", file=sys.stderr, flush=True)
        self._is_drawn = bool(text)
