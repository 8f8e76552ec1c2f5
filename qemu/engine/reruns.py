"""Runs chosen tests again, on s390x or in the twin, within a budget of time."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from endian.qemu.engine.reports import Reports, headline
from endian.qemu.engine.sessions import SessionResult, SuiteRunner, TwinKind
from endian.qemu.plugin.protocol import Machine, PlainReport, SessionSpec

log = logging.getLogger("endian")


class Reruns:
    """Repeats parts of the s390x run, which `spec` started, and adds any trouble to `notes`."""

    def __init__(self, runner: SuiteRunner, spec: SessionSpec, notes: list[str]) -> None:
        self.root = runner.root
        self.folder = runner.guests.workspace.folder / "sessions"
        self._runner, self._spec, self._notes = runner, spec, notes
        self._seconds_left: float | None = None

    def allow(self, seconds: float | None) -> None:
        """Set how long the next reruns may take together. None sets no limit."""
        self._seconds_left = seconds

    @property
    def out_of_time(self) -> bool:
        return self._seconds_left is not None and self._seconds_left <= 0

    @contextmanager
    def overtime(self, seconds: float) -> Iterator[None]:
        """Allow at least this long, for a run without which the earlier ones would be useless."""
        left = self._seconds_left
        if left is None or left >= seconds:
            yield
            return
        self._seconds_left = seconds
        try:
            yield
        finally:
            self._seconds_left += left - seconds

    def run(
        self,
        machine: Machine,
        tests: Sequence[str],
        collectors: Sequence[str] = (),
        *,
        trace: Sequence[object] | None = None,
        trace_file: str = "",
        twin: TwinKind = "first",
    ) -> dict[str, Reports]:
        """Run `tests` in this order, in one process. After a crash, another takes the rest."""
        found: dict[str, Reports] = {}
        while not self.out_of_time:
            spec = self._spec._replace(machine=machine, output="none", only=tests, trace=trace)
            spec = spec._replace(trace_file=trace_file)
            session = self._runner.run(spec, seconds=self._seconds_left, twin=twin)
            if session.interrupted:
                raise KeyboardInterrupt
            if self._seconds_left is not None:
                self._seconds_left -= session.seconds
            log.info("rerun on %s (%s): %s", machine, twin, session.outcomes)
            if session.collected is not None:
                # A collector reports only if it fails or is skipped.
                found = {n: [PlainReport(n, "collect", "passed")] for n in collectors} | found
            found |= session.tests
            rest = [name for name in tests if name not in found]
            if not (session.crashed and 0 < len(rest) < len(tests)):
                if (rest or not found) and (trouble := _trouble(session)):
                    self._note(f"{'s390x again' if machine == 's390x' else 'twin'}: {trouble}")
                break
            tests = rest
        return found

    def _note(self, line: str) -> None:
        if line not in self._notes:
            self._notes.append(line)


def _trouble(session: SessionResult) -> str | None:
    """What went wrong with the session itself, if anything did."""
    if session.out_of_time:
        return None
    if session.crashed:
        return f"{session.death} {session.whereabouts}"
    for test in session.tests.values():
        if test[0].when == "collect" and test[0].outcome == "failed":
            return f"{test[0].nodeid}: {headline(test[0])}"
    if session.refusal or session.collected is None:
        return session.refusal or f"it ended with code {session.code}: {session.last_words()}"
    return None
