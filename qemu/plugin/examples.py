"""Runs a Hypothesis test again with the example on which it failed, and not with new ones."""

import re
import sys
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import pytest

from . import private
from .state import NATIVE_ID

_EXAMPLE = re.compile(r"@reproduce_failure\('([^']+)', b'([^']+)'\)")


class Examples:
    def __init__(self, examples: Mapping[str, Sequence[str]]) -> None:
        self._examples = examples

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        test = getattr(item, "function", None) if "hypothesis" in sys.modules else None
        if test is None or getattr(test, "is_hypothesis_test", None) is not True:
            yield
            return
        # The cases of a parametrized test share this function.
        before = dict(vars(test))
        private.print_hypothesis_example(test)
        if example := self._example_of(item):
            sys.modules["hypothesis"].reproduce_failure(example[0], example[1].encode())(test)
        yield
        vars(test).clear()
        vars(test).update(before)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo or not call.excinfo or "hypothesis" not in sys.modules:
            return
        report, error = outcome.get_result(), call.excinfo.value
        if call.excinfo.typename == "DidNotReproduce" and self._example_of(item):
            # Hypothesis raises this for an example that no longer fits the test, too.
            if "but it completed successfully" in str(error):
                report.outcome, report.longrepr = "passed", None
            return
        for each in (*getattr(error, "exceptions", ()), error):
            if found := _EXAMPLE.search("\n".join(map(str, getattr(each, "__notes__", ())))):
                report.endian_example = found.groups()

    def _example_of(self, item: pytest.Item) -> Sequence[str] | None:
        return self._examples.get(item.stash.get(NATIVE_ID, item.nodeid))
