"""`endian test [--python PATH] [--runner NAME] [--watch] [--] [ARGS...]`."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endian.core.errors import HostError, needs_extra
from endian.qemu.interpreter import find_python
from endian.settings import RUNNERS, load_settings

if TYPE_CHECKING:
    from endian.qemu.engine.watch import StayingRunner

_WITH_A_VALUE = ("--python", "--runner")
_RUNNER_CLASSES = {"ctest": "CTestRunner", "meson": "MesonRunner", "cargo": "CargoRunner"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "endian test [--python PATH] [--runner NAME] [--watch] [--] [ARGS...]"
    parser.epilog = (
        "Other arguments go to the runner, except --junitxml and the --endian options, which are "
        "the same for all. Without --endian=..., the tests run on both byte orders."
    )
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter or environment that has the project "
        "(default: the active environment, then .venv, then the python on PATH)",
    )
    parser.add_argument(
        "--runner", choices=RUNNERS, help="what runs the tests (default: by the project's files)"
    )
    parser.add_argument(
        "--watch", action="store_true", help="stay, and run the tests again when a file is saved"
    )
    parser.add_argument("pytest_args", nargs="*", help=argparse.SUPPRESS)


def separate(arguments: list[str]) -> list[str]:
    """Put a `--` before the runner's arguments, which argparse would take for unknown options."""
    ours: list[str] = []
    theirs: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            theirs += words
        elif word in _WITH_A_VALUE:
            ours.append(f"{word}={next(words, '')}")
        elif word in ("-h", "--help", "--watch") or word.partition("=")[0] in _WITH_A_VALUE:
            ours.append(word)
        else:
            theirs.append(word)
    return [*ours, "--", *theirs] if theirs else ours


def run(args: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise HostError("`endian test` needs Linux; elsewhere, use `endian image export`")
    arguments: list[str] = args.pytest_args
    with needs_extra("qemu"):
        from endian.qemu.runners.choice import choose_runner

        name, root = choose_runner(Path.cwd(), args.runner or load_settings().runner)
        if name == "pytest":
            return _run_pytest(find_python(args.python), arguments, watches=args.watch)
        if args.watch:
            from endian.qemu.engine.watch import watch

            _, ours = _our_options(arguments)
            return watch(lambda given: _open(name, root, given), arguments, ours, root)
        with closing(_open(name, root, arguments)) as runner:
            return runner.run_tests().code


def _run_pytest(python: str, arguments: Sequence[str], *, watches: bool) -> int:
    from endian.qemu.runners._pytest_start import everything
    from endian.qemu.runners.pytest import NotStartedError, for_command

    preloads: dict[Any, Any] = {}

    def open_runner(arguments: Sequence[str]) -> "StayingRunner | None":
        try:
            return for_command(python, arguments, preloads)
        except NotStartedError:
            return None

    if watches:
        from endian.qemu.engine.watch import watch

        return watch(open_runner, arguments, everything(arguments), Path.cwd())
    try:
        with closing(for_command(python, arguments)) as runner:
            return runner.run_tests().code
    except NotStartedError as error:
        return error.code


def _open(name: str, root: Path, arguments: Sequence[str]) -> "StayingRunner":
    """Make the runner of a CTest, Meson or Cargo suite."""
    from endian.qemu.engine.run import EndianOptions

    given, _ = _our_options(arguments)
    theirs = given.pop("theirs")
    settings = load_settings(root, image=given["endian_image"], backend=given["endian_backend"])
    options = EndianOptions(**{k: v for k, v in given.items() if k in EndianOptions._fields and v})
    reporting = {
        "xmlpath": given["xmlpath"],
        "verbose": int(not {"-v", "-V", "--verbose"}.isdisjoint(theirs)),
        "color": sys.stdout.isatty() and not os.environ.get("NO_COLOR"),
    }
    kind = getattr(import_module(f"endian.qemu.runners.{name}"), _RUNNER_CLASSES[name])
    runner: StayingRunner = kind(settings, root, theirs, options, reporting)
    return runner


def _our_options(arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Parse the options of endian's pytest plugin. Return their values and their arguments."""
    from endian.qemu.plugin.options import OPTIONS

    parser = argparse.ArgumentParser(prog="endian test", add_help=False, allow_abbrev=False)
    for flag, details in OPTIONS.items():
        parser.add_argument(flag, **details)
    parser.add_argument("--junitxml", "--junit-xml", dest="xmlpath")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    values, theirs = parser.parse_known_args(arguments[:end])
    ours = [word for word in arguments[:end] if word not in theirs]
    return {**vars(values), "theirs": [*theirs, *arguments[end:]]}, ours
