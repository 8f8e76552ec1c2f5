"""Runs pytest suites. Each machine has one pytest process, which is forked for each session."""

import logging
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from endian.checkout import find_root
from endian.core.errors import EXIT_HOST, EndianError, HostError, needs_extra
from endian.progress import note
from endian.qemu import cache
from endian.qemu.container import Launch, shell_status
from endian.qemu.container.plan import LaunchPlan, start
from endian.qemu.container.shim import package_parts
from endian.qemu.engine.guests import Guest, Guests
from endian.qemu.engine.outcome import INTERRUPTED, ExitStatus
from endian.qemu.engine.run import EndianOptions, SuiteRun
from endian.qemu.engine.sessions import OnTest, SessionResult, TwinKind
from endian.qemu.engine.workspace import Workspace, find_checkout
from endian.qemu.interpreter import Interpreter
from endian.qemu.plugin.protocol import Invocation, Journal, Machine, SessionSpec
from endian.qemu.runners import _compile_service, _pytest_records
from endian.qemu.runners._hangs import HangDetector, native_seconds
from endian.qemu.runners._pytest_process import Preloads, PytestProcess, StalePreloadError
from endian.qemu.runners._pytest_start import BOOTSTRAP, StartOptions, spares
from endian.qemu.sandbox import linux
from endian.settings import load_settings

log = logging.getLogger("endian")
_Key = tuple[Machine, TwinKind]
_NATIVE: _Key = ("native", "first")
_TEMPROOT = "PYTEST_DEBUG_TEMPROOT"


class NotStartedError(Exception):
    """pytest ended before it was set up, as after a usage error. It has said why."""

    def __init__(self, code: int) -> None:
        self.code = code


class PytestRunner:
    """Runs a pytest suite. `command` starts the native pytest, unless `native` is given.

    Under `--watch`, the processes stay for later runs, and `preloads` has what they keep imported.
    """

    name, has_native_run = "pytest", True
    reporting: Mapping[str, Any] = {}

    def __init__(
        self,
        command: Sequence[str],
        start_options: StartOptions,
        *,
        native: PytestProcess | None = None,
        invocation: Invocation | None = None,
        preloads: dict[Machine, Preloads] | None = None,
    ) -> None:
        self._command, self._start_options = command, start_options
        self._is_watched = preloads is not None
        self._preloads = {} if preloads is None else preloads
        self._debugging = not {"--pdb", "--trace"}.isdisjoint(command)
        self._processes: dict[_Key, PytestProcess] = {_NATIVE: native} if native else {}
        self._guest_of: dict[_Key, Guest] = {}
        self._cleanup, self._compiler = ExitStack(), ExitStack()
        self._numbers = count(1)
        self._report_log: Path | None = None
        self._native_seconds: dict[str, float] = {}
        self._expected: set[Machine] = set()
        # Traces can be compared only if sets have the same order in every guest.
        self._hash_seed = str(random.randrange(1, 2**32))
        self._cleanup.callback(self.stop_processes)
        try:
            self._set_up(invocation or self._ask_native())
        except BaseException:
            self.close()
            raise

    def _ask_native(self) -> Invocation:
        process = self._process(_NATIVE)
        if not (invocation := process.invocation()):
            code = process.wait()
            # Only `--version` ends well before pytest has loaded its plugins.
            if code == 0 and {"--version", "-V"}.isdisjoint(self._command):
                raise HostError("pytest ended without loading endian's plugin, so no test ran")
            raise NotStartedError(shell_status(code))
        return invocation

    def _set_up(self, invocation: Invocation) -> None:
        self._invocation, given = invocation, invocation.options
        self.root = Path(invocation.rootpath)
        known = {name: value for name, value in given.items() if name in EndianOptions._fields}
        self.options = EndianOptions(**known, is_listing=not invocation.runs_tests)
        if sys.byteorder == "big" or (self.options.is_listing and self.options.endian == "both"):
            self.options = self.options._replace(endian="native")
        settings = load_settings(
            self.root, image=given["endian_image"], backend=given["endian_backend"]
        )
        ours = (str(BOOTSTRAP), *self._start_options.spares.values())
        path = tuple(entry for entry in invocation.path if entry not in ours)
        host = Interpreter(invocation.prefix, invocation.python_version, path)
        root = find_root(self.root) or self.root
        workspace = Workspace(find_checkout(root), settings)
        self._cleanup.enter_context(closing(workspace))
        in_place = self.options.endian_keep_writes
        self.guests = Guests(settings, root, host, workspace, in_place=in_place)
        # A plugin in the checkout is imported as pytest starts, so each session must start anew.
        installed = [Path(invocation.prefix), *package_parts().values()]
        self._shares_processes = not any(
            file.suffix == ".py"
            and file.is_relative_to(workspace.checkout)
            and not any(map(file.is_relative_to, installed))
            for file in map(Path, invocation.loaded)
        )

    def run_tests(self) -> ExitStatus:
        """Run the user's command once."""
        self._expected.clear()
        self._report_log = None
        if self.options.endian == "big":
            self._stop(_NATIVE)
        overrides = {"failedfirst": True} if self._is_watched else {}
        return SuiteRun(self, self.options._replace(overrides=overrides)).run()

    def settle(self) -> None:
        """Get each machine that the last run used ready for the next."""
        for key in [key for key in self._processes if self._forks(key) and key[1] == "first"]:
            self._process(key)

    def is_current(self) -> bool:
        """Whether the guest still matches the project's settings, packages and builds."""
        return self.options.endian == "native" or self.guests.is_built("s390x")

    def expect(self, machine: Machine) -> None:
        if machine in self._expected or not self._shares_processes:
            return
        self._expected.add(machine)
        if machine == "s390x":
            self._process(("s390x", "first"))
        elif self.guests.is_built("twin"):
            self._process(("twin", "first"))
            if self.options.endian_diagnose in ("lines", "all"):
                self._process(("twin", "second"))

    def run(
        self,
        spec: SessionSpec,
        *,
        on_test: OnTest | None = None,
        seconds: float | None = None,
        twin: TwinKind = "first",
    ) -> SessionResult:
        key, folder = (spec.machine, twin), self.guests.workspace.folder
        if spec.machine != "native" and not self.guests.in_place:
            self.guests.workspace.begin_session()
        process = self._process(key)
        spec = spec._replace(compiler=str(folder / "compiler") if spec.machine == "s390x" else None)
        name = f"{next(self._numbers)}-{spec.machine}"
        with cache.writing(folder):
            journal = Journal.create(folder / "sessions" / name, spec)
        log.info("starting %s", journal.folder.name)
        fork, debugging = self._forks(key), self._debugging
        # A traced test is slower than any limit allows for, unless it is waiting.
        limit = None if spec.trace else self.options.endian_timeout
        hangs = HangDetector(limit, self._native_seconds, rerun=spec.only is not None)
        try:
            result = process.run(
                journal,
                fork=fork,
                on_test=on_test,
                seconds=seconds,
                hangs=hangs,
                debugging=debugging,
            )
        except StalePreloadError:
            note("starting again, since a module that was kept imported would differ now")
            return self.run(spec, on_test=on_test, seconds=seconds, twin=twin)
        if key != _NATIVE:
            self.guests.workspace.empty_temporary_folder(key)
        log.info("%s ended with code %d", journal.folder.name, result.code)
        if spec.machine == "native":
            self._native_seconds = native_seconds(result)
        if spec.output == "log" and journal.report_log.exists():
            self._report_log = journal.report_log
        return result

    def record(self, native: SessionResult, s390x: SessionResult | None) -> None:
        _pytest_records.store_next_run(native, s390x)
        if self._report_log:
            _pytest_records.extend_report_log(native.options["report_log"], self._report_log)

    def stop_processes(self) -> None:
        for key in list(self._processes):
            self._stop(key)

    def close(self) -> None:
        self._cleanup.close()

    def _forks(self, key: _Key) -> bool:
        """Whether sessions are forked. One that is not has the terminal, and gets its Ctrl-C."""
        is_first = key == _NATIVE or (key[0] == "s390x" and self.options.endian == "big")
        return self._shares_processes and (self._is_watched or not is_first)

    def _stop(self, key: _Key) -> None:
        if process := self._processes.pop(key, None):
            process.stop()
        if key[0] == "s390x":
            self._compiler.close()

    def _process(self, key: _Key) -> PytestProcess:
        """A process for the next session on that machine."""
        guest = None if key == _NATIVE else self.guests[key[0]]
        process = self._processes.get(key)
        if not (process and self._guest_of.get(key) is guest and process.is_reusable):
            process = self._start(key, guest)
            # Each time that a preloaded module is refused, there is one less to try.
            while process.preloads.wanted and process.invocation() and not process.is_reusable:
                process = self._start(key, guest)
        return process

    def _start(self, key: _Key, guest: Guest | None) -> PytestProcess:
        self._stop(key)
        options: dict[str, Any] = {}
        if self._is_watched or (guest and self.options.endian != "big"):
            # In a session of its own, it gets Ctrl-C only once: from the engine.
            stdin = None if self._debugging else subprocess.DEVNULL
            options = {"stdin": stdin, "start_new_session": self._is_watched or self._forks(key)}

        def starter(variables: dict[str, str], shared: Sequence[int]) -> "subprocess.Popen[bytes]":
            sys.stdout.flush()
            if guest:
                launch = self._launch(guest, key, variables)
                return guest.container.popen(launch, pass_fds=shared, **options)
            argv, env = self._command, {**os.environ, **self._activation(), **variables}
            plan = LaunchPlan(program=argv[0], argv=argv, cwd=str(Path.cwd()), env=env)
            return start(plan, pass_fds=shared, **options)

        process = self._processes[key] = PytestProcess.start(starter)
        if self._is_watched and key[1] == "first":
            process.preloads = self._preloads.setdefault(key[0], process.preloads)
            process.preload()
        if guest:
            self._guest_of[key] = guest
        if guest and key[0] == "s390x":
            address = str(self.guests.workspace.folder / "compiler")
            Path(address).unlink(missing_ok=True)
            service = _compile_service.serving(guest.container, guest.environment.base, address)
            self._compiler.enter_context(service)
        return process

    def _activation(self) -> dict[str, str]:
        """Return the variables that activate the project's environment under `endian test`."""
        scripts = Path(self._command[0]).parent
        if self._start_options.path or not scripts.with_name("pyvenv.cfg").exists():
            return {}
        path = os.pathsep.join([str(scripts), *os.get_exec_path()])
        return {"PATH": path, "VIRTUAL_ENV": str(scripts.parent)}

    def _launch(self, guest: Guest, key: _Key, variables: dict[str, str]) -> Launch:
        invocation, here = self._invocation, str(Path.cwd())
        # The current folder has the same place on `sys.path` as in the native run.
        start_options = StartOptions(last=self._start_options.last)
        if self._start_options.path and {here, ""}.intersection(self._start_options.path):
            start_options = StartOptions(first=[here])
        if not os.environ.get("PYTHONHASHSEED", "").isdigit():
            variables["PYTHONHASHSEED"] = self._hash_seed
            start_options = start_options._replace(unset=["PYTHONHASHSEED"])
        variables |= self.guests.own_folders(key)
        if "TMPDIR" in variables:
            # `tmp_path` stays in its usual place, where it outlives the run.
            variables[_TEMPROOT] = os.environ.get(_TEMPROOT) or tempfile.gettempdir()
        ours = [f"-pno:{name}" for name in _unwanted(guest, invocation.plugins)]
        python = ["python3", "-Xendian_pytest", *invocation.python_options]
        argv = [*python, *start_options.arguments(), *ours, *invocation.arguments]
        launch = guest.environment.launch(argv, env=variables)
        # Tests may hold paths into the project's own packages, which may lie under /usr.
        sites = [Path(entry) for entry in invocation.path if entry.endswith("/site-packages")]
        launch = replace(launch, binds=[*launch.binds, *sites])
        if key[1] == "emulated":
            launch = self._under_qemu(guest, launch)
        return self.guests.in_workspace(guest.container, launch)

    def _under_qemu(self, twin: Guest, launch: Launch) -> Launch:
        """Run the twin's Python, and each Python that it starts, under qemu for the host's CPU."""
        from endian.qemu.images import host_emulator

        if not twin.container.backend.has_root:
            raise HostError("the direct backend cannot do that")
        emulator = host_emulator(self.guests.settings, self.guests["s390x"].environment.image)
        script = self.guests.workspace.folder / "emulated/python3"
        script.parent.mkdir(exist_ok=True)
        # "$0" keeps `sys.executable` on this script.
        python = f"/usr/bin/python{twin.environment.image.python_version}"
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(emulator))} -0 "$0" {python} "$@"\n')
        script.chmod(0o755)
        return replace(launch, path=[script.parent, *launch.path])


def _unwanted(guest: Guest, native_plugins: Collection[str]) -> list[str]:
    """The guest's plugins that the native pytest has not loaded under the same name."""
    unwanted = [name for name in guest.environment.foreign_plugins if name not in native_plugins]
    # If the plugin was loaded by its module's name, its entry point would load it a second time.
    return unwanted if "endian" in native_plugins else [*unwanted, "endian"]


def for_command(
    python: str, arguments: Sequence[str], preloads: dict[Machine, Preloads] | None = None
) -> PytestRunner:
    """The runner of `endian test`, which brings the plugin to the project's interpreter."""
    # The current folder comes last, so that what works under `pytest` works here, and most of what
    # needs `python -m pytest`.
    last = [] if os.environ.get("PYTHONSAFEPATH") else [str(Path.cwd())]
    spare = spares(load_settings(), arguments)
    options = StartOptions(first=[str(BOOTSTRAP)], last=last, spares=spare)
    return PytestRunner(
        [python, *options.arguments(), "-pendian", *arguments], options, preloads=preloads
    )


def main() -> None:
    """The engine's entry point, when the user has started pytest with `--endian`."""
    descriptor, parent, mode = sys.argv[1:]
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    os.set_inheritable(int(descriptor), False)
    front = PytestProcess(socket.socket(fileno=int(descriptor)))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        invocation = front.invocation()
        if os.getppid() != int(parent) or not invocation:
            sys.exit(INTERRUPTED)
        options = StartOptions(path=invocation.path)
        python = [invocation.executable, *invocation.python_options]
        command = [*python, *options.arguments(), *invocation.arguments]
        native = front if mode == "attached" else None
        runner = PytestRunner(command, options, native=native, invocation=invocation)
        with needs_extra("qemu"), closing(runner):
            code = runner.run_tests().code
    except EndianError as error:
        print(f"endian: {error}", file=sys.stderr)
        code = error.exit_code
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        note(str(error))
        code = EXIT_HOST
    except KeyboardInterrupt:
        code = INTERRUPTED
    sys.exit(code)
