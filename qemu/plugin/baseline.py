"""`--endian-baseline`: known s390x failures count as expected ones.

This acts where the tests run, so that `-x`, JUnit and pytest's exit code all follow.
"""

import re
from collections.abc import Generator
from pathlib import PurePosixPath
from typing import Any

import pytest

from .baseline_file import KNOWN, Baseline, BaselineError
from .protocol import Noted
from .reports import is_subtest
from .state import SEND, is_worker

_Report = pytest.TestReport | pytest.CollectReport
_EXCEPTION = re.compile(r"^E +(?:[\w.]+\.)?(\w+)(?::|$)|^E +(assert) ", re.MULTILINE)


class KnownFailures:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._updating: bool = config.option.endian_baseline_update
        self._name: str = config.option.endian_baseline
        if not self._name:
            raise pytest.UsageError("--endian-baseline-update needs --endian-baseline=FILE")
        try:
            path = config.invocation_params.dir / self._name
            self._baseline = Baseline(path, updating=self._updating)
        except BaselineError as error:
            raise pytest.UsageError(str(error)) from None
        self._summary: list[str] = []

    def _excuse(self, report: _Report, kind: str) -> bool:
        """Note the kind of a failure on its report, which may come from a worker."""
        if not report.failed or not report.nodeid:
            return False
        report.endian_kind = kind  # type: ignore[union-attr]
        if not (self._updating or self._baseline.excuses(report.nodeid, kind)):
            return False
        report.outcome = "skipped"
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        kind = call.excinfo.typename if call.excinfo else "Failed"
        if not outcome.excinfo and self._excuse(report := outcome.get_result(), kind):
            report.wasxfail = KNOWN

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        if self._excuse(report, "crash"):
            report.wasxfail = KNOWN

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo or not (report := outcome.get_result()).failed:
            return
        # pytest wraps the exception of a failed import, so its kind is taken from the text.
        raised = _EXCEPTION.findall(report.longreprtext)
        kind, is_assertion = raised[-1] if raised else ("Failed", "")
        if self._excuse(report, "AssertionError" if is_assertion else kind):
            report.longrepr = (str(collector.path), 1, KNOWN)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(report)
        if report.when == "call" and report.passed and not is_subtest(report):
            self._baseline.passed.add(report.nodeid)

    def _note(self, report: _Report) -> None:
        kind = getattr(report, "endian_kind", None)
        if kind:
            self._baseline.note_failure(report.nodeid, kind, excused=report.skipped)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if is_worker(self._config):
            return
        baseline = self._baseline
        if baseline.known and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        # A folder, a file or a class is listed if it could not be collected. Now it has been.
        ran = {*baseline.passed, *(nodeid for nodeid in baseline.known if "::" in nodeid)}
        baseline.passed |= {each.rsplit("::", depth)[0] for each in ran for depth in (1, 2, 3)}
        files = {nodeid.partition("::")[0] for nodeid in ran}
        baseline.passed |= {str(folder) for file in files for folder in PurePosixPath(file).parents}
        try:
            self._summary = baseline.conclude(self._name, self._exists)
        except OSError as error:
            self._summary = [f"cannot write {self._name}: {error.strerror}"]
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if SEND in self._config.stash:
            self._config.stash[SEND](Noted(self._summary))

    def _exists(self, pattern: str) -> bool:
        file = pattern.partition("::")[0]
        return "*" in file or (self._config.rootpath / file).exists()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary and SEND not in self._config.stash:
            terminalreporter.write_sep("=", "baseline")
            terminalreporter.write_line("\n".join(self._summary))
