"""`endian diff`: compare two models, and name how they differ."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from endian.cli._options import add_limits, add_listing, limits_from
from endian.cli._report import FEW, Page, ReportTable, Row, brief, count_text, show, tensor_row
from endian.cli._runs import add_running, output_lines, running_from
from endian.models.damage.relations import CLOSE, IDENTICAL
from endian.models.model_diff import Comparison, diff
from endian.progress import showing_progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the original, in any format")
    parser.add_argument("b", type=Path, metavar="B", help="the file to compare with it")
    parser.add_argument(
        "--common", action="store_true", help="ignore the tensors and keys that only one file has"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="list only what differs")
    add_listing(parser)
    add_running(parser, "also run both here, and let their outputs decide the exit code")
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    options, limits = running_from(args), limits_from(args)
    with showing_progress(f"comparing {args.a} and {args.b}") as progress:
        result = diff(
            args.a, args.b, **options, common=args.common, limits=limits, progress=progress
        )
    return show(result, _page, args)


def _page(result: Comparison) -> Page:
    rows = []
    for pair in result.pairs:
        tensor, relation = pair.tensor, pair.relation
        renamed = "" if pair.name_in_b in (None, tensor.name) else f"{pair.name_in_b!r} in B"
        detail = "; ".join(filter(None, [relation.detail, renamed]))
        is_different = relation.name not in (IDENTICAL.name, CLOSE)
        rows.append(tensor_row(tensor, relation.name, detail, severity=is_different))
    keys = [
        Row((name, *("(absent)" if value is None else brief(value) for value in values)), 1)
        for name, *values in result.metadata
    ]
    header = ("name", "type", "shape", "relation", "detail")
    tables = [
        ReportTable(header, rows, grouped_by=("type", "relation")),
        ReportTable(("metadata", "in A", "in B"), keys, "key"),
    ]
    return Page(tables=tables, conclusion=list(_conclusion(result)))


def _conclusion(result: Comparison) -> Iterator[str]:
    line = count_text(len(result.pairs), "tensor")
    if counts := Counter(pair.relation.name for pair in result.pairs).most_common():
        line += ": " + ", ".join(f"{count:,} {name}" for name, count in counts)
    if result.metadata:
        line += f"; {count_text(len(result.metadata), 'difference')} in the metadata or the graph"
    yield line
    if (runs := result.run) is None:
        return
    if runs.reason:
        yield f"NOT PROVEN: {runs.reason}"
        return
    yield f"run: inputs from {runs.inputs}; floats within {runs.tolerance}"
    yield from output_lines(runs, FEW)
    if runs.agree:
        yield "SAME: both compute the same, within that tolerance"
    else:
        count = count_text(len(runs.differences), "output")
        yield f"DIFFERENT: in {count}. If that is near enough, set --rtol and --atol"
