"""`endian run [-- COMMAND...]`."""

import argparse
from dataclasses import replace

from endian.cli import _images
from endian.qemu.container import shell_status


def configure(parser: argparse.ArgumentParser) -> None:
    _images.add_image(parser)
    _images.add_backend(parser)
    _images.add_verbose(parser)
    parser.add_argument(
        "--twin", action="store_true", help="run in the same image, built for this host's CPU"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: a shell")


def run(args: argparse.Namespace) -> int:
    settings, command = _images.settings_from(args), _images.command_from(args)
    # The host's start-up files would put the host's programs first on PATH.
    argv = command or ["bash", "--norc"]
    container, launch = _images.guest_for(settings, argv, args, twin=args.twin)
    if not command:
        prompt = rf"({'twin' if args.twin else 's390x'}) \W\$ "
        launch = replace(launch, env={**launch.env, "PS1": prompt})
    return shell_status(container.run(launch))
