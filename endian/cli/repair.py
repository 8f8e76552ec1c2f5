"""`endian repair`: mend byte-order damage in a model."""

import argparse
from collections import Counter
from pathlib import Path

from endian.cli._options import MODEL_HELP, add_json, add_limits, limits_from
from endian.cli._report import count_text, print_json, print_line, print_table, shape_text
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING, MalformedError, located
from endian.models.damage.kinds import SPELLINGS, parse
from endian.models.damage.planning import Order
from endian.models.damage.repairing import Repair, repair


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="the mended copy, in the same format; external data goes to OUT.data, "
        "and for a folder or an index of shards OUT is a folder",
    )
    parser.add_argument(
        "--tensor",
        action="append",
        default=[],
        metavar="NAME=KIND",
        help=f"say what happened to a tensor, or to all that match a pattern such as 'fc.*'; "
        f"may be repeated. KIND is {SPELLINGS}",
    )
    parser.add_argument("--unknown", metavar="KIND", help="the same, for all undecided tensors")
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    result = repair(
        args.file,
        args.output,
        orders=[_order(text) for text in args.tensor],
        unknown=None if args.unknown is None else parse(args.unknown),
        limits=limits_from(args),
    )
    if args.json:
        written = [str(path) for path in result.written]
        tensors = [step.as_json() for step in result.steps]
        print_json({"file": str(args.file), "written": written, "tensors": tensors})
    else:
        _print(result)
    return EXIT_FINDING if any(step.outcome == "lost" for step in result.steps) else EXIT_CLEAN


def _order(text: str) -> Order:
    name, equals, kind = text.rpartition("=")  # A name may hold this sign too.
    with located(f"--tensor {text}"):
        if not equals:
            raise MalformedError(f"write NAME=KIND, where KIND is {SPELLINGS}")
        return name, parse(kind)


def _files(paths: list[Path]) -> str:
    if len(paths) > 2:
        return f"{paths[0]} and {count_text(len(paths) - 1, 'other file')}"
    return " and ".join(map(str, paths))


def _print(result: Repair) -> None:
    if result.steps:
        print_table(
            ("name", "type", "shape", "outcome", "detail"),
            (
                (step.name, step.data.element, shape_text(step.shape), step.outcome, step.detail)
                for step in result.steps
            ),
        )
    counts = Counter(step.outcome for step in result.steps)
    summary = [f"{count_text(counts['repaired'], 'tensor')} repaired"]
    summary += [f"{counts[each]:,} {each}" for each in ("lost", "undecided") if counts[each]]
    print_line(f"wrote {_files(result.written)}: {', '.join(summary)}")
    if counts["undecided"]:
        print_line("Undecided tensors are unchanged. If you know better: --tensor NAME=KIND")
