"""`endian test [--python PATH] [--watch] [--] [PYTEST_ARGS...]`."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from endian.core.errors import HostError, needs_extra
from endian.qemu.interpreter import find_python


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "endian test [--python PATH] [--watch] [--] [PYTEST_ARGS...]"
    parser.epilog = "Other arguments go to pytest. Without --endian=..., the tests run on both."
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter or environment that has the project "
        "(default: the active environment, then .venv, then the python on PATH)",
    )
    parser.add_argument(
        "--watch", action="store_true", help="stay, and run the tests again when a file is saved"
    )
    parser.add_argument("pytest_args", nargs="*", help=argparse.SUPPRESS)


def separate(arguments: list[str]) -> list[str]:
    """Put a `--` before pytest's arguments, which argparse would take for unknown options."""
    ours: list[str] = []
    theirs: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            theirs += words
        elif word == "--python":
            ours.append(f"--python={next(words, '')}")
        elif word in ("-h", "--help", "--watch") or word.startswith("--python="):
            ours.append(word)
        else:
            theirs.append(word)
    return [*ours, "--", *theirs] if theirs else ours


def run(args: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise HostError("`endian test` needs Linux; elsewhere, use `endian image export`")
    python = find_python(args.python)
    with needs_extra("qemu"):
        from endian.qemu.runners.pytest import NotStartedError, for_command

        if args.watch:
            return _watch(python, args.pytest_args)
        try:
            with closing(for_command(python, args.pytest_args)) as runner:
                return runner.run_tests().code
        except NotStartedError as error:
            return error.code


def _watch(python: str, arguments: Sequence[str]) -> int:
    from endian.qemu.engine.watch import StayingRunner, watch
    from endian.qemu.runners.pytest import NotStartedError, for_command

    preloads: dict[Any, Any] = {}

    def open_runner(arguments: Sequence[str]) -> StayingRunner | None:
        try:
            return for_command(python, arguments, preloads)
        except NotStartedError:
            return None

    return watch(open_runner, arguments, Path.cwd())
