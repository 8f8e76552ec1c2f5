"""The options of commands that can run a model: `verify` and `diff`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from endian.cli._report import count_text
from endian.core.errors import MalformedError

_NEED_RUN = ("engine", "inputs", "seed", "dim")


def add_running(parser: argparse.ArgumentParser, purpose: str) -> Any:
    """Add --run and its options. Return their group, to which a command may add its own."""
    running = parser.add_argument_group("running")
    running.add_argument("--run", action="store_true", help=purpose)
    running.add_argument(
        "--inputs",
        type=Path,
        metavar="PATH",
        help="an .npz or .npy file, or a test_data_set folder",
    )
    running.add_argument("--seed", type=_whole, metavar="N", help="for drawn inputs (default 0)")
    running.add_argument(
        "--dim",
        type=_dimension,
        action="append",
        metavar="[NAME=]N",
        help="the size of one dynamic dimension, or of all (default 2)",
    )
    add_tolerance(running)
    return running


def add_tolerance(parser: Any) -> None:
    parser.add_argument("--rtol", type=_bound, metavar="X", help="floats' relative tolerance")
    parser.add_argument("--atol", type=_bound, metavar="X", help="floats' absolute tolerance")


def running_from(args: argparse.Namespace, *also_need_run: str) -> dict[str, Any]:
    """Return the options that were given, as the library's keyword arguments."""
    names = (*_NEED_RUN, *also_need_run)
    given = {name: v for name in names if (v := getattr(args, name, None)) is not None}
    if given and not args.run:
        raise MalformedError(f"--{next(iter(given))} needs --run")
    if args.inputs and (drawing := {"seed", "dim"}.intersection(given)):
        raise MalformedError(f"--{min(drawing)} is for drawn inputs, and cannot go with --inputs")
    if "dim" in given:
        given["dimensions"] = dict(given.pop("dim"))
    return given | {"run": args.run, "rtol": args.rtol, "atol": args.atol}


def output_lines(run: Any, most: int | None) -> Iterator[str]:
    """Yield a line for each output, worst first, with its largest error and how it differs."""
    errors = run.largest_errors
    names = list(dict.fromkeys([*run.differences, *sorted(errors, key=lambda n: -errors[n])]))
    for name in names[:most]:
        words = [run.differences[name]] if name in run.differences else []
        if name in errors:
            cosine = "undefined" if run.cosines[name] is None else f"{run.cosines[name]:.6f}"
            words.insert(0, f"largest error {errors[name]:.3g}, cosine similarity {cosine}")
        yield f"  output {name!r}: {'; '.join(words)}"
    if most and names[most:]:
        yield f"  ... and {count_text(len(names) - most, 'more output')}"


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name or "*", _whole(size)


def _bound(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")
