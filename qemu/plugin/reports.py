"""Turns pytest's reports into the plain ones of the protocol."""

from typing import Any

import pytest

from .protocol import PlainReport


def encode(
    report: pytest.TestReport | pytest.CollectReport,
    config: pytest.Config,
    *,
    with_output: bool = False,
) -> PlainReport:
    """What a test printed is included if it failed, or `with_output`."""
    sections = report.sections if report.failed or with_output else ()
    plain = PlainReport(report.nodeid, report.when or "", report.outcome, sections=sections)
    if isinstance(report.longrepr, tuple):
        plain = plain._replace(skip=report.longrepr)
    elif report.longrepr is not None:
        crash = getattr(report.longrepr, "reprcrash", None)
        where = crash and (crash.path, crash.lineno, crash.message)
        plain = plain._replace(text=report.longreprtext, crash=where)
    if isinstance(report, pytest.CollectReport):
        return plain._replace(status=("error" if report.failed else "skipped", "", ""))
    return plain._replace(
        # A subtest's heading tells it from its siblings.
        location=(*report.location[:2], report.head_line),
        duration=report.duration,
        properties=[(str(name), str(value)) for name, value in report.user_properties],
        wasxfail=getattr(report, "wasxfail", None),
        reversal=getattr(report, "endian_reversal", None),
        example=getattr(report, "endian_example", None),
        status=_status(report, config),
    )


def is_subtest(report: pytest.TestReport) -> bool:
    return hasattr(report, "context")


def _status(report: pytest.TestReport, config: pytest.Config) -> tuple[str, str, str]:
    found: Any = config.hook.pytest_report_teststatus(report=report, config=config)
    category, letter, word = found or (report.outcome, "", "")
    return category, letter, word if isinstance(word, str) else word[0]
