"""Carries out a `SessionSpec`, in a session and in each of its xdist workers."""

import os
import platform
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from . import outputs, private, protocol
from .examples import Examples
from .hangs import HangStopper
from .pairing import pair
from .sender import Sender
from .server import PRELOADER
from .state import NATIVE_ID, SEND, SPEC, byte_order, is_worker
from .usage import Usage

# A rerun goes on after failures, and is held to no list of known ones.
_EVERY_TEST = {
    "continue_on_collection_errors": True,
    "endian_baseline": None,
    "endian_baseline_update": False,
    "maxfail": 0,
    "stepwise": False,
    "stepwise_reset": False,
    "stepwise_skip": False,
}
# A test may take this many times longer when it is traced.
_TRACING_COST = 10


def join(config: pytest.Config, folder: str) -> None:
    """Prove this interpreter's byte order, before it imports any of the user's code."""
    journal = protocol.Journal(Path(folder))
    spec = config.stash[SPEC] = journal.spec()
    descriptor = os.open(journal.events, os.O_WRONLY | os.O_APPEND)
    send: Callable[[protocol.Event], None] = partial(protocol.send, descriptor)
    config.stash[SEND] = send
    wanted = {"s390x": "big", "twin": "little"}.get(spec.machine, byte_order())
    if byte_order() != wanted:
        found = f"{platform.machine()}, {byte_order()}-endian"
        message = f"a {wanted}-endian run was asked for, but a process is {found}"
        send(protocol.Refused(message))
        raise pytest.UsageError(f"--endian: {message}")
    send(protocol.Proven())
    plugins = config.pluginmanager
    plugins.register(SpecFollower(config, journal), "endian-session")
    if spec.machine != "native":
        plugins.register(Examples(spec.examples), "endian-examples")
        plugins.register(HangStopper(config), "endian-hangs")
    if spec.output != "own":
        # This session has no terminal to debug in, and importing pdb is slow under emulation.
        plugins.set_blocked("debugging")
    if spec.only is None:
        plugins.register(Usage(config), "endian-usage")
    if spec.machine == "native" and config.known_args_namespace.endian_select == "bytes":
        from .selection import Selection

        plugins.register(Selection(config), "endian-selection")
    if spec.trace:
        from .tracing.recorder import Recorder

        plugins.register(Recorder(config, spec.trace), "endian-recorder")
    if spec.trace_file:
        os.environ[protocol.TRACE_VARIABLE] = spec.trace_file
    if spec.compiler:
        from . import compiling

        compiling.install(config, spec.compiler)


class SpecFollower:
    def __init__(self, config: pytest.Config, journal: protocol.Journal) -> None:
        self._config = config
        self._journal = journal
        self._spec, self._send = config.stash[SPEC], config.stash[SEND]
        self._items: dict[str, list[pytest.Item]] = {}
        self._reporter: object = None
        preloader = config.stash.get(PRELOADER, None)
        self._report_imports = preloader.supply(self._send) if preloader else lambda: None
        outputs.before_plugins_start(config.known_args_namespace, self._spec)
        if self._spec.output == "none" and "PYTEST_XDIST_WORKER" not in os.environ:
            with journal.log.open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        option, spec = config.option, self._spec
        known = {name: value for name, value in spec.options.items() if hasattr(option, name)}
        vars(option).update(known)
        if spec.only is not None:
            vars(option).update(_EVERY_TEST)
        if not is_worker(config):
            outputs.separate(config, self._journal)
            if spec.only is not None and getattr(option, "numprocesses", None):
                option.numprocesses = 1  # One worker runs the tests in the order given.
            if spec.trace:
                self._prepare_for_tracing()
            config.pluginmanager.register(Sender(config), "endian-sender")
        yield

    def _prepare_for_tracing(self) -> None:
        """Make the session use one process, and the same Hypothesis examples in each run."""
        config, option = self._config, self._config.option
        option.numprocesses = 0
        if config.pluginmanager.has_plugin("timeout"):
            limit = option.timeout or os.environ.get("PYTEST_TIMEOUT") or config.getini("timeout")
            option.timeout = _TRACING_COST * float(limit or 0)
        option.hypothesis_seed = getattr(option, "hypothesis_seed", None) or "0"

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        for each in specs:
            each.env[protocol.SESSION_VARIABLE] = str(self._journal.folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_plugin_registered(self, plugin: object) -> None:
        plugins = self._config.pluginmanager
        # pytest registers this plugin as soon as it has opened the cache.
        if plugin is plugins.get_plugin("lfplugin") and self._spec.machine != "native":
            outputs.separate_cache(self._config)
        if plugin is not plugins.get_plugin("terminalreporter") or is_worker(self._config):
            return
        if private.is_terminal_reporter(plugin):
            self._reporter = plugin
            self._set_up_reporter(plugin)
        elif self._reporter and self._spec.output != "own":
            # A reporter of another kind would print a second report.
            plugins.unregister(plugin)
            plugins.register(self._reporter, "terminalreporter")

    def _set_up_reporter(self, reporter: object) -> None:
        config = self._config
        if self._spec.output == "log":
            log = self._journal.log.open("a", encoding="utf-8", errors="replace", buffering=1)
            config.add_cleanup(log.close)
            private.redirect_report(config, log)
        elif self._spec.output == "own" and self._spec.header and not config.option.collectonly:
            private.omit_last_line(reporter)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Note each test before any plugin deselects, shuffles or renames it."""
        function = getattr(item, "originalname", item.name)
        self._items.setdefault(f"{item.parent and item.parent.nodeid}::{function}", []).append(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        spec = self._spec
        cases = {name: [item.nodeid for item in found] for name, found in self._items.items()}
        if spec.only is None:
            self._send(protocol.Counted(cases))
        if spec.machine == "native":
            return
        native_ids, left_out = pair(cases, spec.native_cases), set(spec.left_out)
        self._send(protocol.Paired(native_ids))
        collected = [item for found in self._items.values() for item in found]
        for item in (*collected, *items):
            item.stash[NATIVE_ID] = native_ids.get(item.nodeid, item.nodeid)
        items[:] = [item for item in items if item.nodeid not in left_out]
        if spec.only is not None:
            # A plugin that splits the suite may have deselected some of them in this run.
            by_id = {item.stash[NATIVE_ID]: item for item in (*collected, *items)}
            items[:] = [by_id[nodeid] for nodeid in spec.only if nodeid in by_id]

    def pytest_collection_finish(self) -> None:
        self._report_imports()

    def pytest_unconfigure(self) -> None:
        self._report_imports()
