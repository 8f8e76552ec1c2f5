"""Investigates the failures of an s390x run: first their verdicts, then their faulty lines."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from endian.core.errors import EndianError
from endian.progress import step
from endian.qemu.engine import causes, usage
from endian.qemu.engine.reports import Reports, first_failure
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.results import Results, Verdict
from endian.qemu.engine.sessions import SessionResult, SuiteRunner
from endian.qemu.engine.verdicts import Judge
from endian.qemu.plugin.protocol import SessionSpec

log = logging.getLogger("endian")
# Each stage may take this many seconds, and this multiple of the s390x run's time besides.
_VERDICT_BUDGET, _TRACE_BUDGET, _CONTROL_BUDGET = (60, 3), (30, 2), (30, 1)
_REPEAT_BUDGET, _REBUILD_BUDGET = (30, 3), (240, 3)
# Tracing gets more time when the failures seem to have several causes.
_SECONDS_A_CAUSE, _MOST_FURTHER_CAUSES = 20, 6


class Diagnosis:
    """Investigates the session `s390x`, which `spec` started, and adds findings to `results`."""

    def __init__(
        self, runner: SuiteRunner, spec: SessionSpec, s390x: SessionResult, results: Results
    ) -> None:
        self._runner, self._s390x, self._results = runner, s390x, results
        examples = {
            name: report.example
            for name, test in s390x.tests.items()
            for report in test
            if report.example
        }
        self._reruns = Reruns(runner, spec._replace(examples=examples), results.notes)
        self._has_twin: bool | None = None
        self._has_budget = True

    def failures(self, depth: str) -> None:
        """Investigate the failures as far as `depth`, the value of `--endian-diagnose`, asks."""
        results, ran = self._results, self._s390x.tests
        results.verdicts = self._evident_verdicts()
        unknown = self._judged(Verdict.UNKNOWN)
        if unknown and depth == "none":
            results.notes.append(
                "failures were not investigated, because of --endian-diagnose=none"
            )
        if not unknown or depth == "none" or not self._prepare_twin():
            return
        judge, self._has_budget = Judge(self._reruns, ran), depth != "all"
        title = f"running {len(unknown)} failure(s) again, in the twin and on s390x"
        with self._stage(title, _VERDICT_BUDGET):
            results.verdicts |= judge.verdicts(unknown)
        if not self._runner.has_native_run:
            # The twin stands for the native run.
            results.verdicts |= dict.fromkeys(
                self._judged(Verdict.PACKAGE_VERSIONS), Verdict.NATIVE_TOO
            )
        if depth != "verdicts" and (only := self._judged(Verdict.S390X_ONLY)):
            self._find_lines({name: ran[name] for name in only}, judge.history)
        self._check_the_unexplained(judge)
        log.info("verdicts: %s", {name: each.value for name, each in results.verdicts.items()})

    def _check_the_unexplained(self, judge: Judge) -> None:
        """Check whether chance or qemu causes the failures that show no sign of their cause."""
        if repeated := {*self._unexplained(), *self._judged(Verdict.PACKAGE_VERSIONS)}:
            title = f"checking whether {len(repeated)} failure(s) are flaky"
            with self._stage(title, _REPEAT_BUDGET):
                self._overrule(judge.flaky("twin", repeated), Verdict.FLAKY)
                self._overrule(judge.flaky("s390x", self._unexplained()), Verdict.FLAKY)
        doubtful = self._unexplained()
        if doubtful and self._runner.has_native_run:
            title = f"checking whether qemu causes {len(doubtful)} failure(s)"
            with self._stage(title, _CONTROL_BUDGET):
                self._overrule(judge.caused_by_the_emulator(doubtful), Verdict.EMULATOR)

    def _overrule(self, names: Iterable[str], verdict: Verdict) -> None:
        for name in names:
            self._results.verdicts[name] = verdict
            self._results.faulty_lines.pop(name, None)

    def _find_lines(self, failures: Mapping[str, Reports], history: Sequence[str]) -> None:
        from endian.qemu.engine.traces.failures import by_cause, faulty_lines

        guests, lines = self._runner.guests, self._results.faulty_lines
        if self._runner.has_native_run:
            further = min(len(by_cause(failures)) - 1, _MOST_FURTHER_CAUSES)
            budget = _TRACE_BUDGET[0] + further * _SECONDS_A_CAUSE, _TRACE_BUDGET[1]
            with self._stage(f"tracing {len(failures)} failure(s)", budget):
                lines |= faulty_lines(self._reruns, failures, history)
            failures = {n: failures[n] for n, line in lines.items() if line.calls_compiled}
            if not failures or not guests["s390x"].environment.is_compiled:
                return
        with self._stage(f"tracing {len(failures)} failure(s) in compiled code", None):
            from endian.qemu.engine.traces.compiled.rebuilding import Rebuilds

            seconds = self._seconds(_REBUILD_BUDGET)
            if not Rebuilds(guests, self._reruns, lines).investigate(by_cause(failures), seconds):
                self._results.notes.append(
                    f"rebuilding the compiled code to trace it was stopped after {seconds:.0f} s; "
                    "--endian-diagnose=all lets it finish"
                )

    def passes(self) -> str | None:
        """Trace the tests that passed in both runs. Return what is wrong, if anything is."""
        from endian.qemu.engine.traces.leaks import report

        results, due = self._results, set(self._results.due_on_s390x())
        tests = [n for n, how in self._s390x.outcomes.items() if how == "passed" and n in due]
        problem: str | None = "nothing was traced: no test passed in both runs"
        if tests:
            problem = "nothing was traced: tracing could not run"
        if tests and self._prepare_twin():
            with self._stage(f"tracing {len(tests)} passing test(s)", None):
                results.traced, problem = report(self._reruns, tests)
        results.traced = results.traced or [str(problem)]
        return problem

    def _evident_verdicts(self) -> dict[str, Verdict]:
        """The verdict on each failure, as far as it is known without a rerun."""
        native, guest = self._results.native, self._runner.guests["s390x"].describe()
        used = usage.packages(native.used if native else ())
        natively, found = native.outcomes if native else {}, {}
        for name in (name for name, how in self._s390x.outcomes.items() if how == "failed"):
            if natively.get(name) == "failed":
                found[name] = Verdict.NATIVE_TOO
            elif causes.missing(self._s390x.tests[name], used, guest):
                found[name] = Verdict.MISSING
            else:
                found[name] = Verdict.UNKNOWN
        return found

    def _judged(self, verdict: Verdict) -> list[str]:
        return [name for name, each in self._results.verdicts.items() if each is verdict]

    def _unexplained(self) -> list[str]:
        return [name for name in self._judged(Verdict.S390X_ONLY) if not self._is_explained(name)]

    def _is_explained(self, name: str) -> bool:
        line = self._results.faulty_lines.get(name)
        reversal = first_failure(self._s390x.tests[name]).reversal
        return bool(reversal or (line and (line.shows_byte_order or line.has_other_cause)))

    def _prepare_twin(self) -> bool:
        if self._has_twin is None:
            guests, notes = self._runner.guests, self._results.notes
            try:
                differences = guests["s390x"].describe().differences(guests["twin"].describe())
                notes += (f"twin: {line}, so a verdict may be wrong" for line in differences)
                self._has_twin = True
            except EndianError as error:
                notes.append(f"twin: {error}")
                self._has_twin = False
        return self._has_twin

    def _seconds(self, budget: Sequence[float] | None) -> float | None:
        return budget[0] + budget[1] * self._s390x.seconds if budget and self._has_budget else None

    @contextmanager
    def _stage(self, title: str, budget: Sequence[float] | None) -> Iterator[None]:
        """Run a stage within its budget. An error in it loses only that stage's findings."""
        seconds = self._seconds(budget)
        self._reruns.allow(seconds)
        try:
            with step(title):
                yield
        except Exception as error:
            log.exception("%s failed", title)
            cause = str(error) if isinstance(error, EndianError | OSError) else repr(error)
            self._results.notes.append(f"{title} failed: {cause}")
        if seconds and self._reruns.out_of_time:
            self._results.notes.append(
                f"{title} was stopped after {seconds:.0f} s; run fewer tests, or give it all the "
                "time that it needs with --endian-diagnose=all"
            )
