"""The plugin of a traced run. That is always a run of its own, whose outcomes count for nothing."""

import json
import os
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from ..state import NATIVE_ID
from . import repeatable
from .steps import IMPORTS, TraceOrders
from .tracer import Tracer


class Recorder:
    """Writes the trace. It is registered before any conftest file is imported."""

    def __init__(self, config: pytest.Config, fields: Sequence[Any]) -> None:
        self._orders = orders = TraceOrders(*fields)
        self._files = {Path(n.partition("::")[0]).name for n in (*orders.tests, *orders.collectors)}
        self._descriptor = os.open(orders.file, os.O_WRONLY | os.O_APPEND)
        # Tests patch `json` and `os`, and fork.
        self._encode, self._write, self._process = json.JSONEncoder().encode, os.write, os.getpid
        self._session = os.getpid()
        self._tracer = Tracer(str(config.rootpath), self._send, statements=orders.statements)
        repeatable.install()
        self._begin(IMPORTS)
        self._imports = ExitStack()
        if orders.totals is not None:
            self._imports.enter_context(self._tracing())

    def _send(self, fields: object) -> None:
        """Write a line without buffering, so that a crash loses nothing."""
        if self._process() == self._session:
            self._write(self._descriptor, self._encode(fields).encode() + b"\n")

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        if self._tracer.finished:
            yield
            return
        before, in_threads = sys.gettrace(), threading.gettrace()
        threading.settrace(self._tracer)
        sys.settrace(self._tracer)
        try:
            yield
        finally:
            sys.settrace(before)
            threading.settrace(in_threads)

    def _begin(self, nodeid: str) -> None:
        self._send(nodeid)
        wanted = self._orders.steps or {}
        totals = (self._orders.totals or {}).get(nodeid, ())
        self._tracer.begin_test(wanted.get(nodeid), totals)
        repeatable.seed(nodeid)

    def _end(self) -> None:
        self._send({"totals": list(self._tracer.repetitions.totals.items())})

    def pytest_collection_finish(self) -> None:
        self._imports.close()

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Importing the other test files may take longer than the traces."""
        name = collection_path.name
        return (name.endswith(".py") and name not in {*self._files, "__init__.py"}) or None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if collector.nodeid not in self._orders.collectors:
            repeatable.seed(collector.nodeid)
            yield
            return
        self._begin(collector.nodeid)
        with self._tracing():
            yield
        self._end()
        self._begin(IMPORTS)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._begin(item.stash.get(NATIVE_ID, item.nodeid))
        with self._tracing():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        with self._tracing():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, Any, None]:
        with self._tracing():
            yield
        self._end()
