"""Running a child pytest whose reports the host shows, and following it as it goes."""

import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pytest

from endian.qemu.foreground import Process
from endian.qemu.pytest_runs.journal.events import Event, Left, Orders, PlainReport
from endian.qemu.pytest_runs.journal.files import Journal
from endian.qemu.pytest_runs.journal.progress import Progress, cause_of_death
from endian.qemu.pytest_runs.launch.guest import Guest
from endian.qemu.pytest_runs.state import RECORDS

_POLL_SECONDS = 0.05
_ORDINARY_ENDS = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.INTERRUPTED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)
# Plugins draw these anew in each session: pytest-randomly, and pytest-random-order.
_SEEDS = ("randomly_seed", "random_order_seed")


class Run:
    """One child session. Each test's reports reach `on_test` together, once it has ended.

    `only`, `options` and `trace` are as in `Orders`.
    """

    def __init__(
        self,
        guest: Guest,
        *,
        only: Sequence[str] | None = None,
        options: Mapping[str, object] | None = None,
        trace: Sequence[object] | None = None,
        on_test: Callable[[list[PlainReport]], None] = lambda reports: None,
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> None:
        config = guest.config
        seeds = {name: value for name, value in vars(config.option).items() if name in _SEEDS}
        orders = Orders(
            "little" if guest.twin else "big",
            guest.header(),
            records=str(config.stash[RECORDS][1]),
            options={**seeds, **(options or {})},
            only=only,
            trace=trace,
        )
        self.journal = Journal.create(Path(tempfile.mkdtemp(dir=guest.folder)), orders)
        self.progress = Progress()
        self.code = 0
        self._guest = guest
        self._on_test = on_test
        self._on_event = on_event
        self._pending: dict[str, list[PlainReport]] = {}

    def native_id(self, nodeid: str) -> str:
        """The name that one of this run's tests has in every run."""
        return self.progress.native_ids.get(nodeid, nodeid)

    def to_the_end(self) -> None:
        process = self._guest.start_pytest(self.journal, stdin=subprocess.DEVNULL)
        try:
            while not _ends_within(process, _POLL_SECONDS):
                self._catch_up()
        except KeyboardInterrupt:
            # Its fixtures clean up, unless a second Ctrl-C comes. The container drops this
            # signal if the terminal's has got there already.
            process.send_signal(signal.SIGINT)
            process.wait()
            self._catch_up()
            raise
        finally:
            if process.poll() is None:
                process.kill()
            self.code = process.wait()
        self._catch_up()
        if self.progress.crashed(self.code):
            self._report_crash()

    @property
    def too_many_warnings(self) -> bool:
        """`--max-warnings` has an exit code of its own, which the host's pytest may not know."""
        return self.code == 6 and self.progress.finished and "warnings exceeded" in self._log()

    def trouble(self) -> str | None:
        """What went wrong with the session itself, if anything did."""
        if reason := self.progress.unproven(self.code):
            return reason
        if self.progress.crashed(self.code):
            return f"{self._death()} {self.progress.whereabouts}"
        if not self.progress.started:
            return f"pytest could not start (exit code {self.code}); its message is above"
        if self.code not in _ORDINARY_ENDS and not self.too_many_warnings:
            return f"pytest ended with exit code {self.code}:\n{self.last_words()}"
        return None

    def last_words(self) -> str:
        """The end of the child's own terminal report."""
        lines = self._log().splitlines()
        errors = [line for line in lines if line.startswith(("INTERNALERROR", "Tests pass, but"))]
        reasons = [line.strip("! ") for line in lines if line.startswith("!")]
        return "\n".join(errors or reasons[-1:] or lines[-10:])

    def _log(self) -> str:
        log = self.journal.log
        return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""

    def _death(self) -> str:
        if "+ Timeout +" in self._log() and self.code == 1:
            return "Timeout: pytest-timeout ended the interpreter"
        return f"the interpreter crashed ({cause_of_death(self.code)})"

    def _catch_up(self) -> None:
        for event in self.journal.read():
            self.progress.follow(event)
            match event:
                case PlainReport(when="collect"):
                    self._on_test([event])
                case PlainReport():
                    self._pending.setdefault(event.nodeid, []).append(event)
                case Left():
                    if reports := self._pending.pop(event.nodeid, None):
                        self._on_test(reports)
                case _:
                    self._on_event(event)

    def _report_crash(self) -> None:
        for nodeid, location in self.progress.running.values():
            self.progress.ended.add(nodeid)
            text = f"{self._death()} while running {nodeid}"
            crash = PlainReport(nodeid, "collect", "failed", location, text)
            if location is None:
                self._on_test([crash])
                continue
            reports = self._pending.pop(nodeid, [])
            if any(each.when == "call" or each.outcome != "passed" for each in reports):
                reports.append(crash._replace(when="teardown"))
            else:
                reports.append(crash._replace(when="call" if reports else "setup"))
                reports.append(PlainReport(nodeid, "teardown", "passed", location))
            self._on_test(reports)


def _ends_within(process: Process, seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
