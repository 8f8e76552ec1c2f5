"""`endian repair`: mend byte-order damage in a model."""

import argparse
from collections import Counter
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
    names_text,
    print_first,
    print_groups,
    print_how_to_list,
    print_json,
    print_line,
    print_table,
    shape_text,
)
from endian.core.errors import EXIT_CLEAN, EXIT_FINDING, MalformedError
from endian.models.damage.kinds import SPELLINGS
from endian.models.damage.planning import RepairStep
from endian.models.damage.repairing import Repair, repair
from endian.progress import showing_progress

_HEADER = ("name", "type", "shape", "outcome", "detail")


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
    parser.add_argument(
        "--suspect",
        metavar="KIND",
        help="the same, for the 16-bit tensors that check calls suspect: neighbours or intact",
    )
    parser.add_argument(
        "--like",
        type=Path,
        metavar="GOOD",
        help="take the evidence from a healthy relative: the original, or one tuned differently",
    )
    parser.add_argument(
        "--no-load", action="store_true", help="do not try to load the copy in onnxruntime"
    )
    add_listing(parser)
    add_json(parser)
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    listing, tensors = listing_from(args), [_order(text) for text in args.tensor]
    with showing_progress(f"opening {args.file}") as progress:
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
    uncopied = _uncopied_weights(args.file, result.written[0].parent)
    if args.json:
        print_json(
            {
                "file": str(args.file),
                "written": [str(path) for path in result.written],
                "tensors": [step.as_json() for step in result.steps],
                "rule": result.rule,
                "left": [step.as_json() for step in result.left],
                "loading": vars(result.loading),
                "not_copied": [str(path) for path in uncopied],
            }
        )
    else:
        _print(result, listing)
        for path, target in uncopied.items():
            print_line(
                f"{path} is a model of its own, and is not in the copy: repair it to {target}"
            )
    return EXIT_CLEAN if result.is_whole else EXIT_FINDING


def _order(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")  # A name may hold this sign too.
    if not equals:
        raise MalformedError(f"--tensor {text}: write NAME=KIND, where KIND is {SPELLINGS}")
    return name, kind


def _print(result: Repair, listing: RowChoice) -> None:
    steps = list({step.name: step for step in (*result.steps, *result.left)}.values())
    if listing.is_too_long(steps):
        _print_conclusion(result)
        print()
        steps.sort(key=lambda step: step.outcome == "repaired")
        alike = ((s.name, s.data.element, s.outcome, s.detail.partition(":")[0]) for s in steps)
        print_groups(("type", "outcome", "detail"), alike, "tensor")
        if result.left:
            print()
            print_first(_HEADER, result.left, _row)
        print()
        print_how_to_list()
    else:
        if chosen := listing.chosen(steps, lambda step: step.name):
            print_table(_HEADER, map(_row, chosen))
        _print_conclusion(result)
    if any(step.outcome == "undecided" for step in result.left):
        print_line(
            "To settle what is left, add --like ORIGINAL, or say what happened with --tensor."
        )


def _uncopied_weights(source: Path, copy: Path) -> dict[Path, Path]:
    """Such as the last layers of a sentence-transformers model. A plain copy could be damaged."""
    found = sorted(source.glob("[!.]*/*.safetensors"))
    targets = {path: copy / path.relative_to(source) for path in found}
    return {path: to for path, to in targets.items() if to.parent.is_dir() and not to.exists()}


def _row(step: RepairStep) -> tuple[object, ...]:
    return step.name, step.data.element, shape_text(step.shape), step.outcome, step.detail


def _print_conclusion(result: Repair) -> None:
    counts = Counter(step.outcome for step in result.steps)
    summary = [f"{count_text(counts['repaired'], 'tensor')} repaired"]
    summary += [f"{counts[each]:,} {each}" for each in ("lost", "undecided") if counts[each]]
    print_line(f"wrote {_files(result.written)}: {', '.join(summary)}")
    if result.rule:
        print_line(f"Its writer seems to have reversed {result.rule}.")
    status, reason = result.loading.status, result.loading.reason
    if result.left:
        names = names_text([step.name for step in result.left])
        left = count_text(len(result.left), "tensor")
        print_line(f"The copy may still be damaged, in {left}: {names}")
    elif status != "fails":
        loads = ", and onnxruntime loads it" if status == "loads" else ""
        print_line(f"The copy was checked again and shows no damage{loads}.")
    if status == "fails":
        print_line(f"onnxruntime does not load the copy, so it may still be damaged: {reason}")
    elif reason:
        print_line(f"It was not loaded: {reason}")


def _files(paths: list[Path]) -> str:
    if len(paths) > 2:
        return f"{paths[0]} and {count_text(len(paths) - 1, 'other file')}"
    return " and ".join(map(str, paths))
