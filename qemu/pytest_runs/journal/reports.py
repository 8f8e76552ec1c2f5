"""Test reports as plain data, and back. pytest's own form changes between its versions."""

from dataclasses import dataclass
from typing import Any

import pytest

from endian.qemu.pytest_runs.journal.files import Event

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


def encode(report: pytest.TestReport | pytest.CollectReport) -> Event:
    fields: Event = {
        "nodeid": report.nodeid,
        "when": report.when,
        "outcome": report.outcome,
        "sections": report.sections,
    }
    if isinstance(report.longrepr, tuple):
        fields["skip"] = report.longrepr
    elif report.longrepr is not None:
        fields["text"] = report.longreprtext
        if crash := getattr(report.longrepr, "reprcrash", None):
            fields["crash"] = [crash.path, crash.lineno, crash.message]
    if isinstance(report, pytest.TestReport):
        # A subtest's head line tells it from its siblings.
        fields["location"] = (*report.location[:2], report.head_line)
        fields["duration"] = report.duration
        fields["keywords"] = list(report.keywords)
        fields["properties"] = [(str(name), str(value)) for name, value in report.user_properties]
        if hasattr(report, "wasxfail"):
            fields["wasxfail"] = report.wasxfail
        if hasattr(report, "endian_reversal"):
            fields["reversal"] = report.endian_reversal
    return fields


def location(fields: Event) -> tuple[str, int | None, str]:
    path, lineno, name = fields["location"]
    return path, lineno, name + TAG


def decode(fields: Event, verdict: str | None = None) -> pytest.TestReport | pytest.CollectReport:
    """The guest's report under a tagged node id, with the verdict wherever a reader looks."""
    nodeid = fields["nodeid"] + TAG
    sections = [(title, text) for title, text in fields.get("sections", ())]
    longrepr = _longrepr(fields, verdict if fields["outcome"] == "failed" else None)
    if fields["when"] == "collect":
        return pytest.CollectReport(nodeid, fields["outcome"], longrepr, [], sections)
    properties = [(name, value) for name, value in fields.get("properties", ())]
    if verdict:
        properties.append(("endian_verdict", verdict))
    return pytest.TestReport(
        nodeid=nodeid,
        location=location(fields),
        keywords=dict.fromkeys(fields.get("keywords", ()), 1),
        outcome=fields["outcome"],
        longrepr=longrepr,
        when=fields["when"],
        sections=sections,
        duration=fields.get("duration", 0),
        user_properties=properties,
        **({"wasxfail": fields["wasxfail"]} if "wasxfail" in fields else {}),
    )


def _longrepr(fields: Event, verdict: str | None) -> Any:
    if "skip" in fields:
        return tuple(fields["skip"])
    if "text" not in fields:
        return None
    text = fields["text"]
    path = fields["nodeid"].partition("::")[0]
    crash = Crash(*fields.get("crash", (path, 0, _error_line(text))))
    if verdict:
        text = f"{text}\n\nendian: {verdict}"
        crash.message = f"{verdict}: {crash.message}"
    return Failure(text, crash)


def _error_line(text: str) -> str:
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    return errors[0] if errors else text.strip().rpartition("\n")[2]
