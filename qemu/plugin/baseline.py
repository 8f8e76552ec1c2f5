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
        self._known: dict[str, set[str]] = {}
        self._changed: dict[str, str] = {}
        self._passed: set[str] = set()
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
        *_, (kind, is_assertion) = ("Failed", ""), *_EXCEPTION.findall(report.longreprtext)
        if self._excuse(report, "AssertionError" if is_assertion else kind):
            report.longrepr = (str(collector.path), 1, KNOWN)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(report)
        if report.when == "call" and report.passed and not is_subtest(report):
            self._passed.add(report.nodeid)

    def _note(self, report: _Report) -> None:
        kind = getattr(report, "endian_kind", None)
        if kind and report.skipped:
            self._known.setdefault(report.nodeid, set()).add(kind)
        elif kind and self._baseline.lines_for(report.nodeid):
            self._changed[report.nodeid] = kind

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if is_worker(self._config):
            return
        if self._known and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        # A folder, a file or a class is listed if it could not be collected.
        ran = {*self._passed, *(nodeid for nodeid in self._known if "::" in nodeid)}
        passed = self._passed | {each.rsplit("::", depth)[0] for each in ran for depth in (1, 2, 3)}
        files = {nodeid.partition("::")[0] for nodeid in ran}
        passed |= {str(folder) for file in files for folder in PurePosixPath(file).parents}
        self._summary = [f"{len(self._known)} known s390x failure(s), listed in {self._name}"]
        for nodeid, kind in self._changed.items():
            self._summary.append(f"{nodeid} is listed, but now fails in another way: {kind}")
        if self._updating:
            try:
                added, removed = self._baseline.update(passed, self._known, self._exists)
                self._summary.append(f"{self._name} is written: {added} added, {removed} removed")
            except OSError as error:
                self._summary = [f"cannot write {self._name}: {error.strerror}"]
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif fixed := self._baseline.fixed(passed, {*self._known, *self._changed}):
            self._summary.append(f"{len(fixed)} now pass(es); --endian-baseline-update drops them:")
            self._summary += [f"  {line.pattern}" for line in fixed]
        if SEND in self._config.stash:
            self._config.stash[SEND](Noted(self._summary))

    def _exists(self, pattern: str) -> bool:
        file = pattern.partition("::")[0]
        return "*" in file or (self._config.rootpath / file).exists()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary and SEND not in self._config.stash:
            terminalreporter.write_sep("=", "baseline")
            terminalreporter.write_line("\n".join(self._summary))
