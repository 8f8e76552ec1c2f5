"""Tells the engine what a session does. The reports of xdist's workers come through here too."""

import warnings
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from . import outputs, private, protocol
from .reports import encode, is_subtest
from .state import SEND

# The options by which the engine reports s390x as this session would, and orders its tests.
_OPTIONS = (
    "junitprefix",
    "maxfail",
    "numprocesses",
    "random_order_seed",
    "randomly_seed",
    "report_log",
    "reportchars",
    "showcapture",
    "stepwise",
    "tbstyle",
    "verbose",
    "xmlpath",
)


class Sender:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._send = config.stash[SEND]
        self._logs_everything = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config, plugins = self._config, self._config.pluginmanager
        options = {name: getattr(config.option, name, None) for name in _OPTIONS}
        options["cache_folder"] = outputs.cache_folder(config)
        options["disable_warnings"] = getattr(config.option, "disable_warnings", False)
        if plugins.has_plugin("junitxml"):
            options["junit_logging"] = config.getini("junit_logging")
            self._logs_everything = options["junit_logging"] != "no"
        if private.is_terminal_reporter(plugins.get_plugin("terminalreporter")):
            options["color"] = config.get_terminal_writer().hasmarkup
        cache = getattr(config, "cache", None)
        stored = {key: cache.get(key, None) for key in outputs.RUN_KEYS} if cache else {}
        stored = {key: value for key, value in stored.items() if value is not None}
        self._send(protocol.Started(options, stored, outputs.requested(config)))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if not isinstance(collector, pytest.File):
            yield
            return
        self._send(protocol.Entered(collector.nodeid))
        yield
        self._send(protocol.Left(collector.nodeid))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._send(encode(report, self._config))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._send(protocol.Deselected(len(items)))

    # pytest also calls `pytest_collection_finish` for a collection that was cut short.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        if not self._config.pluginmanager.has_plugin("dsession"):
            self._send(protocol.Collected([item.nodeid for item in session.items]))
        outcome = yield
        if not (outcome.excinfo or session.shouldfail or session.shouldstop):
            self._send(protocol.LoopEnded())

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._send(protocol.Collected(list(ids)))

    def pytest_runtest_logstart(self, nodeid: str, location: Sequence[Any]) -> None:
        self._send(protocol.Entered(nodeid, location))

    # This comes last, because other plugins change a report's outcome in the same hook.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if is_subtest(report) and not report.failed:
            if report.skipped:
                self._send(protocol.SubtestSkipped(report.nodeid))
            return
        self._send(encode(report, self._config, with_output=self._logs_everything))
        if report.when not in ("setup", "call"):
            # A teardown, or xdist's report of a dead worker, is the last report of a test.
            self._send(protocol.Left(report.nodeid))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._send(protocol.Left(nodeid))

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, nodeid: str
    ) -> None:
        each = warning_message
        text = f"{each.filename}:{each.lineno}: {each.category.__name__}: {each.message}"
        self._send(protocol.Warned(nodeid, text))

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        self._send(protocol.Finished())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._send(protocol.Finished())

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        # A session that fails to start, on a closed pipe say, ends here without finishing.
        self._send(protocol.Finished())
