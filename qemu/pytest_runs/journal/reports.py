"""Test reports as plain data, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pytest

from endian.qemu.pytest_runs.journal.events import Outcome, PlainReport

# The space leaves the real node id ready to paste into a command line.
TAG = " [s390x]"


@dataclass
class Crash:
    """The one-line form of a failure, which summaries and JUnit messages use."""

    path: str
    lineno: int
    message: str

    def __str__(self) -> str:
        first_line = self.message.partition("\n")[0]
        return f"{self.path}:{self.lineno}: {first_line}"


@dataclass
class Failure:
    """A failure that another pytest has already rendered."""

    text: str
    reprcrash: Crash

    def __str__(self) -> str:
        return self.text

    def toterminal(self, writer: Any) -> None:
        for line in self.text.splitlines():
            error = line.startswith("E ")
            writer.line(line, red=error, bold=error)


def encode(report: pytest.TestReport | pytest.CollectReport) -> PlainReport:
    plain = PlainReport(report.nodeid, report.when or "", report.outcome, sections=report.sections)
    if isinstance(report.longrepr, tuple):
        plain = plain._replace(skip=report.longrepr)
    elif report.longrepr is not None:
        crash = getattr(report.longrepr, "reprcrash", None)
        where = crash and (crash.path, crash.lineno, crash.message)
        plain = plain._replace(text=report.longreprtext, crash=where)
    if isinstance(report, pytest.CollectReport):
        return plain
    return plain._replace(
        # A subtest's head line tells it from its siblings.
        location=(*report.location[:2], report.head_line),
        duration=report.duration,
        keywords=list(report.keywords),
        properties=[(str(name), str(value)) for name, value in report.user_properties],
        wasxfail=getattr(report, "wasxfail", None),
        reversal=getattr(report, "endian_reversal", None),
    )


def decode(
    plain: PlainReport, verdict: str | None = None, trace: Sequence[str] = ()
) -> pytest.TestReport | pytest.CollectReport:
    """The guest's report under a tagged node id, with the verdict wherever a reader looks."""
    nodeid = plain.nodeid + TAG
    sections = [(title, text) for title, text in plain.sections]
    longrepr = _longrepr(plain, verdict if plain.outcome == "failed" else None, trace)
    if plain.location is None:
        return pytest.CollectReport(nodeid, plain.outcome, longrepr, [], sections)
    properties = [(name, value) for name, value in plain.properties]
    if verdict:
        properties.append(("endian_verdict", verdict))
    if trace:
        properties.append(("endian_trace", trace[0]))
    path, lineno, name = plain.location
    extra: dict[str, Any] = {} if plain.wasxfail is None else {"wasxfail": plain.wasxfail}
    return pytest.TestReport(
        nodeid=nodeid,
        location=(path, lineno, name + TAG),
        keywords=dict.fromkeys(plain.keywords, 1),
        outcome=plain.outcome,
        longrepr=longrepr,
        when=plain.when,  # type: ignore[arg-type]
        sections=sections,
        duration=plain.duration,
        user_properties=properties,
        **extra,
    )


def outcome(reports: Iterable[PlainReport]) -> Outcome:
    """A test's result as one word."""
    outcomes = {report.outcome for report in reports}
    return "failed" if "failed" in outcomes else "skipped" if "skipped" in outcomes else "passed"


def first_failure(reports: Iterable[PlainReport]) -> PlainReport:
    return next(report for report in reports if report.outcome == "failed")


def is_subtest(report: pytest.TestReport) -> bool:
    return hasattr(report, "context")


def crash_of(plain: PlainReport) -> Crash:
    """Where a failure's last exception was raised, and what it said."""
    if plain.crash:
        return Crash(*plain.crash)
    lines = (plain.text or "").strip().splitlines() or [""]
    # pytest marks an exception's lines with an E. A chain of them ends with the one that counts.
    runs = (list(run) for marked, run in groupby(lines, lambda line: line[:2] == "E ") if marked)
    *_, last = [" " + lines[-1]], *runs
    message = "\n".join(line[1:].strip() for line in last)
    return Crash(plain.nodeid.partition("::")[0], 0, message)


def _longrepr(plain: PlainReport, verdict: str | None, trace: Sequence[str]) -> Any:
    if plain.skip:
        return tuple(plain.skip)
    if plain.text is None:
        return None
    text, crash = plain.text, crash_of(plain)
    if verdict:
        text = "\n  ".join([f"{text}\n\nendian: {verdict}", *trace])
        crash.message = f"{verdict}: {crash.message}"
    return Failure(text, crash)
