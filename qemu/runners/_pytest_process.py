"""A pytest process that has set itself up, and waits for sessions to run."""

import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from endian.qemu.engine.sessions import OnTest, SessionResult
from endian.qemu.plugin import protocol
from endian.qemu.plugin.protocol import Invocation, Journal
from endian.qemu.runners._hangs import HangDetector
from endian.qemu.sandbox import ECHO_SECONDS
from endian.qemu.sandbox.processes import children

_POLL_SECONDS = 0.01
# Python drops a KeyboardInterrupt that lands in a finaliser, and a test may catch one. So a session
# that does not begin to finish is interrupted again, and at last it is killed.
_PATIENCE_SECONDS, _MOST_INTERRUPTS = 5, 3
# This starts the process, given its variables and the descriptors that it inherits.
Starter = Callable[[dict[str, str], Sequence[int]], "subprocess.Popen[bytes]"]


class StalePreloadError(Exception):
    """A session found that a preloaded module would import differently now."""


class Preloads(NamedTuple):
    """What a machine's sessions import. It outlives each process for that machine."""

    wanted: dict[str, Sequence[Any]]
    refused: set[str]


class PytestProcess:
    """A connection to one pytest. `process` is None for the pytest that started the engine."""

    def __init__(
        self, connection: socket.socket, process: "subprocess.Popen[bytes] | None" = None
    ) -> None:
        self._socket, self._process = connection, process
        self._received = b""
        self._is_open = True
        self._invocation: Invocation | None = None
        self._pid: int | None = None
        self._code: int | None = None
        self._preloads_due = 0
        self._states: dict[str, tuple[int, int] | None] = {}
        self.preloads = Preloads({}, set())
        # False once it has run a session itself, or has imported a module that it cannot keep.
        self._can_fork = True

    @classmethod
    def start(cls, starter: Starter) -> "PytestProcess":
        ours, theirs = socket.socketpair()
        with theirs:
            variables = {protocol.SOCKET_VARIABLE: str(theirs.fileno())}
            return cls(ours, starter(variables, [theirs.fileno()]))

    def invocation(self) -> Invocation | None:
        """Wait until pytest is set up. Return None if it ends first."""
        while self._invocation is None and self._is_open:
            self._receive(None)
        return self._invocation

    def wait(self) -> int:
        return self._process.wait() if self._process else 1

    def settle(self) -> None:
        """Wait until the process has preloaded the modules that it was asked to."""
        while self._preloads_due and self._is_open:
            self._receive(None)

    @property
    def is_reusable(self) -> bool:
        """Whether a session would run here as it would in a new process."""
        self.settle()
        self._receive(0)
        unchanged = all(_state(file) == known for file, known in self._states.items())
        return self._is_open and self._can_fork and unchanged

    def run(
        self,
        journal: Journal,
        *,
        fork: bool,
        on_test: OnTest | None = None,
        seconds: float | None = None,
        hangs: HangDetector | None = None,
        debugging: bool = False,
    ) -> SessionResult:
        result = SessionResult()
        self._pid, self._code, self._can_fork = None, None, fork
        if self.invocation():
            self._send(protocol.Run(str(journal.folder), fork))
        start = time.monotonic()
        interrupts, last_interrupt = 0, start
        with _counting_interrupts() as presses:
            while (code := self._exit_code(fork)) is None:
                self._follow(journal, result, on_test)
                if hangs and self._process and not debugging:
                    hangs.look(self._process.pid, result.processes)
                    result.killed_for = hangs.cause
                now = time.monotonic()
                if presses and not debugging and self._pid:
                    ignored = not result.finished and now > last_interrupt + _PATIENCE_SECONDS
                    if len(presses) > 1 or (ignored and interrupts == _MOST_INTERRUPTS):
                        self._signal(signal.SIGKILL, fork)
                    elif ignored or not (interrupts or result.finished):
                        self._signal(signal.SIGINT, fork)
                        interrupts, last_interrupt = interrupts + 1, now
                    elif fork and not result.finished:
                        # Python misses a signal that comes just before a call blocks. A guest has a
                        # handler for this one, which does nothing but wake it.
                        self._signal(signal.SIGURG, fork)
                if seconds is not None and now > start + seconds:
                    result.out_of_time = True
                    self._signal(signal.SIGKILL, fork)
        self._follow(journal, result, on_test)
        if fork:
            self._end_strays()
        result.code, result.seconds = code, time.monotonic() - start
        result.interrupted = bool(presses) and not debugging
        with suppress(FileNotFoundError):
            result.log = journal.log.read_text(encoding="utf-8", errors="replace")
        if result.crashed and not (result.interrupted or result.out_of_time):
            for test in result.fail_running_tests():
                if on_test:
                    on_test(result, test)
        return result

    def preload(self) -> None:
        """Ask the process to import what the sessions import, and do not wait for it."""
        wanted, refused = self.preloads
        modules = [each for name, each in wanted.items() if refused.isdisjoint(_packages_of(name))]
        if self._can_fork:
            self._preloads_due += 1
            self._send(protocol.Preload(modules))

    def stop(self) -> None:
        self._socket.close()
        if self._process:
            # One that is waiting ends by itself, and its supervisor then ends all that it left.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5 if self._invocation and not self._preloads_due else 0)
            self._process.kill()
            self._process.wait()

    def _follow(self, journal: Journal, result: SessionResult, on_test: OnTest | None) -> None:
        for event in journal.read():
            if isinstance(event, protocol.Imported):
                self.preloads.wanted.update({each[0]: each for each in event.modules})
                self.preload()
            elif isinstance(event, protocol.Outdated):
                self._refuse(event.module)
                self._end_strays()
                raise StalePreloadError
            elif (test := result.follow(event)) and on_test:
                on_test(result, test)

    def _exit_code(self, fork: bool) -> int | None:
        self._receive(_POLL_SECONDS)
        if self._code is not None or (self._is_open and (fork or not self._process)):
            return self._code
        if not self._process:
            return -signal.SIGKILL
        try:
            return self._process.wait(_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            return None

    def _receive(self, timeout: float | None) -> None:
        if not self._is_open or not select.select([self._socket], [], [], timeout)[0]:
            return
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(1 << 20)
        *lines, self._received = (self._received + data).split(b"\n")
        self._is_open = bool(data)
        for answer in map(protocol.decode, lines):
            match answer:
                case Invocation():
                    self._invocation = answer
                    self._watch([*answer.loaded, *(p for p in answer.path if "-packages" in p)])
                case protocol.Forked():
                    self._pid = answer.pid
                case protocol.Exited():
                    self._code = answer.code
                case protocol.Preloaded():
                    self._preloads_due -= 1
                    self._watch(answer.files)
                    for module in answer.refused:
                        self._refuse(module)

    def _watch(self, files: Collection[str]) -> None:
        self._states |= {file: _state(file) for file in files}

    def _refuse(self, module: str) -> None:
        self._can_fork = False
        self.preloads.refused.add(module)

    def _send(self, command: protocol.Command) -> None:
        with suppress(ConnectionError):
            self._socket.sendall(protocol.encode(command))

    def _signal(self, number: int, fork: bool) -> None:
        """Signal the session. The supervisor drops a SIGINT that repeats the terminal's."""
        if self._process and not fork:
            self._process.send_signal(number)
        elif self._process and self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _end_strays(self) -> None:
        """Kill what a session left running. The reaper has adopted those processes."""
        if not self._process:
            return
        for reaper in children(self._process.pid):
            own = _command(reaper)  # The reaper's one child that must stay has the same command.
            while strays := [p for p in children(reaper) if _command(p) not in (own, b"")]:
                for pid in strays:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


@contextmanager
def _counting_interrupts() -> Iterator[list[float]]:
    """Within this context, Ctrl-C raises nothing, and only adds its time to the yielded list."""
    presses: list[float] = []

    def note(number: int, frame: object) -> None:
        if not presses or time.monotonic() > presses[-1] + ECHO_SECONDS:
            presses.append(time.monotonic())

    previous = signal.getsignal(signal.SIGINT)
    if previous is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, note)
    try:
        yield presses
    finally:
        signal.signal(signal.SIGINT, previous)


def _packages_of(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def _state(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _command(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""
