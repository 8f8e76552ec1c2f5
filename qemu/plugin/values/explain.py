"""Adds a line to a failed test's report when its comparison failed by a byte reversal."""

import ast
import re
import sys
import warnings
from collections.abc import Generator, Iterator
from itertools import combinations
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any

import pytest

from . import reversal, texts

# The names under which `numpy.testing` and `unittest` hold what they compare.
_OPERANDS = (("actual", "desired"), ("x", "y"), ("first", "second"))
_MOST_ARRAYS = 6


class Explainer:
    def __init__(self) -> None:
        # Not the operands or frames themselves: holding those would keep a test's objects alive.
        self._compared: tuple[str, set[tuple[CodeType, int]]] | None = None

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        """Note a comparison. Returning an answer would replace pytest's own explanation."""
        self._compared = None
        if op == "==" and (sentence := _explain(left, right)):
            frames = _stack(sys._getframe())
            self._compared = sentence, {(frame.f_code, frame.f_lineno) for frame in frames}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        compared, self._compared = self._compared, None
        if outcome.excinfo or not call.excinfo:
            return
        report = outcome.get_result()
        if report.failed and (found := _explain_doctest(call.excinfo.value)):
            report.sections.append(("byte order", found))
            report.endian_reversal = found
        if not report.failed or not hasattr(report.longrepr, "addsection"):
            return
        frames = list(walk_tb(call.excinfo.tb))
        frame, lineno = frames[-1]
        # The test may have caught an earlier failure, and failed somewhere else.
        if compared and (frame.f_code, lineno) in compared[1]:
            sentence: str | None = compared[0]
        else:
            sentence = _explain_exception(call.excinfo, frames)
        if sentence:
            report.longrepr.addsection("byte order", sentence)
            report.endian_reversal = sentence


def _explain(left: Any, right: Any) -> str | None:
    approx = type(pytest.approx(0)).__base__ or ()
    left, right = (getattr(x, "expected", x) if isinstance(x, approx) else x for x in (left, right))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return reversal.explain(left, right)
        except Exception:
            # Operands can raise anything from `==`; the test's own failure must still show.
            return None


def _explain_doctest(error: BaseException) -> str | None:
    """Compare the values that a doctest printed and expected, or else their texts."""
    if type(error).__name__ == "MultipleDoctestFailures":
        error = getattr(error, "failures", [error])[0]
    if type(error).__name__ != "DocTestFailure":
        return None
    got, wanted = vars(error)["got"], vars(error)["example"].want
    try:
        return _explain(ast.literal_eval(got), ast.literal_eval(wanted))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return _explain(got, wanted) or texts.in_exception(Exception(f"{got} {wanted}"), ())


def _explain_exception(
    excinfo: pytest.ExceptionInfo[BaseException], frames: list[tuple[FrameType, int]]
) -> str | None:
    try:
        if excinfo.errisinstance(AssertionError):
            sentences = (_explain(*pair) for pair in _operands(frames, excinfo))
            return next(filter(None, sentences), None)
        nearby = (value for frame, _ in frames for value in list(frame.f_locals.values()))
        return texts.in_exception(excinfo.value, nearby)
    except Exception:  # From its `__str__`, or from the `__class__` of a proxy.
        return None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _operands(
    frames: list[tuple[FrameType, int]], excinfo: pytest.ExceptionInfo[BaseException]
) -> Iterator[tuple[object, object]]:
    """What a failure may have compared without a bare `==`."""
    for frame, _ in frames:
        if frame.f_globals.get("__name__", "").startswith(("numpy.testing", "unittest.case")):
            for first, second in _OPERANDS:
                if first in frame.f_locals and second in frame.f_locals:
                    yield frame.f_locals[first], frame.f_locals[second]
    # `assert np.array_equal(a, b)`: the names in the statement, and pytest's temporaries.
    frame = frames[-1][0]
    if "@pytest_ar" in frame.f_globals:
        try:
            statement = str(excinfo.traceback[-1].statement)
        except (OSError, AssertionError, SyntaxError):
            return
        words = set(re.findall(r"\w+", statement))
        names = {**frame.f_globals, **frame.f_locals}
        values = [v for k, v in names.items() if k in words or k.startswith("@py_assert")]
        values = [v for v in values if reversal.is_array(v) or isinstance(v, list)]
        yield from combinations(values[:_MOST_ARRAYS], 2)
