"""Running a child pytest whose reports the host shows, and following it as it goes."""

import signal
import subprocess
from collections.abc import Callable

import pytest

from endian.qemu.pytest_runs.journal.files import Event, Journal, Progress, cause_of_death
from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.launch.guest import Guest

_POLL_SECONDS = 0.05
_ORDINARY_ENDS = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


class Run:
    """One child session. Each test's reports reach `on_test` together, once it has ended."""

    def __init__(
        self,
        journal: Journal,
        on_test: Callable[[list[Event]], None],
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self.journal = journal
        self.progress = Progress()
        self.code = 0
        self._on_test = on_test
        self._on_event = on_event
        self._pending: dict[str, list[Event]] = {}

    def to_the_end(self, config: pytest.Config, guest: Guest) -> None:
        # pytest-cov measures the native run; a second measurement would overwrite its data.
        extra = ["--no-cov"] if getattr(config.option, "cov_source", None) else []
        with pristine.restored(config):
            launch = guest.pytest(self.journal, extra)
            process = guest.container.popen(launch, stdin=subprocess.DEVNULL)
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

    def trouble(self) -> str | None:
        """What went wrong with the session itself, if anything did."""
        if reason := self.progress.unproven(self.code):
            return reason
        if self.progress.crashed(self.code):
            return (
                f"the interpreter crashed ({cause_of_death(self.code)}) {self.progress.whereabouts}"
            )
        if not self.progress.started:
            return f"pytest could not start (exit code {self.code}); its message is above"
        if self.code not in (*_ORDINARY_ENDS, pytest.ExitCode.INTERRUPTED):
            return f"pytest ended with exit code {self.code}:\n{self.last_words()}"
        return None

    def last_words(self) -> str:
        """The end of the child's own terminal report."""
        if not self.journal.log.exists():
            return ""
        lines = self.journal.log.read_text(encoding="utf-8", errors="replace").splitlines()
        errors = [line for line in lines if line.startswith("INTERNALERROR")]
        reasons = [line.strip("! ") for line in lines if line.startswith("!")]
        return "\n".join(errors or reasons[-1:] or lines[-10:])

    def _catch_up(self) -> None:
        for event in self.journal.read():
            self.progress.follow(event)
            if event["kind"] == "report" and event["when"] == "collect":
                self._on_test([event])
            elif event["kind"] == "report":
                self._pending.setdefault(event["nodeid"], []).append(event)
            elif event["kind"] == "leave":
                if reports := self._pending.pop(event["nodeid"], None):
                    self._on_test(reports)
            else:
                self._on_event(event)

    def _report_crash(self) -> None:
        for nodeid, entered in self.progress.running.items():
            test = {"nodeid": nodeid, "location": entered["location"]}
            text = f"the interpreter crashed ({cause_of_death(self.code)}) while running {nodeid}"
            crash = {**test, "outcome": "failed", "text": text}
            if entered["location"] is None:
                self._on_test([{**crash, "when": "collect"}])
                continue
            reports = self._pending.pop(nodeid, [])
            if any(each["when"] == "call" or each["outcome"] != "passed" for each in reports):
                reports.append({**crash, "when": "teardown"})
            else:
                reports.append({**crash, "when": "call" if reports else "setup"})
                reports.append({**test, "when": "teardown", "outcome": "passed"})
            self._on_test(reports)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
