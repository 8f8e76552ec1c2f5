"""`endian test [--python PATH] [--watch] [--] [PYTEST_ARGS...]`."""

import argparse
import os
import shutil
import sys
from pathlib import Path

import endian
from endian.checkout import files_above
from endian.core.errors import HostError, MalformedError, needs_extra

_VISITOR = Path(endian.__file__).parent / "qemu/pytest_runs/visitor"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "endian test [--python PATH] [--watch] [--] [PYTEST_ARGS...]"
    parser.epilog = "Other arguments go to pytest. Without --endian=..., the tests run on both."
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter or environment that has the project and pytest "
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
    if os.name != "posix":
        raise HostError("`endian test` needs Linux; elsewhere, use `endian image export`")
    python = find_python(args.python)
    start = str(_VISITOR / "_endian_start.py")
    ours = [start, "-p", "endian", f"--endian-launcher={sys.executable}"]
    if not args.watch:
        sys.stdout.flush()
        # Signals, the terminal and the exit code are then pytest's own.
        os.execv(python, [python, *ours, *args.pytest_args])
    with needs_extra("qemu"):
        from endian.qemu.pytest_runs.watch.loop import watch

    return watch(python, ours, args.pytest_args)


def find_python(given: str | None) -> str:
    """The path is not resolved: a virtual environment's interpreter is a link out of it."""
    if given is not None:
        path = Path(given).expanduser()
        found = shutil.which(path / "bin/python") or shutil.which(path if "/" in given else given)
        if not found:
            raise MalformedError(f"--python: {given!r} is no interpreter or environment")
        return str(Path(found).absolute())
    active = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")]
    candidates = [Path(folder, "bin/python") for folder in active if folder]
    # conda's base environment is active in every shell, and endian's own has no project in it.
    fallback = [
        python
        for python in candidates
        if python.parent.parent == Path(sys.prefix) or (python.parent.parent / "condabin").is_dir()
    ]
    local = files_above(Path.cwd(), ".venv/bin/python")
    preferred = [python for python in candidates if python not in fallback]
    for candidate in (*preferred, *local, *fallback, Path("python"), Path("python3")):
        if found := shutil.which(candidate):
            return str(Path(found).absolute())
    raise MalformedError("no Python environment was found; name the project's with --python")
