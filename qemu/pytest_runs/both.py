"""`--endian=both`: this session runs the tests natively, then shows the guest's run as its own.

Replaying through pytest's hooks, as xdist does, gives one summary, JUnit file and exit code.
"""

import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import pytest
from pytest import ExitCode

from endian.core.errors import EXIT_HOST, EndianError, printable
from endian.qemu.pytest_runs import header, verdicts
from endian.qemu.pytest_runs.journal import reports
from endian.qemu.pytest_runs.journal.files import Event, Journal
from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.launch.follow import Run
from endian.qemu.pytest_runs.launch.guest import Guest
from endian.qemu.pytest_runs.results import Results
from endian.qemu.pytest_runs.state import VALUES
from endian.qemu.pytest_runs.values import same_bytes


def install(config: pytest.Config) -> None:
    """Prepare the guest first, so that a host which cannot run it says so at once."""
    if getattr(config.option, "usepdb", False) or getattr(config.option, "trace", False):
        raise pytest.UsageError(
            "--endian=both cannot debug two runs at once: use --endian=big or --endian=native"
        )
    with pristine.restored(config):
        guest = Guest(config)
    scratch = tempfile.TemporaryDirectory(prefix="endian-pytest-")
    config.add_cleanup(scratch.cleanup)
    config.pluginmanager.register(Both(config, guest, Path(scratch.name)), "endian-both")


class Both:
    def __init__(self, config: pytest.Config, guest: Guest, folder: Path) -> None:
        self.config = config
        self.guest = guest
        self.folder = folder
        self.values = folder / "values"
        self.values.mkdir()
        config.stash[VALUES] = ("record", str(self.values))
        self.results = Results()
        self.session: pytest.Session
        self.native_count: int | None = None
        self.replaying = False
        self.exit_code: int | None = None
        # JUnit renders a report on arrival, so these wait for their verdicts.
        self.held: list[list[Event]] = []

    def pytest_report_header(self) -> list[str]:
        where, *rest = self.guest.header()
        return [*header.native(), f"endian: s390x, big-endian, {where}", *rest]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["endian_values"] = str(self.values)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        self.results.recall(self.config)

    def pytest_runtest_logstart(self) -> None:
        if self.native_count is None:
            # So that the percentage covers both runs. Under xdist the count is known only now.
            self.native_count = self.session.testscollected
            self.session.testscollected *= 2

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self.replaying:
            self.results.add_native(report.nodeid, report.outcome)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not self.replaying and not report.passed:
            self.results.add_native(report.nodeid, report.outcome)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        native = yield
        if native.excinfo or session.shouldfail or session.shouldstop:
            self.results.notes.append("s390x was not tested: the native run stopped early")
            return
        self.native_count = self.native_count or 0
        self.replaying = True
        try:
            try:
                self._run_guest()
                self._judge()
            finally:
                for test in self.held:
                    self._show(test, verdicts.UNKNOWN)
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
                shutil.rmtree(same_bytes.folder_of(self.values, nodeid), ignore_errors=True)
        maxfail = self.config.option.maxfail or 0
        journal = Journal.create(
            self.folder / "s390x",
            {
                "byte_order": "big",
                "header": self.guest.header(),
                "replayed": True,
                "maxfail": maxfail and max(1, maxfail - self.session.testsfailed),
                "values": str(self.values),
            },
        )
        self._announce("s390x")
        run = Run(journal, self._on_test, self._on_event)
        run.to_the_end(self.config, self.guest)
        self.exit_code = self._conclude(run)

    def _conclude(self, run: Run) -> int | None:
        """The exit code, where the reports alone do not give the right one."""
        progress = run.progress
        failed = "failed" in self.results.guest.values()
        missed = max(0, (progress.collected or 0) - len(self.results.guest))
        if reason := progress.unproven(run.code):
            return self._fail_session(reason, EXIT_HOST)
        if progress.crashed(run.code) and progress.running:
            self.results.notes.append(f"s390x: {run.trouble()}; {missed} more test(s) did not run")
            return None
        if trouble := run.trouble():
            crashed = progress.crashed(run.code)
            return self._fail_session(trouble, ExitCode.TESTS_FAILED if crashed else run.code)
        if run.code == ExitCode.INTERRUPTED:
            self.results.notes.append(f"s390x: {run.last_words()}")
            return run.code
        if run.code == ExitCode.NO_TESTS_COLLECTED and self.native_count:
            return self._fail_session("no tests were collected on s390x", run.code)
        if run.code == ExitCode.TESTS_FAILED and not failed:
            return self._fail_session(f"pytest failed on s390x:\n{run.last_words()}", run.code)
        self.results.complete = not missed
        return None

    def _fail_session(self, reason: str, code: int) -> int:
        """Report a fault of the whole guest run as an error, so that no reporter shows green."""
        error = {"nodeid": "session", "when": "collect", "outcome": "failed", "text": reason}
        self._show([error], None)
        return code

    def _judge(self) -> None:
        if not self.held:
            return
        self._announce(f"twin image: {len(self.held)} s390x failure(s) again, on this CPU")
        tests = [test[0]["nodeid"] for test in self.held if test[0]["when"] != "collect"]
        collectors = [test[0]["nodeid"] for test in self.held if test[0]["when"] == "collect"]
        found, notes = verdicts.ask_twin(self.config, self.guest, self.folder, tests, collectors)
        self.results.notes += [f"twin: {note}" for note in notes]
        while self.held:
            test = self.held.pop(0)
            self._show(test, found.get(test[0]["nodeid"], verdicts.UNKNOWN))

    def _on_test(self, test: list[Event]) -> None:
        nodeid = test[0]["nodeid"]
        if test[0]["when"] == "collect" and nodeid in self.results.guest:
            return  # Each xdist worker reports it.
        outcome = self.results.guest[nodeid] = verdicts.outcome(test)
        if outcome != "failed":
            self._show(test, None)
        elif self.results.native.get(nodeid) == "failed":
            self._show(test, verdicts.NATIVE_TOO)
        else:
            self.held.append(test)

    def _on_event(self, event: Event) -> None:
        if event["kind"] == "collected":
            self.session.testscollected = (self.native_count or 0) + event["count"]
        elif event["kind"] == "warning":
            category = type(event["category"], (Warning,), {})
            message = WarningMessage(
                category(event["message"]), category, event["filename"], event["lineno"]
            )
            nodeid = event["nodeid"] and event["nodeid"] + reports.TAG
            warning = {"warning_message": message, "when": "runtest", "location": None}
            self.config.hook.pytest_warning_recorded.call_historic(
                kwargs={**warning, "nodeid": nodeid}
            )

    def _show(self, test: list[Event], verdict: str | None) -> None:
        hook = self.config.hook
        if verdict:
            self.results.judge(test, verdict)
        decoded = [reports.decode(fields, verdict) for fields in test]
        if isinstance(decoded[0], pytest.CollectReport):
            hook.pytest_collectreport(report=decoded[0])
            return
        where = {"nodeid": decoded[0].nodeid, "location": decoded[0].location}
        hook.pytest_runtest_logstart(**where)
        for report in decoded:
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(**where)

    def _announce(self, title: str) -> None:
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self.config.option.verbose >= 0:
            terminal.ensure_newline()
            if self.config.get_terminal_writer().width_of_current_line:
                terminal.write_line("")
            terminal.write_sep("-", title)
            terminal.flush()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_sep("=", "byte order")
        for line in self.results.summary():
            terminalreporter.write_line(printable(line))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.results.remember(self.config)
        if self.exit_code is not None:
            session.exitstatus = self.exit_code
