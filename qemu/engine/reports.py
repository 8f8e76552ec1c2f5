"""Reading the reports of one test."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from endian.qemu.plugin.baseline_file import KNOWN
from endian.qemu.plugin.protocol import PlainReport, TestOutcome

# This follows the id of an s390x test. The space leaves the real id ready to paste into a command.
TAG = " [s390x]"
# The reports of a test's phases, or the one report of a file that could not be collected.
Reports = Sequence[PlainReport]


class Crash(NamedTuple):
    """Where a failure's last exception was raised, and what it said."""

    path: str
    lineno: int
    message: str


def outcome_of(test: Iterable[PlainReport]) -> TestOutcome:
    outcomes = {report.outcome for report in test}
    if "failed" in outcomes:
        return "failed"
    return "skipped" if "skipped" in outcomes else "passed"


def first_failure(test: Iterable[PlainReport]) -> PlainReport:
    return next(report for report in test if report.outcome == "failed")


def crash_of(report: PlainReport) -> Crash:
    if report.crash:
        return Crash(*report.crash)
    lines = (report.text or "").strip().splitlines() or [""]
    # pytest marks an exception's lines with an E. A chain of them ends with the one that counts.
    runs = [list(run) for marked, run in groupby(lines, lambda line: line[:2] == "E ") if marked]
    message = "\n".join(line[1:].strip() for line in runs[-1]) if runs else lines[-1].strip()
    return Crash(report.nodeid.partition("::")[0], 0, message)


def headline(report: PlainReport) -> str:
    """One line that failures with the same cause are likely to share."""
    return report.reversal or crash_of(report).message.partition("\n")[0]


def skip_reason(report: PlainReport) -> str | None:
    if report.outcome != "skipped":
        return None
    if report.wasxfail is not None:
        return report.wasxfail
    return str(report.skip[2]).removeprefix("Skipped: ") if report.skip else "skipped"


def is_known_failure(test: Reports) -> bool:
    """Whether the test failed, and the baseline excused it."""
    return KNOWN in map(skip_reason, test)


def expected_failure(test: Reports) -> PlainReport | None:
    """The report in which the test ran and failed, as its xfail marker allows."""
    failures = (r for r in test if r.outcome == "skipped" and r.wasxfail is not None and r.text)
    return next((each for each in failures if "XFailed" not in crash_of(each).message), None)
