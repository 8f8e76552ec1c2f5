"""Options that several commands share."""

import argparse
import os
from dataclasses import fields
from pathlib import Path

from endian.core.errors import MalformedError
from endian.core.limits import Limits

MODEL_HELP = "a model file of any format, or a folder, which is read whole"


def add_json(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def add_listing(parser: argparse.ArgumentParser, noun: str = "tensor") -> None:
    """Add --all, --name and --json, for a command whose table may outgrow the screen."""
    parser.add_argument(
        "--all", action="store_true", help=f"list every {noun}, even past a screenful"
    )
    # --name chooses rows of the table, and --json is always whole.
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--name",
        action="append",
        default=[],
        metavar="PATTERN",
        help=f"list each {noun} whose name holds this text, or fits a pattern such as 'fc*.bias'; "
        "may be repeated",
    )
    add_json(either)


def add_like(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--like",
        type=Path,
        metavar="GOOD",
        help="take the evidence from a healthy relative: the original, or one tuned differently",
    )


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="write a file that is known to be wrong on s390x, or replace one that is no model",
    )


def add_limits(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("limits on the input")
    for limit in fields(Limits):
        group.add_argument(
            f"--{limit.name.replace('_', '-')}",
            type=int,
            metavar="N",
            help=f"{limit.metadata['help']} (default {limit.default})",
        )


def limits_from(args: argparse.Namespace) -> Limits:
    """Take each limit from its option, then from its `ENDIAN_*` variable."""
    chosen = {}
    for limit in fields(Limits):
        variable = f"ENDIAN_{limit.name.upper()}"
        if (value := getattr(args, limit.name)) is not None:
            chosen[limit.name] = value
        elif text := os.environ.get(variable):
            try:
                chosen[limit.name] = int(text)
            except ValueError:
                raise MalformedError(f"{variable} must be a whole number, not {text!r}") from None
    return Limits(**chosen)
