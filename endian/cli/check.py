"""`endian check`: find byte-order damage in a model."""

import argparse
from collections import Counter
from pathlib import Path

from endian.cli._options import MODEL_HELP, add_json, add_limits, limits_from
from endian.cli._report import (
    count_text,
    print_fault,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING
from endian.models.damage import Hazard, Report, check

_NAMES_SHOWN = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the ok tensors")
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    report = check(args.file, limits=limits_from(args))
    if args.json:
        print_json({"file": str(args.file), **report.as_json()})
    else:
        _print(report, args.file, quiet=args.quiet)
    return EXIT_FINDING if report.damaged else EXIT_CLEAN


def _print(report: Report, file: Path, *, quiet: bool) -> None:
    if shown := [each for each in report.findings if not quiet or each.verdict != "ok"]:
        print_table(
            ("name", "type", "shape", "verdict", "evidence"),
            ((f.name, f.type, shape_text(f.shape), f.verdict, f.evidence) for f in shown),
        )
    for hazard in report.hazards:
        print_fault(f"warning: {hazard.text} ({_names(hazard)})", hazard.way_round)
    counts = Counter(finding.verdict for finding in report.findings)
    print_line(
        f"{file}: {count_text(len(report.findings), 'tensor')}: {counts['damaged']:,} damaged, "
        f"{counts['unknown']:,} unknown, {counts['ok']:,} ok"
    )
    if counts["damaged"]:
        print_line("To mend it: endian repair FILE -o OUT")


def _names(hazard: Hazard) -> str:
    more = len(hazard.tensors) - _NAMES_SHOWN
    names = ", ".join(map(repr, hazard.tensors[:_NAMES_SHOWN]))
    return f"{names} and {more:,} more" if more > 0 else names
