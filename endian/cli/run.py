"""`endian run [-- COMMAND...]`."""

import argparse
import os
from pathlib import Path

from endian import progress
from endian.cli import _images
from endian.core.errors import MalformedError
from endian.qemu.container import Container, Launch, shell_status
from endian.qemu.container.mounts import SYSTEM
from endian.qemu.guest import default_image

_LITTLE_ENDIAN_ELF = (b"\x7fELF\x01\x01", b"\x7fELF\x02\x01")


def configure(parser: argparse.ArgumentParser) -> None:
    _images.add_image(parser)
    _images.add_backend(parser)
    _images.add_verbose(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: a shell")


def run(args: argparse.Namespace) -> int:
    settings = _images.settings_from(args)
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if command:
        _refuse_host_program(command[0])
    # The host's start-up files would put the host's programs first on PATH.
    argv = command or ["bash", "--norc"]
    variables = {} if command else {"PS1": r"(s390x) \W\$ "}
    # endian's own commands need endian's stack, whatever project the user stands in.
    if argv[0] != "endian" and (root := _images.project_root(args)):
        environment = _images.project_environment(settings, root, args.python, verbose=args.verbose)
        image, launch = environment.image, environment.launch(argv, env=variables)
    else:
        image, launch = default_image(settings), Launch(argv, env=variables)
    container = Container(image, settings)
    if settings.backend == "auto" and container.backend.name != "namespace":
        progress.note(f"using {container.backend.summary}; `endian doctor` says why")
    return shell_status(container.run(launch))


def _refuse_host_program(command: str, depth: int = 0) -> None:
    """A program such as .venv/bin/python would run natively, or fail obscurely."""
    path = Path(os.path.abspath(command))  # noqa: PTH100
    if "/" not in command or len(path.parts) < 2 or path.parts[1] in SYSTEM or not path.is_file():
        return
    with path.open("rb") as file:
        start = file.readline(256)
    if start.startswith(_LITTLE_ENDIAN_ELF):
        raise MalformedError(
            f"{command} is a program for this host, not for s390x; name one that the image has, "
            "as in `endian run -- python3 -m pytest`"
        )
    if start.startswith(b"#!") and (words := start[2:].split()) and depth == 0:
        _refuse_host_program(os.fsdecode(words[0]), 1)
