"""`endian repair`: repair byte-order damage in a model."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from endian.cli._options import MODEL_HELP, add_like, add_limits, add_listing, limits_from
from endian.cli._report import (
    Page,
    ReportTable,
    count_text,
    hazard_lines,
    names_text,
    show,
    tensor_row,
)
from endian.core.errors import MalformedError
from endian.models.damage.hazards import UNREAD
from endian.models.damage.kinds import SPELLINGS
from endian.models.damage.repair import Repair, repair
from endian.progress import showing_progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=MODEL_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="the repaired copy, in the same format; external data goes to OUT.data, "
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
    parser.add_argument(
        "--suspect",
        metavar="KIND",
        help="the same, for tensors that are suspect, or whose width of swap is uncertain",
    )
    add_like(parser)
    parser.add_argument(
        "--no-load", action="store_true", help="do not try to load the copy in onnxruntime"
    )
    add_listing(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    tensors = [_override(text) for text in args.tensor]
    with showing_progress(f"repairing {args.file}") as progress:
        result = repair(
            args.file,
            args.output,
            like=args.like,
            tensors=tensors,
            unknown=args.unknown,
            suspect=args.suspect,
            load=not args.no_load,
            limits=limits_from(args),
            progress=progress,
        )
    return show(result, _page, args)


def _override(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")  # A name may hold this sign too.
    if not equals:
        raise MalformedError(f"--tensor {text}: write NAME=KIND, where KIND is {SPELLINGS}")
    return name, kind


def _page(result: Repair) -> Page:
    left = {step.name: step for step in result.left}
    steps = {step.name: step for step in result.steps} | left
    rows = [tensor_row(s, s.outcome, s.detail, severity=s.name in left) for s in steps.values()]
    next_steps = []
    if any(step.type.swap_width == 1 or step.outcome == "repaired" for step in result.left):
        next_steps.append(
            "Say how the data was swapped: --suspect reversed:4 or reversed:8 for 32- or 64-bit "
            "words, or --suspect reversed for each value by itself. Or add --like ORIGINAL."
        )
    if any(step.outcome == "undecided" for step in result.left):
        next_steps.append(
            "To settle what is left, add --like ORIGINAL, or say what happened with --tensor."
        )
    header = ("name", "type", "shape", "outcome", "detail")
    return Page(
        tables=[ReportTable(header, rows, grouped_by=("type", "outcome", "detail"))],
        notes=list(hazard_lines(result.hazards)),
        conclusion=list(_conclusion(result)),
        next_steps=next_steps,
    )


def _conclusion(result: Repair) -> Iterator[str]:
    counts, (first, *others) = Counter(step.outcome for step in result.steps), result.written
    summary = [f"{count_text(counts['repaired'], 'tensor')} repaired"]
    summary += [f"{counts[each]:,} {each}" for each in ("lost", "undecided") if counts[each]]
    rest = [count_text(len(others), "other file")] if len(others) > 1 else others
    yield f"wrote {' and '.join(map(str, [first, *rest]))}: {', '.join(summary)}"
    if result.rule:
        yield f"Its writer seems to have reversed {result.rule}."
    status, reason = result.loading.status, result.loading.reason
    if result.left:
        names = names_text([step.name for step in result.left])
        yield f"The copy may still be damaged, in {count_text(len(result.left), 'tensor')}: {names}"
    elif result.ok:
        loads = ", and onnxruntime loads it" if status == "loads" else ""
        if counts["undecided"] or any(each.fault == UNREAD for each in result.hazards):
            yield f"What could be judged is healthy{loads}. The rest was copied as it is."
        else:
            yield f"The copy was checked again and shows no damage{loads}."
    elif status != "fails":
        yield "The copy is still damaged: it fails its checksum."
    if status == "fails":
        yield f"onnxruntime does not load the copy, so it may still be damaged: {reason}"
    elif reason:
        yield f"It was not loaded: {reason}"
