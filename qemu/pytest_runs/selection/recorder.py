"""The plugin that gives each test of a native process its cause for running on s390x, or none."""

import gc
import json
import os
import threading
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from endian.qemu.pytest_runs.selection.activity import Activity
from endian.qemu.pytest_runs.selection.causes import CODEC, THREAD, name_of, names_wide_codec
from endian.qemu.pytest_runs.selection.observer import Observer
from endian.qemu.pytest_runs.selection.reach import Variable
from endian.qemu.pytest_runs.state import RECORDS, is_worker

_Wrapper = Generator[None, Any, None]
# The innermost, so that what other plugins do around a test is not the test's.
_innermost = pytest.hookimpl(hookwrapper=True, trylast=True)


class ReachRecorder:
    """Make one before any conftest file is loaded."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.observer = Observer()
        self._threads = set(threading.enumerate())
        self._tests: dict[str, str | None] = {}
        # Why each file must be imported on s390x, even if none of its tests runs there.
        self._files: dict[str, str | None] = {}
        self._collectors: dict[str, str] = {}
        self._fixtures: dict[int, str] = {}
        self._everything: str | None = None
        config.add_cleanup(self.observer.stop)
        gc.callbacks.append(self.observer.before_collection)
        config.add_cleanup(lambda: gc.callbacks.remove(self.observer.before_collection))
        self.observer.listen()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> _Wrapper:
        yield
        self.observer.settle_outside()
        self.observer.stop()
        outside = self.observer.outside
        self._everything = self._of_hooks(outside)
        if outside.cause:
            outside.mark_changes(outside.cause)

    @_innermost
    def pytest_make_collect_report(self, collector: pytest.Collector) -> _Wrapper:
        with self.observer.activity() as activity:
            outcome = yield
        # Only hooks run for a folder.
        by_a_plugin = activity.cause in self._plugins_causes and not collector.path.is_file()
        if cause := self._of_hooks(activity) if by_a_plugin else activity.cause:
            self._collectors[collector.nodeid] = cause
        if isinstance(collector, pytest.File) or str(collector.path) in self._files:
            failed = outcome.excinfo or not outcome.get_result().passed
            cause = activity.cause or activity.import_cause or ("not collected" if failed else None)
            self._files[str(collector.path)] = self._files.get(str(collector.path)) or cause

    @_innermost
    def pytest_fixture_setup(self, fixturedef: Any) -> _Wrapper:
        with self.observer.activity() as activity:
            yield
        if cause := activity.cause or activity.import_cause:
            self._fixtures[id(fixturedef)] = cause

    @_innermost
    def pytest_runtest_setup(self, item: pytest.Item) -> _Wrapper:
        with self.observer.activity() as activity:
            yield
        self._count(item, activity)

    @_innermost
    def pytest_runtest_call(self, item: pytest.Item) -> _Wrapper:
        reach, fixtures = self.observer.reach, _fixtures_of(item)
        shared = {
            each.argname: each.cached_result[0]
            for each in fixtures
            if each.scope != "function" and each.cached_result
        }
        before = {name: reach.fingerprints.of(value) for name, value in shared.items()}
        given = next(filter(None, (self._fixtures.get(id(each)) for each in fixtures)), None)
        with self.observer.activity() as activity:
            activity.cause = self._tests.get(item.nodeid) or given
            yield
        activity.cause = activity.cause or self._of_definition(item)
        if cause := self._count(item, activity):
            for each in _fixtures_of(item):
                name = each.argname
                if name in shared and reach.fingerprints.of(shared[name]) != before[name]:
                    self._fixtures.setdefault(id(each), cause)

    @_innermost
    def pytest_runtest_teardown(self, item: pytest.Item) -> _Wrapper:
        with self.observer.activity() as activity:
            yield
        self._count(item, activity)

    def pytest_sessionfinish(self) -> None:
        if is_worker(self._config):
            self.save()

    def save(self) -> None:
        path = self._config.stash[RECORDS][1] / f"reached-{os.getpid()}"
        path.write_text(json.dumps([self._tests, self._files]))

    @cached_property
    def _plugins_causes(self) -> set[str]:
        """Setting up a plugin, such as Hypothesis, bears only on the tests that use it."""
        plugins = self._config.pluginmanager.list_plugin_distinfo()
        return {f"compiled {each.project_name.lower().replace('-', '_')}" for _, each in plugins}

    def _of_hooks(self, activity: Activity) -> str | None:
        """A hook of the project's may have left its result anywhere."""
        reach, harmless = self.observer.reach, self._plugins_causes
        for code, home, given in activity.ran.values():
            if Path(code.co_filename).name != "conftest.py":
                continue
            said = reach.mentions(code)
            named = reach.named(said, home, given)
            if (cause := reach.of_code(code, home, named)) in harmless:
                imports = (n for n in said.imports if reach.causes.of_module(n) not in harmless)
                named = [each for each in named if reach.of_variable(each) not in harmless]
                cause = reach.of_mentions(said._replace(imports=frozenset(imports)), home, named)
            if cause:
                return cause
        return None

    def _count(self, item: pytest.Item, activity: Activity) -> str | None:
        fixtures = (self._fixtures.get(id(each)) for each in _fixtures_of(item))
        threads = {each for each in threading.enumerate() if "Dummy" not in type(each).__name__}
        self._tests[item.nodeid] = (
            self._tests.get(item.nodeid)
            or activity.cause
            or next(filter(None, fixtures), None)
            or activity.import_cause
            or (THREAD if threads - self._threads else None)
        )
        return self._tests[item.nodeid]

    def _of_definition(self, item: pytest.Item) -> str | None:
        """What its parameters, marks and class were made from."""
        if "same_bytes" in getattr(item, "fixturenames", ()) or item.get_closest_marker("endian"):
            return "same_bytes or the endian marker"
        for value in getattr(getattr(item, "callspec", None), "params", {}).values():
            if type(value) in (str, bytes) and names_wide_codec(value):
                return CODEC
        for node in item.listchain():
            if cause := self._collectors.get(node.nodeid):
                return cause
            if isinstance(node.parent, pytest.Module):
                home = vars(node.parent.obj)
                for name in (getattr(node, "originalname", node.name), "pytestmark"):
                    variable = Variable(name_of(home), name, home)
                    if cause := self.observer.reach.of_variable(variable):
                        return cause
        return self._everything


def _fixtures_of(item: pytest.Item) -> list[Any]:
    """Those that it asked for by `getfixturevalue` too."""
    return list(getattr(getattr(item, "_request", None), "_fixture_defs", {}).values())
