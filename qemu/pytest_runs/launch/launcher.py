"""The part of a run that needs endian's own interpreter and libraries. `main` takes:

    PARENT prepare FILE       FILE holds a request, and gets the answer
    PARENT run FILE ARGV...   run a command in the guest so prepared, and end as it did
    PARENT stand-by FILE FD   both over a socket, unless there is something to build

Building imports libraries that patch others, and must not see what tests have patched. So it
happens only here, in a process of its own.
"""

import json
import os
import pickle
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from endian.checkout import find_root
from endian.core.errors import EXIT_HOST, EndianError, needs_extra
from endian.progress import note
from endian.qemu.container import Container, Launch
from endian.qemu.environment import Environment, cached_environment, prepare
from endian.qemu.interpreter import Interpreter
from endian.qemu.pytest_runs.compiler.service import serving
from endian.qemu.pytest_runs.launch.request import COMPILER, Description, GuestRequest
from endian.settings import Settings, load_settings


class Prepared:
    """A project's environment, and a container for it."""

    def __init__(self, environment: Environment, settings: Settings, host: Interpreter) -> None:
        self.container = Container(environment.image, settings)
        self.environment = environment
        self._host = host

    def describe(self) -> Description:
        environment, image = self.environment, self.environment.image
        return Description(
            image.suite,
            image.python_version,
            self.container.backend.name,
            dict(environment.versions),
            dict(image.packages),
            dict(environment.absent),
            [*environment.caveats, *filter(None, [self.container.native_gap])],
            list(environment.foreign_plugins),
            list(environment.used),
        )

    def compiler(self, folder: Path) -> AbstractContextManager[None]:
        return serving(self.container, self.environment.base, str(folder / COMPILER))

    def launch(self, argv: Sequence[str]) -> Launch:
        launch = self.environment.launch(argv)
        # Tests may hold paths into the project's own packages, which may lie under /usr.
        sites = [Path(entry) for entry in self._host.path if entry.endswith("/site-packages")]
        return replace(launch, binds=[*launch.binds, *sites])


def cached(request: GuestRequest) -> Prepared | None:
    """The guest, if there is nothing to build."""
    settings, root, options = _arguments(request)
    environment = cached_environment(settings, root, **options)
    return Prepared(environment, settings, options["host"]) if environment else None


def load(file: Path) -> Prepared:
    """The guest that `prepare` made for the request in `file`."""
    prepared: Prepared = pickle.loads(file.with_suffix(".pickle").read_bytes())
    return prepared


def _build(request: GuestRequest) -> Prepared:
    settings, root, options = _arguments(request)
    environment = prepare(settings, root, **options)
    for line in () if request.twin else environment.notes:
        note(line)
    return Prepared(environment, settings, options["host"])


def _arguments(request: GuestRequest) -> tuple[Settings, Path, dict[str, Any]]:
    start = Path(request.rootpath)
    settings = load_settings(start, image=request.image, backend=request.backend)
    prefix, version, path = request.host
    host = Interpreter(prefix, version, tuple(path))
    options = {"twin": request.twin, "host": host, "used": request.used}
    return settings, find_root(start) or start, options


def _interrupt_once(number: int, frame: object) -> None:
    """Ctrl-C comes from the terminal, and again from the parent, which passes signals on."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _prepare(file: Path) -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt_once)
    try:
        with needs_extra("qemu"):
            prepared = _build(GuestRequest(*json.loads(file.read_bytes())))
    except EndianError as error:
        file.write_text(json.dumps({"error": str(error), "code": error.exit_code}))
    else:
        file.with_suffix(".pickle").write_bytes(pickle.dumps(prepared))
        file.write_text(json.dumps({"description": prepared.describe()}))
    return 0


def _stand_by(file: Path, descriptor: int) -> int:
    with socket.socket(fileno=descriptor) as parent, parent.makefile("rb") as lines:
        try:
            prepared = cached(GuestRequest(*json.loads(file.read_bytes())))
        except EndianError:
            prepared = None
        parent.sendall(json.dumps(prepared and prepared.describe()).encode() + b"\n")
        argv = prepared and lines.readline()
    return _run(prepared, file, json.loads(argv)) if prepared and argv else 0


def _run(prepared: Prepared, file: Path, argv: Sequence[str]) -> int:
    try:
        with prepared.compiler(file.parent):
            return prepared.container.run(prepared.launch(argv))
    except EndianError as error:
        note(str(error))
        return EXIT_HOST


def main() -> None:
    parent, verb, file, *argv = sys.argv[1:]
    _end_with(int(parent))
    try:
        if verb == "prepare":
            code = _prepare(Path(file))
        elif verb == "run":
            code = _run(load(Path(file)), Path(file), argv)
        else:
            code = _stand_by(Path(file), int(argv[0]))
    except KeyboardInterrupt:
        code = -signal.SIGINT
    if code < 0:
        _die_of(-code)
    sys.exit(code)


def _end_with(parent: int) -> None:
    if sys.platform == "linux":
        from endian.qemu.sandbox import linux

        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            _die_of(signal.SIGKILL)


def _die_of(number: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
