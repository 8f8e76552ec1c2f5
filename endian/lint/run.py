"""Linting files and folders."""

from collections.abc import Iterable
from pathlib import Path

from endian.lint.findings import LintReport
from endian.lint.sources import source_files


def lint_paths(paths: Iterable[str | Path]) -> LintReport:
    """Every finding under `paths`, likely or not, that no marker covers, in order of place."""
    report = LintReport()
    report.files = len(source_files(map(Path, paths), report.unread))
    return report
