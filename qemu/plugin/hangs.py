"""Fails the running test when the engine signals that it hangs. The failure shows its stack."""

import os
import signal
from collections.abc import Generator
from typing import Any

import pytest

from .protocol import BLOCKED_SIGNAL, TIMEOUT_SIGNAL, Began
from .state import SEND

_MESSAGES = {
    BLOCKED_SIGNAL: "Hung: the test was waiting for something, and endian stopped it",
    TIMEOUT_SIGNAL: "Timeout: the test was still busy, and endian stopped it",
}


class HangStopper:
    def __init__(self, config: pytest.Config) -> None:
        self._send = config.stash[SEND]
        self._is_in_a_test = False
        for name in _MESSAGES:
            signal.signal(signal.Signals[name], self._stop)

    def _stop(self, number: int, frame: object) -> None:
        __tracebackhide__ = True
        if self._is_in_a_test:
            self._is_in_a_test = False
            pytest.fail(_MESSAGES[signal.Signals(number).name])

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._send(Began(item.nodeid, os.getpid()))
        yield from self._phase()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        yield from self._phase()

    def _phase(self) -> Generator[None, Any, None]:
        self._is_in_a_test = True
        yield
        self._is_in_a_test = False
