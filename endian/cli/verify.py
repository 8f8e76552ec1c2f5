"""`endian verify`: does a model read and run the same on both byte orders?"""

import argparse
from pathlib import Path
from typing import get_args

from endian.cli import _images, _verify_report
from endian.cli._options import (
    MODEL_HELP,
    add_json,
    add_limits,
    add_listing,
    limits_from,
    listing_from,
)
from endian.cli._runs import add_running, running_from
from endian.core.errors import EXIT_BAD_INPUT, EXIT_CLEAN, EXIT_FINDING
from endian.models.verification.runner import Engine
from endian.models.verification.verifying import verify
from endian.progress import showing_progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        metavar="MODEL",
        help=f"{MODEL_HELP} (default: a sample of every type)",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="list only tensors that fail")
    add_listing(parser)
    add_json(parser)
    _images.add_source(parser)
    _images.add_backend(parser)
    add_running(parser, "also run it, here and on s390x").add_argument(
        "--engine",
        choices=get_args(Engine),
        help="the bare runtime (the default), or endian's Session, which also runs bfloat16",
    )
    add_limits(parser)


def run(args: argparse.Namespace) -> int:
    listing, running = listing_from(args), running_from(args)
    with showing_progress("verifying") as progress:
        result = verify(
            args.models or None,
            run=args.run,
            **running,
            image=args.image,
            mirror=args.mirror,
            backend=args.backend,
            limits=limits_from(args),
            progress=progress,
        )
    if args.json:
        _verify_report.as_json(result)
    else:
        _verify_report.as_text(result, listing, quiet=args.quiet)
    if any(model.unreadable for model in result.models):
        return EXIT_BAD_INPUT
    return EXIT_CLEAN if result.passed else EXIT_FINDING
