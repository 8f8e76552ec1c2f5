"""Tells the host what a child session does. Workers' news comes through their controller."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import pytest

from endian.qemu.pytest_runs.journal import events
from endian.qemu.pytest_runs.journal.reports import encode, is_subtest


class Sender:
    """With a `log`, the host shows the reports, and pytest's own go to that file."""

    def __init__(
        self, config: pytest.Config, send: Callable[[events.Event], None], log: Path | None
    ) -> None:
        self.config = config
        self.send = send
        self.log = log

    def pytest_plugin_registered(self, plugin: object) -> None:
        plugins = self.config.pluginmanager
        # Only pytest's own report goes to the log: what tests print under -s still shows.
        if self.log and plugin is plugins.get_plugin("terminalreporter"):
            log = self.log.open("w", encoding="utf-8", errors="replace", buffering=1)
            self.config.add_cleanup(log.close)
            writer = self.config.get_terminal_writer()
            writer._file, writer.hasmarkup = log, False

    def pytest_sessionstart(self) -> None:
        self.send(events.Started())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if not isinstance(collector, pytest.File):
            yield
            return
        self.send(events.Entered(collector.nodeid))
        yield
        self.send(events.Left(collector.nodeid))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self.log and not report.passed:
            self.send(encode(report))

    # pytest also calls `pytest_collection_finish` for a collection that was cut short.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        if not self.config.pluginmanager.has_plugin("dsession"):
            self.send(events.Collected([item.nodeid for item in session.items]))
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.send(events.Collected(list(ids)))

    def pytest_runtest_logstart(self, nodeid: str, location: Sequence[Any]) -> None:
        self.send(events.Entered(nodeid, location))

    # Last, because other plugins change a report's outcome in this hook.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.log and (report.failed or not is_subtest(report)):
            self.send(encode(report))
        elif self.log and report.skipped:
            self.send(events.SubtestSkipped(report.nodeid))
        if report.when not in ("setup", "call"):
            # A teardown, or xdist's report of a dead worker, is the last word on a test.
            self.send(events.Left(report.nodeid))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.send(events.Left(nodeid))

    def pytest_warning_recorded(self, warning_message: WarningMessage, nodeid: str) -> None:
        if self.log:
            each = warning_message
            name, message = each.category.__name__, str(each.message)
            self.send(events.Warned(nodeid, name, message, each.filename, each.lineno))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.send(events.Finished())

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        if baseline := self.config.pluginmanager.get_plugin("endian-baseline"):
            self.send(events.Noted(baseline.summary))
        # A session that fails to start, on a closed pipe say, ends here without finishing.
        self.send(events.Finished())
