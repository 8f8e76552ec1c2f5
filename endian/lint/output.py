"""Findings for programs: JSON, SARIF 2.1.0, and GitHub's workflow commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from endian import __version__
from endian.lint.findings import LintFinding
from endian.lint.rules import RULES


def as_json(findings: Sequence[LintFinding], unread: Mapping[Path, str]) -> dict[str, Any]:
    keys = ("line", "column", "rule", "message", "likely", "function")
    return {
        "findings": [
            {"path": each.path.as_posix(), **{key: getattr(each, key) for key in keys}}
            for each in findings
        ],
        "unread": [{"path": path.as_posix(), "reason": why} for path, why in unread.items()],
    }


def as_sarif(findings: Sequence[LintFinding], unread: Mapping[Path, str]) -> dict[str, Any]:
    rules = [
        {"id": code, "shortDescription": {"text": rule.summary}, "help": {"text": rule.advice}}
        for code, rule in RULES.items()
    ]
    results = [
        {
            "ruleId": each.rule,
            "level": "warning" if each.likely else "note",
            "message": {"text": each.message},
            "locations": _places(
                each.path, region={"startLine": each.line, "startColumn": each.column}
            ),
        }
        for each in findings
    ]
    notices = [
        {"level": "error", "message": {"text": why}, "locations": _places(path)}
        for path, why in unread.items()
    ]
    run = {
        "tool": {"driver": {"name": "endian", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not unread, "toolExecutionNotifications": notices}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _places(path: Path, **more: object) -> list[dict[str, Any]]:
    path = _within(path, Path.cwd())
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, **more}}]


def _within(path: Path, root: Path) -> Path:
    whole, root = path.resolve(), root.resolve()
    return whole.relative_to(root) if whole.is_relative_to(root) else whole


def as_annotation(finding: LintFinding, workspace: Path) -> str:
    """GitHub places an annotation by its path from the top of the checkout."""
    file = _escaped(_within(finding.path, workspace).as_posix())
    file = file.replace(":", "%3A").replace(",", "%2C")
    return (
        f"::{'warning' if finding.likely else 'notice'} file={file},line={finding.line},"
        f"col={finding.column},title=endian {finding.rule}::{_escaped(finding.message)}"
    )


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
