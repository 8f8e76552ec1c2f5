"""`endian check`: find byte-order damage in a model."""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

from endian.cli._options import MODEL_HELP, add_like, add_limits, add_listing, limits_from
from endian.cli._report import (
    Page,
    ReportTable,
    count_text,
    hazard_lines,
    repair_command,
    show,
    tensor_row,
)
from endian.models.damage.check import WORST_FIRST, CheckReport, check
from endian.progress import showing_progress

_SEVERITY = {"ok": 0, "unknown": 1, "damaged": 2}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the ok tensors")
    add_like(parser)
    add_listing(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    with showing_progress(f"checking {args.file}") as progress:
        report = check(args.file, like=args.like, limits=limits_from(args), progress=progress)
    return show(report, partial(_page, args.file), args)


def _page(file: Path, report: CheckReport) -> Page:
    rows = [
        tensor_row(each, each.verdict, each.evidence, severity=_SEVERITY[each.verdict])
        for each in report.findings
    ]
    counts = Counter(finding.verdict for finding in report.findings)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in WORST_FIRST)
    conclusion = [f"{file}: {count_text(len(rows), 'tensor')}: {tally}"]
    if report.rule:
        conclusion.append(f"Its writer seems to have reversed {report.rule}.")
    conclusion += [f"It is damaged: {each.text}." for each in report.hazards if each.is_damage]
    header = ("name", "type", "shape", "verdict", "evidence")
    return Page(
        tables=[ReportTable(header, rows, grouped_by=("type", "verdict"))],
        notes=list(hazard_lines(report.hazards)),
        conclusion=conclusion,
        next_steps=[repair_command(file)] if report.damaged else [],
    )
