"""The guest or its twin, as the project's interpreter sees it."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from endian.core.errors import EndianError, HostError, needs_extra
from endian.progress import if_slow
from endian.qemu.foreground import Process, wait
from endian.qemu.interpreter import Interpreter
from endian.qemu.pytest_runs import header
from endian.qemu.pytest_runs.journal.files import Journal
from endian.qemu.pytest_runs.journal.progress import cause_of_death
from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.launch.forked import WATCHER, Forked, answer, ask
from endian.qemu.pytest_runs.launch.request import COMPILER, Description, GuestRequest

if TYPE_CHECKING:
    from endian.qemu.pytest_runs.launch.launcher import Prepared

_LAUNCHER = "from endian.qemu.pytest_runs.launch.launcher import main; main()"
_VISITOR = str(Path(__file__).parent.parent / "visitor")


class Guest:
    """The project's environment in a container. Making one builds whatever is missing.

    `folder` is scratch space. `used` names distributions that the guest should have. With
    `once`, one pytest will be started, at once and with no options.
    """

    def __init__(
        self,
        config: pytest.Config,
        folder: Path,
        *,
        twin: bool = False,
        used: Collection[str] = (),
        once: bool = False,
    ) -> None:
        self.config = config
        self.twin = twin
        self._used = used
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self._servers = ExitStack()
        config.add_cleanup(self._servers.close)
        self._file = self.folder / "request.json"
        self._early_twin: subprocess.Popen[bytes] | None = None
        self._standing_by: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        options = config.known_args_namespace
        self._python: str = options.endian_launcher or sys.executable
        with pristine.restored(config):
            host = Interpreter.current()
            path = [entry for entry in host.path if entry != _VISITOR]
            request = GuestRequest(
                str(config.rootpath),
                options.endian_image,
                options.endian_backend,
                twin,
                (host.prefix, host.version, path),
                sorted(used),
            )
            self._request = request
            self._prepared: Prepared | None = None
            # The twin's traces must differ in all but byte order, so even in their addresses.
            warm = options.endian_watch and not (twin and options.endian_trace)
            self._watcher = Path(options.endian_watch) if warm else None
            if not (options.endian_launcher or twin or used):
                # The usual case is spared the start of another Python.
                with needs_extra("qemu"):
                    from endian.qemu.pytest_runs.launch.launcher import cached

                    self._prepared = cached(request)
            prepare = self._ask_watcher if warm else self._ask
            if once and options.endian_launcher and not warm:
                prepare = self._ask_to_stand_by
            self.description = self._prepared.describe() if self._prepared else prepare(request)

    def expect_twin(self) -> None:
        """Fill the cache for it while the tests go on. `make_twin` meets any error again."""
        if self._early_twin or self._watcher:
            return
        file = self.folder / "twin.json"
        file.write_text(json.dumps(self._request._replace(twin=True)), encoding="ascii")
        silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with pristine.restored(self.config):
            self._early_twin = self._start_launcher("prepare", file, **silent)
        self.config.add_cleanup(self._early_twin.wait)  # type: ignore[arg-type]
        self.config.add_cleanup(self._early_twin.kill)

    def make_twin(self) -> "Guest":
        if self._early_twin:
            with if_slow("preparing the twin"):
                self._early_twin.wait()
        return Guest(self.config, self.folder, twin=True, used=self._used)

    def header(self) -> list[str]:
        found = self.description
        return [
            f"image {found.suite} (Python {found.python_version}), backend {found.backend}",
            *header.libraries(found.versions),
        ]

    def start_pytest(self, journal: Journal, **options: Any) -> Process:
        """Run the user's own command there. `options` are those of `Popen`."""
        with pristine.restored(self.config):
            arguments = self._arguments(journal)
            if self._watcher:
                return Forked(self._watcher / ("twin" if self.twin else "s390x"), arguments)
            argv = ["python3", "-Xendian_pytest", *_python_options(), *arguments]
            if journal.orders().trace:
                os.environ["PYTHONHASHSEED"] = _hash_seed()
            if self._prepared:
                self._servers.close()
                self._servers.enter_context(self._prepared.compiler(self.folder))
                return self._prepared.container.popen(self._prepared.launch(argv), **options)
            if self._standing_by:
                launcher, line = self._standing_by
                answer(line, argv)
                return launcher
            return self._start_launcher("run", self._file, *argv, **options)

    def _arguments(self, journal: Journal) -> list[str]:
        """`addopts` and `PYTEST_ADDOPTS` apply again over there."""
        invocation = self.config.invocation_params
        compiler = (self._watcher or self.folder) / COMPILER
        ours = [f"--endian-run={journal.folder}", f"--endian-compiler={compiler}"]
        if not self.config.pluginmanager.has_plugin("endian"):
            # Loaded by module name; the guest's entry point would load it a second time.
            ours += ["-p", "no:endian"]
        ours += [f"-pno:{name}" for name in self.description.foreign_plugins]
        for name in invocation.plugins or ():
            if isinstance(name, str):
                ours += ["-p", name]
        arguments = list(map(str, invocation.args))
        if getattr(self.config.option, "cov_source", None) and journal.orders().records:
            # pytest-cov measures the native run; a second measurement would overwrite its data.
            end = arguments.index("--") if "--" in arguments else len(arguments)
            arguments.insert(end, "--no-cov")
        return ["-m", "pytest", *ours, *arguments]

    def _ask_watcher(self, request: GuestRequest) -> Description:
        assert self._watcher
        address, python = self._watcher / WATCHER, ["python3", *_python_options()]
        if found := ask(address, [request, python, None]):
            return Description(*found)
        built = self._ask(request)
        ask(address, [request, python, str(self._file)])
        return built

    def _ask_to_stand_by(self, request: GuestRequest) -> Description:
        """One launcher describes the guest and then runs it, which saves the start of another."""
        self._file.write_text(json.dumps(request), encoding="ascii")
        ours, theirs = socket.socketpair()
        with theirs:
            shared = theirs.fileno()
            launcher = self._start_launcher("stand-by", self._file, str(shared), pass_fds=[shared])
        self._servers.enter_context(launcher)
        with self._servers.enter_context(ours).makefile("rb") as lines:
            found = json.loads(lines.readline() or "null")
        self._standing_by = (launcher, ours) if found else None
        return Description(*found) if found else self._ask(request)

    def _ask(self, request: GuestRequest) -> Description:
        self._file.write_text(json.dumps(request), encoding="ascii")
        code = wait(self._start_launcher("prepare", self._file, stdin=subprocess.DEVNULL))
        if code == -signal.SIGINT:
            raise KeyboardInterrupt
        if code:
            raise HostError(f"preparing the guest failed ({cause_of_death(code)})")
        answer = json.loads(self._file.read_bytes())
        if "error" in answer:
            error = EndianError(answer["error"])
            error.exit_code = answer["code"]
            raise error
        return Description(*answer["description"])

    def _start_launcher(
        self, verb: str, file: Path, *argv: str, **options: Any
    ) -> "subprocess.Popen[bytes]":
        # -P, so that a file in the user's folder cannot stand in for a module.
        command = [self._python, "-P", "-Wignore", "-c", _LAUNCHER, str(os.getpid())]
        return subprocess.Popen([*command, verb, file, *argv], **options)


def _hash_seed() -> str:
    """Traces can be compared only if sets have one order in them all."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return given if given.isdigit() else "0"


def _python_options() -> list[str]:
    """The options of this interpreter that change what tests see."""
    options = [f"-W{option}" for option in sys.warnoptions]
    options += ["-O"] * sys.flags.optimize + ["-b"] * sys.flags.bytes_warning
    if sys.flags.dev_mode:
        options.append("-Xdev")
    # `python -m pytest` and `python -c` can import from the current folder; `pytest` cannot.
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        options.append("-P")
    return options
