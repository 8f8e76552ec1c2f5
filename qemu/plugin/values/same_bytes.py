"""The `same_bytes` fixture: the native run records values, and the guest compares its own."""

import hashlib
import json
import shutil
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest

from ..protocol import NotCompared
from ..state import NATIVE_ID, SEND, SPEC, byte_order
from .portable import Value, describe, freeze


def checker(request: pytest.FixtureRequest) -> Iterator[Callable[[object], None]]:
    spec = request.config.stash.get(SPEC, None)
    nodeid = request.node.stash.get(NATIVE_ID, request.node.nodeid)
    if spec is None or spec.records is None:
        yield partial(_compare_with_nothing, request)
        return
    name = hashlib.sha256(nodeid.encode(errors="replace")).hexdigest()[:32]
    folder = Path(spec.records, name)
    if spec.machine == "native":
        yield from _recording(request, folder)
    elif folder.is_dir():
        yield from _comparing(request, folder)
    else:
        yield partial(_compare_with_nothing, request)


def _compare_with_nothing(request: pytest.FixtureRequest, value: object) -> None:
    __tracebackhide__ = True
    freeze(value)
    if byte_order() != "big":
        return
    if SEND in request.config.stash:
        request.config.stash[SEND](NotCompared(request.node.nodeid))
    else:
        message = "same_bytes compared nothing: it needs --endian=both on a little-endian host"
        warnings.warn(pytest.PytestWarning(message), stacklevel=2)


def _recording(request: pytest.FixtureRequest, folder: Path) -> Iterator[Callable[[object], None]]:
    values: list[Value] = []

    def same_bytes(value: object) -> None:
        __tracebackhide__ = True
        values.append(freeze(value))

    result = _Result(request.config)
    yield same_bytes
    if result.has_passed():
        shutil.rmtree(folder, ignore_errors=True)  # A plugin may run a test more than once.
        folder.mkdir()
        for number, (kind, data) in enumerate(values, 1):
            (folder / str(number)).write_bytes(json.dumps(kind).encode() + b"\n" + data)


def _comparing(request: pytest.FixtureRequest, folder: Path) -> Iterator[Callable[[object], None]]:
    expected = len(list(folder.iterdir()))
    calls = 0

    def same_bytes(value: object) -> None:
        __tracebackhide__ = True
        nonlocal calls
        frozen = freeze(value)
        calls += 1
        if calls > expected:
            pytest.fail(f"same_bytes: the native run made only {expected} call(s)")
        kind, _, data = (folder / str(calls)).read_bytes().partition(b"\n")
        if difference := describe(frozen, Value(json.loads(kind), data)):
            pytest.fail(f"same_bytes: call {calls} differs from the native run: {difference}")

    result = _Result(request.config)
    yield same_bytes
    # A test that failed or was skipped has a reason for making fewer calls.
    if result.has_passed() and calls < expected:
        pytest.fail(f"same_bytes: {calls} call(s) here, {expected} natively", pytrace=False)


class _Result:
    """Finds out whether the test that is about to run passes."""

    def __init__(self, config: pytest.Config) -> None:
        self._plugins = config.pluginmanager
        self._passed = False
        self._plugins.register(self)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._passed = report.when == "call" and report.passed

    def has_passed(self) -> bool:
        """Call this once, when the test has ended."""
        self._plugins.unregister(self)
        return self._passed
