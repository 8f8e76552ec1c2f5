"""`--endian-baseline`: known s390x failures, which count as expected ones.

This acts where the tests run, so that `-x`, JUnit and the exit code all follow.
"""

import os
from collections.abc import Collection, Generator
from pathlib import Path, PurePosixPath
from typing import Any

import pytest

from endian.core.errors import MalformedError
from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.journal.reports import is_subtest
from endian.qemu.pytest_runs.state import is_worker

VERSION = 1
REASON = "a known s390x failure"
_FIRST_WORDS = "# endian baseline "


def known_failures(options: Any, folder: Path) -> set[str]:
    """The node ids in the file that `options` name, relative to `folder`."""
    if not options.endian_baseline:
        if options.endian_baseline_update:
            raise MalformedError("--endian-baseline-update needs --endian-baseline=FILE")
        return set()
    path = folder / options.endian_baseline
    try:
        first, *lines = path.read_text(encoding="utf-8-sig").split("\n")
    except FileNotFoundError:
        if options.endian_baseline_update:
            return set()
        raise MalformedError(f"{path} is missing; --endian-baseline-update writes it") from None
    except (OSError, UnicodeError) as error:
        raise MalformedError(f"cannot read the baseline {path}: {error}") from None
    if (first or lines) and first.strip() != f"{_FIRST_WORDS}{VERSION}":
        if first.startswith(_FIRST_WORDS):
            raise MalformedError(f"{path} is from a newer endian ({first[2:]}); upgrade endian")
        raise MalformedError(f"{path} is no baseline: it must start with {_FIRST_WORDS}{VERSION}")
    return {line.strip() for line in lines if line.strip() and not line.startswith("#")}


def write(path: Path, nodeids: Collection[str]) -> None:
    lines = [f"{_FIRST_WORDS}{VERSION}", "# Tests known to fail on s390x.", *sorted(nodeids)]
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.with_name(f".{target.name}.{os.getpid()}")
    staging.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="backslashreplace")
    staging.replace(target)


class Baseline:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.known = known_failures(config.option, config.invocation_params.dir)
        self.updating: bool = config.option.endian_baseline_update
        self.failed: set[str] = set()
        self.passed: set[str] = set()
        self.summary: list[str] = []

    def _excuses(self, report: pytest.TestReport | pytest.CollectReport) -> bool:
        return (
            report.failed and bool(report.nodeid) and (self.updating or report.nodeid in self.known)
        )

    def _expect(self, report: pytest.TestReport) -> None:
        if self._excuses(report):
            report.outcome, report.wasxfail = "skipped", REASON

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo:
            self._expect(outcome.get_result())

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        self._expect(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo and self._excuses(report := outcome.get_result()):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, REASON)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if isinstance(report.longrepr, tuple | list) and report.longrepr[2] == REASON:
            self.failed.add(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "wasxfail", None) == REASON:
            self.failed.add(report.nodeid)
        elif report.when == "call" and report.passed and not is_subtest(report):
            self.passed.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if is_worker(self.config):
            return
        # A folder, a file or a class is listed if it could not be collected.
        ran = self.passed | self.failed
        collected = {id_.rsplit("::", depth)[0] for id_ in ran for depth in (1, 2, 3)}
        files = {id_.partition("::")[0] for id_ in ran}
        collected |= {str(folder) for file in files for folder in PurePosixPath(file).parents}
        mended = sorted(self.known & (self.passed | collected) - self.failed)
        if self.failed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        name = self.config.option.endian_baseline
        self.summary = [f"{len(self.failed)} known s390x failure(s), listed in {name}"]
        if self.updating:
            # Tests that did not run this time keep their lines.
            kept = {*filter(self._exists, self.known.difference(mended)), *self.failed}
            try:
                write(self.config.invocation_params.dir / name, kept)
            except OSError as error:
                self.summary = [f"cannot write {name}: {error.strerror}"]
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
                return
            added, removed = len(kept - self.known), len(self.known - kept)
            self.summary.append(f"{name} is written: {added} added, {removed} removed")
        elif mended:
            self.summary.append(f"{len(mended)} now pass(es); --endian-baseline-update drops them:")
            self.summary += [f"  {nodeid}" for nodeid in mended]

    def _exists(self, nodeid: str) -> bool:
        return (self.config.rootpath / nodeid.partition("::")[0]).exists()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        header.write_section(terminalreporter, "baseline", self.summary)
