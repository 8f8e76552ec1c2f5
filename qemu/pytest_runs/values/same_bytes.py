"""The `same_bytes` fixture: the native run records values, and the guest compares its own."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from endian.qemu.pytest_runs.state import NATIVE_ID, RECORDS
from endian.qemu.pytest_runs.values.portable import Value, describe, freeze


def folder_of(records: Path, nodeid: str) -> Path:
    return records / hashlib.sha256(nodeid.encode(errors="replace")).hexdigest()[:32]


def checker(request: pytest.FixtureRequest) -> Iterator[Callable[[object], None]]:
    role, records = request.config.stash.get(RECORDS, (None, Path()))
    folder = folder_of(records, request.node.stash.get(NATIVE_ID, request.node.nodeid))
    if role == "compare" and folder.is_dir():
        yield from _comparing(request, folder)
        return
    calls = 0
    if role == "record":
        folder.mkdir(exist_ok=True)
        # Left by an earlier attempt, if a plugin reruns tests.
        for stale in folder.iterdir():
            stale.unlink()

    def same_bytes(value: object) -> None:
        __tracebackhide__ = True
        nonlocal calls
        frozen = freeze(value)
        calls += 1
        if role == "record":
            (folder / str(calls)).write_bytes(
                json.dumps(frozen.kind).encode() + b"\n" + frozen.data
            )
        elif role == "compare" and calls == 1:
            message = "same_bytes compared nothing: this test did not pass natively"
            warnings.warn(pytest.PytestWarning(message), stacklevel=2)

    yield same_bytes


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

    watcher = _Watcher()
    request.config.pluginmanager.register(watcher)
    yield same_bytes
    request.config.pluginmanager.unregister(watcher)
    if watcher.passed and calls < expected:
        pytest.fail(f"same_bytes: {calls} call(s) here, {expected} natively", pytrace=False)


class _Watcher:
    """A test that failed or was skipped has a reason for making fewer calls."""

    passed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed = report.when == "call" and report.passed
