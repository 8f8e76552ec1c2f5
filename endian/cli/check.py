"""`endian check`: find byte-order damage in a model."""

import argparse
from collections import Counter
from math import prod
from pathlib import Path

from endian.cli._options import (
    MODEL_HELP,
    add_json,
    add_limits,
    add_listing,
    limits_from,
    listing_from,
)
from endian.cli._report import (
    RowChoice,
    count_text,
    print_fault,
    print_first,
    print_groups,
    print_how_to_list,
    print_how_to_mend,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING
from endian.models.damage.checking import WORST_FIRST, CheckReport, Finding, check
from endian.progress import showing_progress

_NAMES_SHOWN = 3
_HEADER = ("name", "type", "shape", "verdict", "evidence")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the ok tensors")
    add_listing(parser)
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    listing = listing_from(args)
    with showing_progress(f"opening {args.file}") as progress:
        report = check(args.file, limits=limits_from(args), progress=progress)
    if args.json:
        print_json({"file": str(args.file), **report.as_json()})
    else:
        _print(report, args.file, listing, quiet=args.quiet)
    return EXIT_FINDING if report.damaged else EXIT_CLEAN


def _print(report: CheckReport, file: Path, listing: RowChoice, *, quiet: bool) -> None:
    shown = [each for each in report.findings if not quiet or each.verdict != "ok"]
    if listing.is_too_long(shown):
        _print_conclusion(report, file)
        print()
        shown.sort(key=lambda each: (WORST_FIRST.index(each.verdict), -prod(each.shape)))
        print_groups(("type", "verdict"), ((f.name, f.type, f.verdict) for f in shown), "tensor")
        if worst := [each for each in shown if each.verdict != "ok"]:
            print()
            print_first(_HEADER, worst, _row)
        print()
        _print_hazards(report)
        print_how_to_list()
    else:
        if chosen := listing.chosen(shown, lambda each: each.name):
            print_table(_HEADER, map(_row, chosen))
        _print_hazards(report)
        _print_conclusion(report, file)
    if report.damaged:
        print_how_to_mend(file)


def _row(finding: Finding) -> tuple[object, ...]:
    return finding.name, finding.type, shape_text(finding.shape), finding.verdict, finding.evidence


def _print_conclusion(report: CheckReport, file: Path) -> None:
    counts = Counter(finding.verdict for finding in report.findings)
    print_line(
        f"{file}: {count_text(len(report.findings), 'tensor')}: {counts['damaged']:,} damaged, "
        f"{counts['unknown']:,} unknown, {counts['ok']:,} ok"
    )
    if report.rule:
        print_line(f"Its writer seems to have reversed {report.rule}.")


def _print_hazards(report: CheckReport) -> None:
    for hazard in report.hazards:
        more = len(hazard.tensors) - _NAMES_SHOWN
        names = ", ".join(map(repr, hazard.tensors[:_NAMES_SHOWN]))
        names += f" and {more:,} more" if more > 0 else ""
        print_fault(f"warning: {hazard.text} ({names})", hazard.way_round)
