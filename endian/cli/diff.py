"""`endian diff`: compare the tensors of two files, and name how they differ."""

import argparse
from collections import Counter
from math import prod
from pathlib import Path

from endian.cli._options import (
    add_json,
    add_limits,
    add_listing,
    limits_from,
    listing_from,
)
from endian.cli._report import (
    FEW,
    RowChoice,
    count_text,
    print_first,
    print_groups,
    print_how_to_list,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.cli._runs import add_running, running_from
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING
from endian.models.comparison import Comparison, diff
from endian.models.damage.comparing import Pair
from endian.models.damage.relations import IDENTICAL
from endian.progress import showing_progress

_HEADER = ("name", "type", "shape", "relation", "detail")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the original, in any format")
    parser.add_argument("b", type=Path, metavar="B", help="the file to compare with it")
    parser.add_argument(
        "--common", action="store_true", help="ignore the tensors that only one file has"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out identical tensors")
    add_listing(parser)
    add_json(parser)
    add_running(parser, "also run both here, and let their outputs decide the exit code")
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    listing, running = listing_from(args), running_from(args)
    with showing_progress(f"opening {args.a} and {args.b}") as progress:
        result = diff(
            args.a,
            args.b,
            common=args.common,
            run=args.run,
            **running,
            limits=limits_from(args),
            progress=progress,
        )
    if args.json:
        tensors = [pair.as_json() for pair in result.pairs]
        runs = result.run and result.run.as_json()
        print_json({"a": str(args.a), "b": str(args.b), "tensors": tensors, "run": runs})
    else:
        _print(result, listing, quiet=args.quiet)
    return EXIT_CLEAN if result.is_same else EXIT_FINDING


def _print(result: Comparison, listing: RowChoice, *, quiet: bool) -> None:
    shown = result.differing if quiet else result.pairs
    if not listing.is_too_long(shown):
        if chosen := listing.chosen(shown, lambda pair: pair.tensor.name):
            print_table(_HEADER, map(_row, chosen))
        _print_conclusion(result)
        return
    _print_conclusion(result)
    print()
    shown = sorted(shown, key=lambda pair: (pair.relation == IDENTICAL, -prod(pair.tensor.shape)))
    alike = ((pair.tensor.name, pair.tensor.type, pair.relation.name) for pair in shown)
    print_groups(("type", "relation"), alike, "tensor")
    if worst := [pair for pair in shown if pair.relation != IDENTICAL]:
        print()
        print_first(_HEADER, worst, _row)
    print()
    print_how_to_list()


def _print_conclusion(result: Comparison) -> None:
    counts = Counter(pair.relation.name for pair in result.pairs)
    totals = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    print_line(f"{count_text(len(result.pairs), 'tensor')}{': ' if counts else ''}{totals}")
    if (runs := result.run) is None:
        return
    if runs.reason:
        print_line(f"NOT RUN: {runs.reason}")
        return
    print_line(f"run: inputs from {runs.inputs}; floats within {runs.tolerance}")
    worst = sorted(runs.largest_errors, key=lambda name: -runs.largest_errors[name])
    for name in list(dict.fromkeys([*runs.differences, *worst]))[:FEW]:
        words = [f"largest error {runs.largest_errors[name]:.3g}"] if name in worst else []
        words += [runs.differences[name]] if name in runs.differences else []
        print_line(f"  output {name!r}: {'; '.join(words)}")
    if runs.agree:
        print_line("SAME: both compute the same, within that tolerance")
    else:
        count = count_text(len(runs.differences), "output")
        print_line(f"DIFFERENT: in {count}. If that is near enough, set --rtol and --atol")


def _row(pair: Pair) -> tuple[object, ...]:
    tensor, relation = pair.tensor, pair.relation
    is_renamed = pair.name_in_b not in (None, tensor.name)
    details = [relation.detail, f"{pair.name_in_b!r} in B" if is_renamed else ""]
    detail = "; ".join(filter(None, details))
    return tensor.name, tensor.type, shape_text(tensor.shape), relation.name, detail
