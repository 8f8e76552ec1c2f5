"""The options and set-up that `run`, `compare`, `image` and `doctor` share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endian import progress
from endian.core.errors import MalformedError
from endian.qemu.container import Container, Launch
from endian.qemu.container.mounts import SYSTEM
from endian.qemu.guest import default_image
from endian.qemu.interpreter import Interpreter, find_python
from endian.settings import BACKENDS, Settings, load_settings

if TYPE_CHECKING:
    from endian.qemu.environment import Environment

_LITTLE_ENDIAN_ELF = (b"\x7fELF\x01\x01", b"\x7fELF\x02\x01")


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
    """Return the Python project's folder. With `--python`, any folder counts as a project."""
    if args.bare:
        return None
    from endian.checkout import find_root

    return find_root(Path.cwd()) or (Path.cwd() if args.python else None)


def project_environment(
    settings: Settings, root: Path, args: argparse.Namespace | None = None, *, twin: bool = False
) -> "Environment":
    from endian.qemu.environment import prepare

    host = Interpreter.of(find_python(args.python if args else None))
    environment = prepare(settings, root, twin=twin, host=host)
    for line in environment.all_notes if args and args.verbose else environment.notes:
        progress.note(line)
    return environment


def command_from(args: argparse.Namespace) -> list[str]:
    words: list[str] = args.command
    return words[1:] if words[:1] == ["--"] else words


def guest_for(
    settings: Settings, argv: Sequence[str], args: argparse.Namespace, *, twin: bool
) -> tuple[Container, Launch]:
    """Return the container and the launch with which `run` and `compare` start `argv`."""
    if not twin:
        _refuse_host_program(argv[0])
    from endian.qemu.environment.build_tools import BuildTools, missing_program, tools_for
    from endian.qemu.runners.choice import choose_runner

    runner, folder = choose_runner(Path.cwd(), settings.runner)
    image, launch = None, Launch(argv)
    # endian's own commands need endian's stack, whatever project the user stands in.
    if argv[0] != "endian" and runner == "pytest" and (root := project_root(args)):
        found = project_environment(settings, root, args, twin=twin)
        image, launch = found.image, found.launch(argv)
    if names := tools_for(argv, None if image or args.bare else folder):
        tools = BuildTools(settings, folder, names, twin=twin, base=image)
        # The twin's own programs, and cargo's build scripts, are compiled for the host's CPU.
        container = tools.container(for_build=twin or "cargo" in names)
        launch = tools.added_to(launch)
    else:
        container = Container(image or default_image(settings, twin=twin), settings)
    if message := missing_program(container, launch):
        progress.note(message)
    if settings.backend == "auto" and container.backend.name != "namespace" and not twin:
        progress.note(f"using {container.backend.summary}; `endian doctor` says why")
    return container, launch


def _refuse_host_program(command: str, depth: int = 0) -> None:
    """Raise a helpful error for a program such as .venv/bin/python, or a script that uses one."""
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
