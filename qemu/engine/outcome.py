"""The one place that decides a run's exit code.

Exit code 0 means that every test selected on s390x ran to its end there, that none failed, and that
at least one passed. The codes are pytest's, whatever the runner.
"""

from typing import NamedTuple

from endian.core.errors import EXIT_HOST
from endian.qemu.container import shell_status
from endian.qemu.engine.reports import is_known_failure
from endian.qemu.engine.results import Results
from endian.qemu.engine.sessions import SessionResult

OK, FAILED, INTERRUPTED, NO_TESTS, TOO_MANY_WARNINGS = 0, 1, 2, 5, 6


class ExitStatus(NamedTuple):
    code: int
    # What went wrong, where the results of the tests do not show it.
    reason: str | None = None
    interrupted: bool = False


def outcome(results: Results) -> ExitStatus:
    native, s390x = results.native, results.s390x
    if results.interrupted:
        return ExitStatus(INTERRUPTED, "the run was interrupted by a KeyboardInterrupt", True)
    if native and native.crashed:
        reason = f"natively, {native.death} {native.whereabouts}"
        if results.wants_s390x:
            reason += ", so s390x was not tested"
        return ExitStatus(shell_status(native.code) or FAILED, reason)
    if not results.wants_s390x:
        return ExitStatus(native.code if native else OK)
    if s390x is None:
        reason = "s390x was not tested: the native run stopped early"
        return ExitStatus(native.code if native and native.code else FAILED, reason)
    code, reason_there, _ = _of_s390x(s390x, results)
    if code == OK and results.trace_failure:
        return ExitStatus(FAILED, results.trace_failure)
    if native and native.code not in (OK, NO_TESTS) and code in (OK, NO_TESTS, TOO_MANY_WARNINGS):
        return ExitStatus(native.code, reason_there)
    return ExitStatus(code, reason_there or results.trace_failure)


def _of_s390x(session: SessionResult, results: Results) -> ExitStatus:
    code, failed = session.code, "failed" in session.outcomes.values()
    if session.refusal or (code == OK and not session.proven):
        unproven = "the guest ended without proving its byte order, so no test ran there"
        return ExitStatus(EXIT_HOST, session.refusal or unproven)
    if session.crashed:
        parts = [f"on s390x, {session.death} {session.whereabouts}"]
        if session.collected and (missed := session.unfinished()):
            parts.append(missed)
        status = FAILED if results.native else shell_status(code)
        return ExitStatus(status or FAILED, "; ".join(parts))
    if results.is_listing:
        return ExitStatus(code)
    if session.started is None:
        reason = f"pytest could not start on s390x (exit code {code}); its message is above"
        return ExitStatus(code or FAILED, reason)
    if code not in (OK, FAILED, INTERRUPTED, NO_TESTS):
        return ExitStatus(code, _with_last_words(f"the s390x run ended with code {code}", session))
    if (missed := session.unfinished()) or code == INTERRUPTED:
        # `--sw` stops at a failure by interrupting, which is a failure like any other here.
        if results.native and failed and session.options.get("stepwise"):
            code = FAILED
        reason = _with_last_words("the s390x run stopped early", session)
        return ExitStatus(code or FAILED, "; ".join(filter(None, [reason, missed])))
    if failed:
        return ExitStatus(FAILED)
    if code == FAILED:
        return ExitStatus(FAILED, _with_last_words("the s390x run failed", session))
    return _without_failures(session, results)


def _without_failures(session: SessionResult, results: Results) -> ExitStatus:
    if "passed" in session.outcomes.values() or any(map(is_known_failure, session.tests.values())):
        return ExitStatus(OK)
    if results.left_out and not results.due_on_s390x():
        return ExitStatus(OK)
    if not session.collected and not (results.due_on_s390x() and session.tests):
        expected = results.native and results.native.collected
        return ExitStatus(NO_TESTS, "no tests were collected on s390x" if expected else None)
    return ExitStatus(FAILED, "no test passed on s390x")


def _with_last_words(reason: str, session: SessionResult) -> str:
    return f"{reason}: {session.last_words()}" if session.last_words() else reason
