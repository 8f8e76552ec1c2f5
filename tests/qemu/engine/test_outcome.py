"""The exit code, as a table of recorded sessions."""

import pytest

from endian.qemu.engine.outcome import outcome
from endian.qemu.engine.results import Results
from endian.qemu.engine.sessions import SessionResult
from endian.qemu.plugin import protocol
from endian.qemu.plugin.baseline_file import KNOWN


def session(outcomes, code=0, *, collected=None, without=(), **options):
    """`outcomes` has a word for each test. "dies" is a test that begins and never ends."""
    words = outcomes.split()
    names = [f"test_{number}" for number in range(collected or len(words))]
    events = [protocol.Proven(), protocol.Started(options), protocol.Collected(names)]
    for name, word in zip(names, words, strict=False):
        events.append(protocol.Entered(name, ("a.py", 1, name)))
        if word != "dies":
            known = {"wasxfail": KNOWN} if word == "known" else {}
            events.append(protocol.PlainReport(name, "call", "skipped" if known else word, **known))
            events.append(protocol.Left(name))
    if "dies" not in words:
        events += [protocol.LoopEnded(), protocol.Finished()]
    result = SessionResult(code=code)
    for event in events:
        if type(event).__name__ not in without:
            result.follow(event)
    if result.crashed:
        list(result.fail_running_tests())
    return result


PASSED = session("passed")
NEVER_STARTED = ("Started", "Collected", "LoopEnded", "Finished")
TABLE = {
    "both pass": (PASSED, PASSED, 0, None),
    "big passes": (None, PASSED, 0, None),
    "s390x fails": (PASSED, session("failed", 1), 1, None),
    "native fails": (session("failed", 1), PASSED, 1, None),
    "native coverage is too low": (session("passed", 1), PASSED, 1, None),
    "a failure with exit code 0": (PASSED, session("failed", 0), 1, None),
    "exit code 1 with no failure": (PASSED, session("passed", 1), 1, "the s390x run failed"),
    "native os._exit(0)": (session("passed dies"), None, 1, "s390x was not tested"),
    "native segfault": (session("dies", -11), None, 139, "SIGSEGV"),
    "native stops with 0": (session("passed", collected=2), None, 1, "s390x was not tested"),
    "native collection error": (session("", 2), None, 2, "s390x was not tested"),
    "s390x os._exit(0)": (PASSED, session("dies"), 1, "exit code 0) while running test_0"),
    "s390x segfault": (PASSED, session("dies", -11, collected=2), 1, "1 more test(s) did not"),
    "big segfault": (None, session("dies", -11), 139, "SIGSEGV"),
    "s390x crashes at exit": (PASSED, session("passed", -6), 1, "outside any test"),
    "s390x stops with 0": (None, session("passed", collected=2), 1, "did not run:\n  test_1"),
    "no proof": (None, session("passed", without=["Proven"]), 3, "without proving"),
    "no start": (PASSED, session("", 4, without=NEVER_STARTED), 4, "could not start"),
    "no start, and 0": (PASSED, session("", 0, without=NEVER_STARTED), 1, "could not start"),
    "internal error": (PASSED, session("passed", 3), 3, "ended with code 3"),
    "all skipped on s390x": (PASSED, session("skipped"), 1, "no test passed on s390x"),
    "all skipped under big": (None, session("skipped skipped"), 1, "no test passed on s390x"),
    "all skipped everywhere": (session("skipped"), session("skipped"), 1, "no test passed"),
    "all known": (PASSED, session("known"), 0, None),
    "none on s390x": (PASSED, session("", 5), 5, "no tests were collected on s390x"),
    "none at all": (session("", 5), session("", 5), 5, None),
    "none natively": (session("", 5), PASSED, 0, None),
    "warnings on s390x": (PASSED, session("passed", 6), 6, "ended with code 6"),
    "warnings natively": (session("passed", 6), session("failed", 1), 1, None),
    "stepwise": (PASSED, session("failed", 2, collected=2, stepwise=True), 1, "stopped early"),
}


@pytest.mark.parametrize(("native", "s390x", "code", "words"), TABLE.values(), ids=TABLE)
def test_the_exit_code(native, s390x, code, words):
    found = outcome(Results(native, s390x))
    assert found.code == code
    assert words in found.reason if words else found.reason is None


@pytest.mark.parametrize(
    ("results", "code"),
    [
        (Results(PASSED, PASSED, interrupted=True), 2),
        (Results(PASSED, PASSED, trace_failure="a place"), 1),
        (Results(PASSED, session("", 5), left_out=["test_0"]), 0),
        (Results(session("passed passed"), session("skipped"), left_out=["test_1"]), 1),
        (Results(None, session("", without=["Collected"]), is_listing=True), 0),
        (Results(session("dies"), wants_s390x=False), 1),
    ],
)
def test_what_else_bears_on_it(results, code):
    assert outcome(results).code == code
