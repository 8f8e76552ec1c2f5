"""Carries out the host's orders, in a child session and in each of its xdist workers."""

import gc
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.child import shortcuts
from endian.qemu.pytest_runs.child.cache import separate
from endian.qemu.pytest_runs.child.sender import Sender
from endian.qemu.pytest_runs.compiler import client
from endian.qemu.pytest_runs.journal import events
from endian.qemu.pytest_runs.journal.files import Journal
from endian.qemu.pytest_runs.native.pairing import Census, native_cases, pair
from endian.qemu.pytest_runs.reporter import ReporterKeeper
from endian.qemu.pytest_runs.selection.choice import LeftOut, left_out
from endian.qemu.pytest_runs.state import NATIVE_ID, RECORDS, byte_order, is_worker, runs_tests

# The host does these for both runs. Done again, each would erase the host's work.
_LEFT_TO_THE_HOST = {
    "cacheclear": False,
    "htmlpath": None,
    "json_report": False,
    "log_file": os.devnull,
    "report_log": None,
    "xmlpath": None,
}
# How many times longer a test may take when it is traced.
_TRACING_COST = 10


def join(config: pytest.Config, folder: str) -> None:
    """Prove this interpreter's byte order, before it imports any of the user's code."""
    child = Child(config, Journal(Path(folder)))
    wanted = child.orders.byte_order
    if byte_order() != wanted:
        message = f"a {wanted}-endian run was asked for, but a process is {header.machine()}"
        child.send(events.Refused(message))
        raise pytest.UsageError(f"--endian: {message}")
    child.send(events.Proven())
    config.pluginmanager.register(child, "endian-child")
    # Collections need not walk pytest and its plugins again and again.
    gc.freeze()
    gc.enable()
    watcher = config.known_args_namespace.endian_watch
    if not watcher:  # A warm parent holds pdb already.
        shortcuts.import_pdb_on_demand(config)
    if wanted == "big" and (compiler := config.known_args_namespace.endian_compiler):
        client.install(config, compiler)
    if watcher and not child.orders.records:
        from endian.qemu.pytest_runs.launch.forked import WATCHER, ask

        if not ask(Path(watcher, WATCHER), {"loaded": _loaded(config)}):
            child.send(events.Withdrawn())
            os._exit(pytest.ExitCode.INTERRUPTED)
    if child.orders.trace:
        from endian.qemu.pytest_runs.traces.record.recorder import Recorder

        config.pluginmanager.register(Recorder(config, child.orders.trace), "endian-recorder")


def _loaded(config: pytest.Config) -> list[str]:
    """The files that this session has used so far, and that an editor may change."""
    modules = (each for each in list(sys.modules.values()) if issubclass(type(each), type(sys)))
    files = [object.__getattribute__(each, "__dict__").get("__file__") for each in modules]
    files += [arg[1:] for arg in config.invocation_params.args if arg.startswith("@")]
    files.append(config.inipath and str(config.inipath))
    return [f for f in files if type(f) is str and not ("-packages/" in f or "/lib/python3" in f)]


class Child(Census):
    def __init__(self, config: pytest.Config, journal: Journal) -> None:
        super().__init__()
        self.config = config
        self.journal = journal
        self.orders = journal.orders()
        records = self.orders.records
        self.left_out = left_out(Path(records)) if records else LeftOut((), (), ())
        writer = journal.writer()
        self.send = writer.send
        config.add_cleanup(writer.close)

    def pytest_report_header(self) -> list[str]:
        where, *rest = self.orders.header
        return [f"endian: {header.machine()}, {where}", *rest]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        option, orders = config.option, self.orders
        if orders.records:
            config.stash[RECORDS] = ("compare", Path(orders.records))
            vars(option).update(_LEFT_TO_THE_HOST, **orders.options)
            ReporterKeeper(config)
        if not is_worker(config):
            if orders.records and option.basetemp:
                option.basetemp = str(Path(option.basetemp, self._name))
                Path(option.basetemp).parent.mkdir(exist_ok=True)
            if orders.only is not None and getattr(option, "numprocesses", None):
                option.numprocesses = 1  # So that the tests run in the order given.
            if orders.trace:
                # A trace is of one process, and of the same examples in each run.
                option.numprocesses = 0
                if config.pluginmanager.has_plugin("timeout"):
                    limit = option.timeout or os.environ.get("PYTEST_TIMEOUT")
                    option.timeout = _TRACING_COST * float(limit or config.getini("timeout") or 0)
                option.hypothesis_seed = getattr(option, "hypothesis_seed", None) or "0"
            if not runs_tests(config):
                self.send(events.Listing())
            sender = Sender(config, self.send, self.journal.log if orders.records else None)
            config.pluginmanager.register(sender, "endian-sender")
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionstart(self) -> Generator[None, Any, None]:
        with shortcuts.short_search_for_fixtures(self.config):
            yield

    @property
    def _name(self) -> str:
        return "s390x" if self.orders.byte_order == "big" else "twin"

    def pytest_plugin_registered(self, plugin: object) -> None:
        # pytest registers this one as soon as it has opened the cache.
        if plugin is self.config.pluginmanager.get_plugin("lfplugin"):
            separate(self.config, self._name, read_only=bool(self.orders.records))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return str(collection_path) in self.left_out.files or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[Any] | None:
        return [] if f"{collector.nodeid}::{name}" in self.left_out.functions else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        if not self.orders.records:
            return
        native_ids = pair(self.cases(), native_cases(Path(self.orders.records)))
        self.send(events.Paired(native_ids))
        for item in items:
            item.stash[NATIVE_ID] = native_ids.get(item.nodeid, item.nodeid)
        items[:] = [item for item in items if item.nodeid not in self.left_out.tests]
        if self.orders.only is not None:
            by_id = {item.stash[NATIVE_ID]: item for item in items}
            items[:] = [by_id[nodeid] for nodeid in self.orders.only if nodeid in by_id]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        header.write_section(terminalreporter, "the guest", self.orders.caveats)
