"""Stops a test that hangs in a guest, so that the session goes on with the rest.

Emulation can make a test a thousand times slower, so time alone does not show a hang. By default, a
test is stopped early only if it is overdue and nothing in its guest uses the CPU.
"""

import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

from endian.progress import note
from endian.qemu.engine.sessions import SessionResult
from endian.qemu.plugin.protocol import BLOCKED_SIGNAL, TIMEOUT_SIGNAL
from endian.qemu.sandbox.processes import process_tree, stat_fields

# Limits for a first run, a rerun, and a test that is still busy. Each is a number of seconds, and a
# multiple of the test's native time that is added to it.
_OVERDUE, _OVERDUE_AGAIN, _ENDLESS = (30, 20), (3, 20), (600, 2000)
_IDLE_SECONDS, _LOOK_SECONDS = 2, 0.5
# A test that does not answer its signal is in compiled code, and its process is killed.
_GRACE_SECONDS = 10


def native_seconds(native: SessionResult) -> dict[str, float]:
    """Each test's native time, plus the longest set-up, which any test may be first to pay."""
    reports = [report for test in native.tests.values() for report in test]
    setup = max((report.duration for report in reports if report.when == "setup"), default=0)
    return {name: setup + sum(r.duration for r in test) for name, test in native.tests.items()}


class HangDetector:
    """Watches a session. `limit` is `--endian-timeout`, and `native` has each test's seconds."""

    def __init__(self, limit: float | None, native: Mapping[str, float], *, rerun: bool) -> None:
        self._limit, self._native, self._rerun = limit, native, rerun
        self._began: dict[str, float] = {}
        self._stopped: dict[str, float] = {}
        self._named: set[str] = set()
        self._last_look = self._last_work = time.monotonic()
        self._ticks = 0
        # Why the session's process was killed, if it was.
        self.cause: str | None = None

    def look(self, guest: int, running: Mapping[str, int]) -> None:
        """Stop any hung test. `running` has each test's process, which descends from `guest`."""
        now = time.monotonic()
        self._began = {name: self._began.get(name, now) for name in running}
        if now < self._last_look + _LOOK_SECONDS:
            return
        self._last_look = now
        for name, pid in running.items():
            if self._limit is None and name not in self._native:
                continue
            seconds, native = now - self._began[name], self._native.get(name, 0)
            base, factor = _OVERDUE_AGAIN if self._rerun else _OVERDUE
            overdue = self._limit or base + factor * native
            if seconds < overdue - _IDLE_SECONDS:
                continue
            is_idle = self._is_idle(guest, now)
            if seconds < overdue:
                continue
            if is_idle or self._limit or seconds > _ENDLESS[0] + _ENDLESS[1] * native:
                self._stop(name, pid, now, is_idle=is_idle)
            elif name not in self._named and not self._rerun:
                self._named.add(name)
                print(flush=True)
                note(f"{name} has run for {seconds:.0f} s on s390x, far longer than natively")

    def _stop(self, name: str, pid: int, now: float, *, is_idle: bool) -> None:
        number = signal.Signals[BLOCKED_SIGNAL if is_idle else TIMEOUT_SIGNAL]
        if now > self._stopped.setdefault(name, now) + _GRACE_SECONDS:
            number = signal.SIGKILL
            self.cause = f"{'Hung' if is_idle else 'Timeout'}: endian killed the interpreter"
        elif now > self._stopped[name] and not is_idle:
            return  # It may be reporting the failure.
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    def _is_idle(self, guest: int, now: float) -> bool:
        ticks = 0
        for fields in filter(None, map(stat_fields, process_tree(guest))):
            ticks += int(fields[11]) + int(fields[12])
            # On a busy machine, a process that wants the CPU may not have had it.
            if fields[0] in b"RD":
                self._last_work = now
        if abs(ticks - self._ticks) > 2:
            self._last_work = now
        self._ticks = ticks
        return now > self._last_work + _IDLE_SECONDS - 2 * _LOOK_SECONDS
