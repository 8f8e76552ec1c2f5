"""The plugin inside a pytest that the host started, and inside each of its xdist workers."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import pytest

from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.journal.files import Journal
from endian.qemu.pytest_runs.journal.reports import encode
from endian.qemu.pytest_runs.state import VALUES, byte_order


def join(config: pytest.Config, folder: str) -> None:
    """Prove this interpreter's byte order, before it imports any of the user's code."""
    journal = Journal(Path(folder))
    child = Child(config, journal)
    wanted = child.orders["byte_order"]
    if byte_order() != wanted:
        message = f"a {wanted}-endian run was asked for, but a process is {header.machine()}"
        child.send("refused", message=message)
        raise pytest.UsageError(f"--endian: {message}")
    child.send("proven")
    config.pluginmanager.register(child, "endian-child")


class Child:
    def __init__(self, config: pytest.Config, journal: Journal) -> None:
        self.config = config
        self.orders = journal.orders()
        self.log = journal.log
        writer = journal.writer()
        self.send = writer.send
        config.add_cleanup(writer.close)

    def pytest_report_header(self) -> list[str]:
        where, *rest = self.orders["header"]
        return [f"endian: {header.machine()}, {where}", *rest]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        option = config.option
        if self.orders.get("replayed"):
            config.stash[VALUES] = ("compare", self.orders["values"])
            option.maxfail = self.orders["maxfail"]
            # The host writes these, and a second writer would erase the first one's work.
            option.xmlpath = option.log_file = None
            if option.basetemp and not hasattr(config, "workerinput"):
                option.basetemp = str(Path(option.basetemp, self.log.parent.name))
                Path(option.basetemp).parent.mkdir(exist_ok=True)
        if "only" in self.orders:
            option.continue_on_collection_errors = True
            option.lf = option.stepwise = option.stepwise_skip = False
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Sender(self), "endian-sender")
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        if "only" in self.orders:
            wanted = set(self.orders["only"])
            items[:] = [item for item in items if item.nodeid in wanted]


class Sender:
    """Tells the host what the session does. Workers' news comes through their controller."""

    def __init__(self, child: Child) -> None:
        self.config = child.config
        self.log = child.log
        self.send = child.send
        self.replayed = child.orders.get("replayed", False)

    def pytest_plugin_registered(self, plugin: object) -> None:
        # Only pytest's own report goes to the log: what tests print under -s still shows.
        if self.replayed and plugin is self.config.pluginmanager.get_plugin("terminalreporter"):
            log = self.log.open("w", encoding="utf-8", errors="replace", buffering=1)
            self.config.add_cleanup(log.close)
            writer = self.config.get_terminal_writer()
            writer._file, writer.hasmarkup = log, False

    def pytest_sessionstart(self) -> None:
        self.send("started")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if not isinstance(collector, pytest.File):
            yield
            return
        self.send("enter", nodeid=collector.nodeid, location=None)
        yield
        self.send("leave", nodeid=collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self.replayed and not report.passed:
            self.send("report", **encode(report))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.send("collected", count=len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.send("collected", count=len(ids))

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        self.send("enter", nodeid=nodeid, location=location)

    # Last, because other plugins change a report's outcome in this hook.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        quiet_subtest = hasattr(report, "context") and not report.failed
        if self.replayed and not quiet_subtest:
            self.send("report", **encode(report))
        if report.when not in ("setup", "call", "teardown"):
            # xdist's report of a dead worker is the last word on that test.
            self.send("leave", nodeid=report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.send("leave", nodeid=nodeid)

    def pytest_warning_recorded(self, warning_message: WarningMessage, nodeid: str) -> None:
        if self.replayed:
            self.send(
                "warning",
                nodeid=nodeid,
                category=warning_message.category.__name__,
                message=str(warning_message.message),
                filename=warning_message.filename,
                lineno=warning_message.lineno,
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.send("finished")

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        # A session that fails to start, on a closed pipe say, ends here without finishing.
        self.send("finished")
