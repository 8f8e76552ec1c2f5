"""The `endian` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from endian import __version__
from endian.core.errors import EXIT_BAD_INPUT, EXIT_HOST, EndianError, printable

__all__ = ["main"]

COMMANDS = {
    "test": "run a project's Python, C, C++ or Rust tests on s390x, and explain the failures",
    "lint": "find byte-order assumptions in Python, Cython, C, C++ and Rust, with no emulation",
    "verify": "does a model read and run the same on both byte orders?",
    "inspect": "list a file's tensors, with types, shapes and digests",
    "convert": "convert between .onnx and .ort, or a GGUF model to the other byte order",
    "check": "find byte-order damage in a model",
    "repair": "repair byte-order damage in a model",
    "diff": "compare two models, and name how they differ",
    "bf16": "audit bfloat16 support, or lower a model so that it runs without",
    "run": "run a command, or a shell, on s390x",
    "compare": "does a command print and write the same on s390x?",
    "image": "build, list, lock, export or remove s390x images",
    "doctor": "report what this host can do, and which libraries have byte-order faults",
    "serve": "serve models over KServe v2, as a reference for tests",
    "probe": "test a KServe v2 server for byte-order faults",
}


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Build the parser. Only `command` is imported, so that `endian run` does not load NumPy."""
    parser = argparse.ArgumentParser(
        prog="endian",
        description="A big-endian portability toolkit.",
        epilog="Exit codes: 0 clean, 1 a finding, 2 bad usage or input, 3 this host cannot do it.",
    )
    parser.add_argument("--version", action="version", version=f"endian {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name == command:
            module = import_module(f"{__name__}.{name}")
            module.configure(subparser)
            subparser.set_defaults(entry_point=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may hold any character.
    try:
        if arguments[:1] == ["test"]:
            arguments[1:] = import_module(f"{__name__}.test").separate(arguments[1:])
        args = build_parser(arguments[0] if arguments else None).parse_args(arguments)
        code: int = args.entry_point(args)
        sys.stdout.flush()
    except EndianError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would report the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # What a shell reports for SIGPIPE.
    except OSError as error:
        return _fail_on_os_error(error)
    except MemoryError:
        return _fail("out of memory", EXIT_HOST)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return code


def _fail_on_os_error(error: OSError) -> int:
    bad_path = FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
    message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return _fail(message, EXIT_BAD_INPUT if isinstance(error, bad_path) else EXIT_HOST)


def _fail(message: str, code: int) -> int:
    print("endian: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return code
