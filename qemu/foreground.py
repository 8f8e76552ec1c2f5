"""Waiting for a process as a shell does for the one in the foreground."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol


class Process(Protocol):
    """A `Popen`, or something that stands for one."""

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def send_signal(self, number: int, /) -> None: ...
    def kill(self) -> None: ...
    def __enter__(self) -> object: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


def wait(process: Process) -> int:
    """Meanwhile, `process` gets the signals that are sent to this one."""
    with process, _passing_signals_to(process):
        return process.wait()


@contextmanager
def _passing_signals_to(process: Process) -> Iterator[None]:
    names: Sequence[str] = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
    if threading.current_thread() is not threading.main_thread() or os.name != "posix":
        names = ()
    previous = {
        number: signal.signal(number, lambda number, frame: process.send_signal(number))
        for number in map(signal.Signals.__getitem__, names)
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
