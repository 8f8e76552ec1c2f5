"""`endian run [-- COMMAND...]`."""

import argparse

from endian.cli import _images
from endian.qemu.container import Container, Launch
from endian.qemu.guest import default_image


def configure(parser: argparse.ArgumentParser) -> None:
    _images.add_image(parser)
    _images.add_backend(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: a shell")


def run(args: argparse.Namespace) -> int:
    settings = _images.settings_from(args)
    command = args.command[args.command[:1] == ["--"] :] or ["bash", "--norc"]
    code = Container(default_image(settings), settings).run(Launch(command))
    return 128 - code if code < 0 else code
