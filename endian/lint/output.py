"""Findings for programs: JSON, SARIF 2.1.0, and GitHub's workflow commands."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from endian import __version__
from endian.lint.findings import LintFinding, LintReport
from endian.lint.rules import RULES
from endian.lint.sources import repository_of


def repository_root(start: Path) -> Path:
    """Return the folder that GitHub expects paths to be relative to, for the files in `start`."""
    here = repository_of(Path.cwd())
    if here and start.is_relative_to(here):
        return here  # `start` may be in a submodule.
    return repository_of(start) or Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()


def as_json(findings: Sequence[LintFinding], report: LintReport) -> dict[str, Any]:
    keys = ("line", "column", "rule", "message", "likely", "function")
    return {
        "findings": [
            {"path": each.path.as_posix(), **{key: getattr(each, key) for key in keys}}
            for each in findings
        ],
        "unread": [{"path": path.as_posix(), "reason": why} for path, why in report.unread.items()],
        "files": report.files,
        "other_languages": report.other_languages.total(),
    }


def as_sarif(findings: Sequence[LintFinding], report: LintReport, root: Path) -> dict[str, Any]:
    rules = [
        {
            "id": code,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.why},
            "help": {"text": rule.advice},
        }
        for code, rule in RULES.items()
    ]
    results = [
        {
            "ruleId": each.rule,
            "level": "warning" if each.likely else "note",
            "message": {"text": each.message},
            "locations": _places(
                each.path, root, region={"startLine": each.line, "startColumn": each.column}
            ),
        }
        for each in findings
    ]
    notices = [
        {"level": "warning", "message": {"text": why}, "locations": _places(path, root)}
        for path, why in report.unread.items()
    ]
    run = {
        "tool": {"driver": {"name": "endian", "version": __version__, "rules": rules}},
        # GitHub rejects all the results of a run that is not marked as successful.
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notices}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _places(path: Path, root: Path, **more: object) -> list[dict[str, Any]]:
    path = _within(path, root)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, **more}}]


def _within(path: Path, root: Path) -> Path:
    whole = Path(os.path.realpath(path))
    return whole.relative_to(root) if whole.is_relative_to(root) else whole


def as_annotation(finding: LintFinding, root: Path) -> str:
    level = "warning" if finding.likely else "notice"
    file = _escaped(_within(finding.path, root).as_posix())
    file = file.replace(":", "%3A").replace(",", "%2C")
    return (
        f"::{level} file={file},line={finding.line},"
        f"col={finding.column},title=endian {finding.rule}::{_escaped(finding.message)}"
    )


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
