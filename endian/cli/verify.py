"""`endian verify`: does a model read and run the same on both byte orders?"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from endian.cli import _images, _verify_report
from endian.cli._options import MODEL_HELP, add_json, add_limits, limits_from
from endian.core.errors import EXIT_BAD_INPUT, EXIT_CLEAN, EXIT_FINDING, MalformedError
from endian.models.verification.inputs import DEFAULT_DIMENSION
from endian.models.verification.running import RunOptions
from endian.models.verification.sample import write_sample
from endian.models.verification.tolerance import Tolerance
from endian.models.verification.verifying import verify


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        metavar="MODEL",
        help=f"{MODEL_HELP} (default: a sample of every type)",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="list only tensors that fail")
    add_json(parser)
    _images.add_source(parser)
    _images.add_backend(parser)
    running = parser.add_argument_group("running the model")
    running.add_argument("--run", action="store_true", help="also run it, in bare onnxruntime")
    running.add_argument(
        "--inputs", type=Path, metavar="PATH", help="an .npz file, or a test_data_set folder"
    )
    running.add_argument("--seed", type=_whole, metavar="N", help="for drawn inputs (default 0)")
    running.add_argument(
        "--dim",
        type=_dimension,
        action="append",
        metavar="[NAME=]N",
        help=f"the size of one dynamic dimension, or of all (default {DEFAULT_DIMENSION})",
    )
    running.add_argument("--rtol", type=_bound, metavar="X", help="floats' relative tolerance")
    running.add_argument("--atol", type=_bound, metavar="X", help="floats' absolute tolerance")
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    options = _run_options(args)
    settings, limits = _images.settings_from(args), limits_from(args)
    with TemporaryDirectory(prefix="endian-") as folder:
        result = verify(args.models or [write_sample(Path(folder))], settings, limits, options)
    if not args.models:
        result.models[0].path = Path("built-in sample")
        result.models[0].report.hazards.clear()  # It holds them on purpose, and nobody deploys it.
    if args.json:
        _verify_report.as_json(result, options)
    else:
        _verify_report.as_text(result, options, quiet=args.quiet)
    if any(model.unreadable for model in result.models):
        return EXIT_BAD_INPUT
    return EXIT_CLEAN if all(model.passed for model in result.models) else EXIT_FINDING


def _run_options(args: argparse.Namespace) -> RunOptions | None:
    names = ("inputs", "seed", "dim", "rtol", "atol")
    given = [name for name in names if getattr(args, name) is not None]
    if not args.run:
        if given:
            raise MalformedError(f"--{given[0]} needs --run")
        return None
    if not args.models:
        raise MalformedError("--run needs a MODEL: the sample has types that no runtime computes")
    if args.inputs and (drawing := {"seed", "dim"}.intersection(given)):
        raise MalformedError(f"--{min(drawing)} is for drawn inputs, and cannot go with --inputs")
    tolerance = Tolerance(args.rtol, args.atol)
    return RunOptions(args.inputs, args.seed or 0, dict(args.dim or ()), tolerance)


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
