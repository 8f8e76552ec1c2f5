"""`--endian=both`: this session runs the tests natively, then shows the guest's run as its own."""

import shutil
from collections.abc import Generator
from typing import Any

import pytest
from pytest import ExitCode

from endian.core.errors import EXIT_HOST, EndianError
from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.baseline import known_failures
from endian.qemu.pytest_runs.journal import events, reports
from endian.qemu.pytest_runs.launch.follow import Run
from endian.qemu.pytest_runs.launch.guest import Guest
from endian.qemu.pytest_runs.native import recording
from endian.qemu.pytest_runs.native.pairing import native_cases
from endian.qemu.pytest_runs.native.usage import USAGE, Used
from endian.qemu.pytest_runs.replay import Replay
from endian.qemu.pytest_runs.reporter import ReporterKeeper
from endian.qemu.pytest_runs.selection.choice import Choice
from endian.qemu.pytest_runs.state import RECORDS
from endian.qemu.pytest_runs.traces.tracing import Tracing
from endian.qemu.pytest_runs.values import same_bytes
from endian.qemu.pytest_runs.verdicts import causes, summary
from endian.qemu.pytest_runs.verdicts.judge import Judge
from endian.qemu.pytest_runs.verdicts.next_run import NextRun, last_failed
from endian.qemu.pytest_runs.verdicts.results import Results, Verdict


def install(config: pytest.Config) -> None:
    """Prepare the guest first, so that a host which cannot run it says so at once."""
    if getattr(config.option, "usepdb", False) or getattr(config.option, "trace", False):
        raise pytest.UsageError(
            "--endian=both cannot debug two runs at once: use --endian=big or --endian=native"
        )
    known_failures(config.option, config.invocation_params.dir)  # To fail early.
    ReporterKeeper(config)
    recording.start(config)
    with recording.unwatched(config):
        both = Both(config)
    config.pluginmanager.register(both, "endian-both")
    config.pluginmanager.register(NextRun(config, both.results), "endian-next-run")


class Both:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.records = config.stash[RECORDS][1]
        self.guest = Guest(config, self.records)
        self.results = Results()
        self.replay = Replay(config)
        self.session: pytest.Session
        self.used: dict[str, Used] = {}
        self.native_count: int | None = None
        self.replaying = False
        self.exit_code: int | None = None
        # JUnit renders a report on arrival, so these wait for their verdicts.
        self.held: dict[str, list[events.PlainReport]] = {}

    def pytest_report_header(self) -> list[str]:
        where, *rest = self.guest.header()
        return [*header.native(), f"endian: s390x, big-endian, {where}", *rest]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["endian_records"] = str(self.records)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session

    def pytest_runtest_logstart(self) -> None:
        if self.native_count is None:
            # So that the percentage covers both runs. Under xdist the count is known only now.
            self.native_count = self.session.testscollected
            self.session.testscollected *= 2

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.replaying:
            return
        if report.skipped and reports.is_subtest(report):
            self.results.skipped_subtests[report.nodeid] -= 1
        else:
            self.results.add_native(report.nodeid, report.outcome)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not self.replaying and not report.passed:
            self.results.add_native(report.nodeid, report.outcome)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        native = yield
        if native.excinfo or session.shouldfail or session.shouldstop:
            return
        self.native_count = self.native_count or 0
        self.replaying = self.results.reached_guest = True
        try:
            try:
                self._run_guest()
                self._judge()
            finally:
                for nodeid in list(self.held):
                    self._show(nodeid, self.held.pop(nodeid), Verdict.UNKNOWN)
        except EndianError as error:
            self.exit_code = self._fail_session(str(error), error.exit_code)
        except BaseException as error:
            # pluggy 1.0 wants it raised; later versions warn of that.
            if not hasattr(native, "force_exception"):
                raise
            native.force_exception(error)

    def _run_guest(self) -> None:
        for nodeid, outcome in self.results.native.items():
            if outcome != "passed":
                shutil.rmtree(same_bytes.folder_of(self.records, nodeid), ignore_errors=True)
        self._select()
        self.replay.announce("s390x")
        self.used = self.config.stash[USAGE].everywhere()
        guest = self.guest.description
        used = self.config.stash[USAGE].of_the_system().union(self.used)
        if used.difference(guest.versions, guest.absent, guest.used):
            self.guest = Guest(self.config, self.records, used=used)
        maxfail = self.config.option.maxfail or 0
        self.run = Run(
            self.guest,
            options={"maxfail": maxfail and max(1, maxfail - self.session.testsfailed)},
            on_test=self._on_test,
            on_event=self._on_event,
        )
        self.run.to_the_end()
        self.exit_code = self._conclude(self.run)

    def _select(self) -> None:
        if recorder := self.config.pluginmanager.get_plugin(recording.SELECTION):
            recorder.save()
            results, failed = self.results, last_failed(self.config)
            choice = Choice(
                self.records,
                self.config.rootpath,
                results.native,
                failed,
                native_cases(self.records),
            )
            results.left_out = set(choice.tests)
            results.notes += choice.lines(verbose=self.config.option.verbose > 0)

    def _conclude(self, run: Run) -> int | None:
        """The exit code, where the reports alone do not give the right one."""
        progress, results = run.progress, self.results
        failed = "failed" in results.guest.values()
        missed = progress.unfinished()
        expected = (self.native_count or 0) - len(results.left_out)
        if reason := progress.unproven(run.code):
            return self._fail_session(reason, EXIT_HOST)
        if progress.crashed(run.code) and progress.running:
            results.notes.append("; ".join(filter(None, [f"s390x: {run.trouble()}", missed])))
            return None
        if trouble := run.trouble():
            code = 0 if progress.crashed(run.code) else run.code
            return self._fail_session(trouble, code or ExitCode.TESTS_FAILED)
        if run.code == ExitCode.NO_TESTS_COLLECTED and expected:
            return self._fail_session("no tests were collected on s390x", run.code)
        if missed or run.code == ExitCode.INTERRUPTED:
            reason = "; ".join(filter(None, [run.last_words(), missed]))
            if not failed:
                code = run.code or ExitCode.TESTS_FAILED
                return self._fail_session(f"the run stopped early: {reason}", code)
            results.notes.append(f"s390x: {reason}")
            # `--sw` stops at a failure by interrupting, which here is a failure like any other.
            stepwise = getattr(self.config.option, "stepwise", False)
            return run.code if run.code == ExitCode.INTERRUPTED and not stepwise else None
        results.complete = True
        if run.code == ExitCode.TESTS_FAILED and not failed:
            return self._fail_session(f"pytest failed on s390x:\n{run.last_words()}", run.code)
        if not failed and results.nothing_passed():
            return self._fail_session("no test passed on s390x", ExitCode.TESTS_FAILED)
        if run.too_many_warnings:
            results.notes.append(f"s390x: {run.last_words()}")
            return None if self.session.testsfailed else run.code
        return None

    def _fail_session(self, reason: str, code: int) -> int:
        """Report a fault of the whole guest run as an error, so that no reporter shows green."""
        crash = ("session", 0, reason)
        self.replay.show(
            [events.PlainReport("session", "collect", "failed", text=reason, crash=crash)]
        )
        return code

    def _on_test(self, test: list[events.PlainReport]) -> None:
        nodeid = self.run.native_id(test[0].nodeid)
        if test[0].when == "collect" and nodeid in self.results.guest:
            return  # Each xdist worker reports it.
        if self.results.add_guest(nodeid, test) != "failed":
            self.replay.show(test)
        elif self.results.native.get(nodeid) == "failed":
            self._show(nodeid, test, Verdict.NATIVE_TOO)
        elif causes.missing(test, self.used, self.guest.description):
            self._show(nodeid, test, Verdict.MISSING)
        else:
            self.held.setdefault(nodeid, []).extend(test)
            self.guest.expect_twin()

    def _on_event(self, event: events.Event) -> None:
        match event:
            case events.Collected():
                self.session.testscollected = (self.native_count or 0) + len(event.nodeids)
            case events.Warned():
                self.replay.warn(event)
            case events.Noted():
                self.results.notes += event.lines
            case events.SubtestSkipped():
                self.results.skipped_subtests[self.run.native_id(event.nodeid)] += 1

    def _judge(self) -> None:
        results, announce = self.results, self.replay.announce
        judge = Judge(self.guest, results, announce)
        tracing = Tracing(self.guest, lambda: judge.twin, results, announce)
        verdicts = judge.verdicts(self.held) if self.held else {}
        try:
            failed = {n: self.held[n] for n in verdicts if verdicts[n] is Verdict.S390X_ONLY}
            tracing.failures(failed, judge.history)
        finally:
            for nodeid, verdict in verdicts.items():
                self._show(nodeid, self.held.pop(nodeid), verdict)
        mode = self.config.option.endian_trace
        if mode and (reason := tracing.passes()) and mode == "fail":
            self._fail_session(f"--endian-trace=fail: {reason}", ExitCode.TESTS_FAILED)
            self.exit_code = self.exit_code or ExitCode.TESTS_FAILED

    def _show(self, nodeid: str, test: list[events.PlainReport], verdict: Verdict) -> None:
        self.results.verdicts[nodeid] = verdict
        self.replay.show(test, verdict.value, self.results.faulty_lines.get(nodeid, ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        verbose = self.config.option.verbose > 0
        lines = summary.lines(self.results, self.used, self.guest.description, verbose=verbose)
        header.write_section(terminalreporter, "byte order", list(lines))
        self.replay.amend_summary(terminalreporter)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.exit_code is not None:
            session.exitstatus = self.exit_code
