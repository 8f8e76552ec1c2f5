"""The result of one session of tests, and the interface of the runners that produce it."""

import signal
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from endian.qemu.engine.guests import Guests
from endian.qemu.engine.reports import Reports, outcome_of
from endian.qemu.plugin import protocol
from endian.qemu.plugin.protocol import PlainReport, SessionSpec, TestOutcome

_MOST_NAMED = 10
# The second twin is another process, so its memory addresses differ from those of the first. The
# emulated twin runs under qemu for the host's own CPU.
TwinKind = Literal["first", "second", "emulated"]


@dataclass
class SessionResult:
    """What a session has reported so far. A test goes by its native id, if it has one."""

    # The exit code, or minus the signal that ended it.
    code: int = 0
    proven: bool = False
    refusal: str | None = None
    started: protocol.Started | None = None
    loop_ended: bool = False
    finished: bool = False
    # Whether the user stopped it, and whether the engine did because its time was up.
    interrupted: bool = False
    out_of_time: bool = False
    collected: Sequence[str] | None = None
    deselected: int = 0
    cases: protocol.Cases = field(default_factory=dict)
    native_ids: dict[str, str] = field(default_factory=dict)
    # The tests that have ended, in that order, and the files that were not collected.
    tests: dict[str, list[PlainReport]] = field(default_factory=dict)
    running: dict[str, protocol.Entered] = field(default_factory=dict)
    # The process of each test that is running in a guest, and why the engine killed one.
    processes: dict[str, int] = field(default_factory=dict)
    killed_for: str | None = None
    skipped_subtests: Counter[str] = field(default_factory=Counter)
    not_compared: set[str] = field(default_factory=set)
    warnings: list[protocol.Warned] = field(default_factory=list)
    used: list[protocol.Used] = field(default_factory=list)
    reasons: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The session's own report, where that was not shown.
    log: str = ""
    seconds: float = 0
    _pending: dict[str, list[PlainReport]] = field(default_factory=dict)

    def follow(self, event: protocol.Event) -> Reports | None:
        """Take in an event. If it ends a test, return that test's reports."""
        if isinstance(event, PlainReport) and event.outcome == "failed":
            # A test that was stopped is left to tear its fixtures down.
            self.processes.pop(self.native_id(event.nodeid), None)
        match event:
            case PlainReport(when="collect"):
                # Each xdist worker reports it.
                return None if event.nodeid in self.tests else self._end([event])
            case PlainReport():
                self._pending.setdefault(event.nodeid, []).append(event)
            case protocol.Entered():
                self.running[event.nodeid] = event
            case protocol.Began():
                self.processes[self.native_id(event.nodeid)] = event.pid
            case protocol.Left():
                self.processes.pop(self.native_id(event.nodeid), None)
                self.running.pop(event.nodeid, None)
                if reports := self._pending.pop(event.nodeid, None):
                    return self._end(reports)
            case _:
                self._note(event)
        return None

    def _note(self, event: protocol.Event) -> None:
        match event:
            case protocol.Proven():
                self.proven = True
            case protocol.Refused():
                self.refusal = event.message
            case protocol.Started():
                self.started = event
            case protocol.Collected():
                self.collected = event.nodeids
            case protocol.Deselected():
                self.deselected += event.number
            case protocol.Counted():
                self.cases = event.cases
            case protocol.Paired():
                self.native_ids.update(event.native_ids)
            case protocol.SubtestSkipped():
                self.skipped_subtests[self.native_id(event.nodeid)] += 1
            case protocol.NotCompared():
                self.not_compared.add(event.nodeid)
            case protocol.Warned():
                self.warnings.append(event)
            case protocol.Used():
                self.used.append(event)
            case protocol.Reached():
                for nodeid, reason in event.reasons.items():
                    self.reasons[nodeid] = self.reasons.get(nodeid) or reason
            case protocol.Noted():
                self.notes += event.lines
            case protocol.LoopEnded():
                self.loop_ended = True
            case protocol.Finished():
                self.finished = True

    def _end(self, reports: list[PlainReport]) -> Reports:
        # One id can run more than once.
        self.tests.setdefault(self.native_id(reports[0].nodeid), []).extend(reports)
        return reports

    def fail_running_tests(self) -> Iterator[Reports]:
        """After a crash, give each test that was running a failure."""
        for nodeid, location in self.running.values():
            text = f"{self.death} while running {nodeid}"
            crash = PlainReport(nodeid, "collect", "failed", location, text, status=_ERROR)
            reports = self._pending.pop(nodeid, [])
            if location is None:
                yield self._end([crash])
            elif any(each.when == "call" or each.outcome != "passed" for each in reports):
                yield self._end([*reports, crash._replace(when="teardown")])
            elif reports:
                yield self._end([*reports, crash._replace(when="call", status=_FAILED)])
            else:
                yield self._end([crash._replace(when="setup")])

    def native_id(self, nodeid: str) -> str:
        return self.native_ids.get(nodeid, nodeid)

    @property
    def outcomes(self) -> dict[str, TestOutcome]:
        return {name: outcome_of(reports) for name, reports in self.tests.items()}

    @property
    def options(self) -> Mapping[str, Any]:
        return self.started.options if self.started else {}

    @property
    def crashed(self) -> bool:
        """Whether the process ended before the session did. `os._exit(0)` in a test counts."""
        return self.code < 0 or (self.started is not None and not self.finished)

    @property
    def death(self) -> str:
        if self.killed_for:
            return self.killed_for
        if "+ Timeout +" in self.log and self.code == 1:
            return "Timeout: pytest-timeout ended the interpreter"
        return f"the interpreter crashed ({cause_of_death(self.code)})"

    @property
    def whereabouts(self) -> str:
        return f"while running {', '.join(self.running)}" if self.running else "outside any test"

    def unfinished(self) -> str | None:
        """What did not run to its end, whatever the exit code says."""
        if self.collected is None:
            return "it stopped before it had collected the tests"
        missed = [nodeid for nodeid in self.collected if self.native_id(nodeid) not in self.tests]
        names = missed[:_MOST_NAMED]
        if len(missed) > _MOST_NAMED:
            names.append(f"and {len(missed) - _MOST_NAMED} more")
        return "\n  ".join([f"{len(missed)} more test(s) did not run:", *names]) if missed else None

    def last_words(self) -> str:
        """The end of the session's own report."""
        lines = self.log.splitlines()
        errors = [line for line in lines if line.startswith(("INTERNALERROR", "Tests pass, but"))]
        reasons = [line.strip("! ") for line in lines if line.startswith("!")]
        return "\n".join(errors or reasons[-1:] or lines[-10:])


_ERROR, _FAILED = ("error", "E", "ERROR"), ("failed", "F", "FAILED")
OnTest = Callable[[SessionResult, Reports], None]


class SuiteRunner(Protocol):
    """Runs the tests of one project. Each guest session starts from a clean workspace."""

    # The folder to which the paths in test ids and traces are relative.
    root: Path
    name: str
    # If it has none, the twin is the only reference, and all of the tests are compiled code.
    has_native_run: bool

    @property
    def guests(self) -> Guests: ...

    @property
    def reporting(self) -> Mapping[str, Any]:
        """How to report, as in `Started.options`, until a session says otherwise."""

    def expect(self, machine: protocol.Machine) -> None:
        """Get ready for a session on `machine`, without running any of the user's code."""

    def run(
        self,
        spec: SessionSpec,
        *,
        on_test: OnTest | None = None,
        seconds: float | None = None,
        twin: TwinKind = "first",
    ) -> SessionResult:
        """Run one session, and stop it after `seconds`. `on_test` is called as each test ends."""

    def record(self, native: SessionResult, s390x: SessionResult | None) -> None:
        """Bring the runner's own records up to date with both runs, such as its last failures."""


def cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    try:
        return signal.Signals(-code).name
    except ValueError:
        return f"signal {-code}"
