"""What `run`, `image` and `doctor` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endian import progress
from endian.qemu.interpreter import Interpreter, find_python
from endian.settings import BACKENDS, Settings, load_settings

if TYPE_CHECKING:
    from endian.qemu.environment import Environment


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", metavar="NAME", help="a Debian suite (default forky)")
    parser.add_argument("--mirror", metavar="URL", help="a Debian mirror that carries s390x")


def add_image(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--snapshot-mirror", metavar="URL", help="a second source of packages")
    parser.add_argument("--lock", metavar="FILE", help="a lock, or none (default endian.lock)")
    parser.add_argument(
        "--package",
        action="append",
        default=[],
        metavar="NAME",
        help="add a Debian package; may be repeated",
    )
    parser.add_argument("--bare", action="store_true", help="leave out the project's environment")
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the interpreter or environment that has the project's packages "
        "(default: the active environment, then .venv, then the python on PATH)",
    )


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="list all that differs from this machine"
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=("auto", *BACKENDS), help="how to run the image")


def settings_from(args: argparse.Namespace) -> Settings:
    names = ("image", "mirror", "snapshot_mirror", "lock", "backend")
    options: dict[str, Any] = {name: getattr(args, name, None) for name in names}
    return load_settings(Path.cwd(), debian_packages=getattr(args, "package", ()), **options)


def project_root(args: argparse.Namespace) -> Path | None:
    if args.bare:
        return None
    from endian.checkout import find_root

    return find_root(Path.cwd())


def project_environment(
    settings: Settings,
    root: Path,
    python: str | None = None,
    *,
    twin: bool = False,
    verbose: bool = False,
) -> "Environment":
    from endian.qemu.environment import prepare

    environment = prepare(settings, root, twin=twin, host=Interpreter.of(find_python(python)))
    for line in environment.all_notes if verbose else environment.notes:
        progress.note(line)
    return environment
