"""`endian diff`: compare the tensors of two files, and name how they differ."""

import argparse
from collections import Counter
from pathlib import Path

from endian.cli._options import add_json, add_limits, limits_from
from endian.cli._report import count_text, print_json, print_line, print_table, shape_text
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING
from endian.models.damage.comparing import ONLY_IN_A, ONLY_IN_B, Pair, diff
from endian.models.damage.relations import IDENTICAL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the original, in any format")
    parser.add_argument("b", type=Path, metavar="B", help="the file to compare with it")
    parser.add_argument(
        "--common", action="store_true", help="ignore the tensors that only one file has"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out identical tensors")
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    pairs = diff(args.a, args.b, limits=limits_from(args))
    if args.common:
        common = [pair for pair in pairs if pair.relation not in (ONLY_IN_A, ONLY_IN_B)]
        pairs = common or pairs  # Files with nothing in common must not pass as equal.
    differing = [pair for pair in pairs if pair.relation != IDENTICAL]
    if args.json:
        tensors = [pair.as_json() for pair in pairs]
        print_json({"a": str(args.a), "b": str(args.b), "tensors": tensors})
    else:
        if shown := differing if args.quiet else pairs:
            print_table(("name", "type", "shape", "relation", "detail"), map(_row, shown))
        counts = Counter(pair.relation.name for pair in pairs)
        totals = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        print_line(f"{count_text(len(pairs), 'tensor')}{': ' if pairs else ''}{totals}")
    return EXIT_FINDING if differing else EXIT_CLEAN


def _row(pair: Pair) -> tuple[object, ...]:
    tensor, relation = pair.tensor, pair.relation
    is_renamed = pair.name_in_b not in (None, tensor.name)
    details = [relation.detail, f"{pair.name_in_b!r} in B" if is_renamed else ""]
    detail = "; ".join(filter(None, details))
    return tensor.name, tensor.type, shape_text(tensor.shape), relation.name, detail
