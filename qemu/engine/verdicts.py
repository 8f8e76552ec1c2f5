"""Finds why a test failed on s390x, by running it again there and in the twin.

The twin has the guest's Python and packages, built for the host's CPU. Only runs of the same tests
in the same order are compared. First the failures run alone. Where that settles nothing, they run
after all the tests that came before them.
"""

from collections.abc import Collection, Mapping, Sequence

from endian.qemu.engine.causes import timed_out
from endian.qemu.engine.reports import Reports, crash_of, first_failure, outcome_of
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.results import Verdict
from endian.qemu.plugin.protocol import Machine

# How often a failure with no sign of its cause is repeated. A run in the twin is the cheaper one.
_REPEATS = {"twin": 3, "s390x": 2}


class Judge:
    """Reaches verdicts by rerunning tests. `ran` has every test of the s390x run, in order."""

    def __init__(self, reruns: Reruns, ran: Mapping[str, Reports]) -> None:
        self._reruns = reruns
        self._ran = ran
        self._collectors: list[str] = []
        # The s390x run, up to the last "s390x only" failure that needs the tests before it.
        self.history: list[str] = []
        self._alone: list[str] = []
        # The outcomes on each machine when the failures first ran alone.
        self._first: dict[Machine, dict[str, str]] = {}

    def verdicts(self, failures: Sequence[str]) -> dict[str, Verdict]:
        self._collectors = [name for name in failures if self._ran[name][0].when == "collect"]
        self._alone = alone = [name for name in failures if name not in self._collectors]
        in_twin = self._outcomes("twin", alone)
        # Waiting for these again would tell nothing more.
        slow = {n for n in failures if timed_out(self._ran[n]) and in_twin.get(n) == "passed"}
        again = self._outcomes("s390x", alone) if set(failures) - slow else {}
        self._first = {"twin": in_twin, "s390x": dict(again)}
        found = {name: verdict_of(in_twin.get(name), again.get(name)) for name in failures}
        found |= dict.fromkeys(slow, Verdict.TIMEOUT)

        doubtful = [n for n in alone if found[n] in (Verdict.FLAKY, Verdict.PACKAGE_VERSIONS)]
        history = self._history(doubtful)
        if history != alone[: len(history)]:
            in_twin = self._outcomes("twin", history)
            # What has failed in every run so far needs no other run on s390x.
            unsettled = [n for n in doubtful if not in_twin.get(n) == again.get(n) == "failed"]
            if unsettled:
                with_history = self._outcomes("s390x", self._history(unsettled))
                again |= {name: with_history.get(name, "absent") for name in unsettled}
            found |= {name: verdict_of(in_twin.get(name), again.get(name)) for name in doubtful}
            self.history = self._history([n for n in doubtful if found[n] is Verdict.S390X_ONLY])
        return found

    def flaky(self, machine: Machine, failures: Collection[str]) -> set[str]:
        """Return the failures whose outcome changes when `machine` repeats its first rerun."""
        positions = [at for at, name in enumerate(self._alone) if name in failures]
        if not positions:
            return set()
        found: set[str] = set()
        for _ in range(_REPEATS[machine]):
            for name, outcome in self._outcomes(machine, self._alone[: positions[-1] + 1]).items():
                if {outcome, self._first[machine].get(name)} == {"passed", "failed"}:
                    found.add(name)
        return found.intersection(failures)

    def caused_by_the_emulator(self, failures: Sequence[str]) -> list[str]:
        """Return the tests that fail at the same line when qemu emulates the host's own CPU."""
        passed = {name for name in self._alone if self._first["twin"].get(name) == "passed"}
        tests = [name for name in failures if name in passed]
        control = self._reruns.run("twin", tests, twin="emulated") if tests else {}
        failed = [name for name in tests if outcome_of(control.get(name, ())) == "failed"]
        return [name for name in failed if _place(control[name]) == _place(self._ran[name])]

    def _history(self, tests: Sequence[str]) -> list[str]:
        """The s390x run, up to the last of `tests`."""
        ran = list(self._ran)
        ran = ran[: ran.index(tests[-1]) + 1] if tests else []
        return [name for name in ran if _was_run(self._ran[name])]

    def _outcomes(self, machine: Machine, tests: Sequence[str]) -> dict[str, str]:
        reports = self._reruns.run(machine, tests, self._collectors)
        return {name: outcome_of(test) for name, test in reports.items()}


def verdict_of(in_twin: str | None, again: str | None) -> Verdict:
    """The verdict on a test, from its outcomes in the twin and in a second run on s390x."""
    if again == "passed":
        return Verdict.FLAKY
    if again == "failed" and in_twin == "passed":
        return Verdict.S390X_ONLY
    return Verdict.PACKAGE_VERSIONS if in_twin == "failed" else Verdict.UNKNOWN


def _was_run(test: Reports) -> bool:
    """The twin would run a test that only s390x skips, and so have another history."""
    if outcome_of(test) == "skipped":
        return any(report.when == "call" for report in test)
    return test[0].when != "collect"


def _place(test: Reports) -> tuple[str, int]:
    crash = crash_of(first_failure(test))
    return crash.path.rpartition("/")[2], crash.lineno
