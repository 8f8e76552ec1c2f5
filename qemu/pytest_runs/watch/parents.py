"""The warm parents, as the watcher keeps them."""

import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from endian.core.errors import EndianError, HostError
from endian.qemu import cache
from endian.qemu.container.plan import LaunchPlan, start
from endian.qemu.container.shim import package_parts
from endian.qemu.environment.survey.changes import state
from endian.qemu.pytest_runs.launch import launcher
from endian.qemu.pytest_runs.launch.request import Description, GuestRequest
from endian.qemu.sandbox.supervisor import children

_SCRIPT = str(Path(__file__).with_name("_endian_parent.py"))
Starter = Callable[..., "subprocess.Popen[bytes]"]


def listen(address: Path) -> socket.socket:
    address.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(address))
    except OSError as error:
        listener.close()
        raise HostError(f"cannot listen at {address}: {error}; set TMPDIR to another") from None
    listener.listen()
    return listener


class WarmParent:
    """One interpreter that listens at `address`, under a supervisor that ends its children."""

    def __init__(self, address: Path, root: Path, *, debugging: bool) -> None:
        self.address = address
        self._root = root
        self._stdin = None if debugging else subprocess.DEVNULL
        self._process: subprocess.Popen[bytes] | None = None
        self._key: object = None
        self._refused = address.with_suffix(".refused")
        self._refused.touch()

    @property
    def ended(self) -> bool:
        """By itself: it found that it was stale, or it crashed."""
        process = self._process
        return process is not None and (process.poll() is not None or not self.address.exists())

    @property
    def idle(self) -> bool:
        """It has imported all that it will. A run that came sooner would cut that short."""
        return self.address.with_suffix(".idle").exists() and not self.ended

    def ensure(self, key: object, starter: Starter, unchanging: Sequence[str] = ()) -> None:
        """`starter` takes Python's arguments, and `Popen`'s options. A new `key` restarts it."""
        if self._process and key == self._key and not self.ended:
            return
        self.stop()
        # endian's own files count as installed, unless they are what is being tested.
        own = [*package_parts().values(), package_parts()["__init__.py"].parent]
        installed = [] if any(p.parent == self._root for p in own) else [f"{p}/" for p in own]
        with listen(self.address) as listener:
            given = [listener.fileno(), str(self.address), str(self._root), installed, unchanging]
            # In a session of its own, so that a run gets Ctrl-C once: from the watcher.
            self._process = starter(
                [_SCRIPT, json.dumps(given)],
                stdin=self._stdin,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self._key = key

    def end_strays(self) -> None:
        """What a run left behind has come to the reaper, whose own child is a fork of it."""
        for reaper in children(self._process.pid) if self._process else ():
            own = _command(reaper)
            while strays := [p for p in children(reaper) if _command(p) not in (own, b"")]:
                for pid in strays:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            self.address.with_suffix(".idle").unlink(missing_ok=True)


def _command(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""


def _identity(prepared: launcher.Prepared) -> object:
    container, environment = prepared.container, prepared.environment
    folders = [container.image.root, environment.base]
    return container.settings, environment.binds, [(each, state(each)) for each in folders]


class Parents:
    """The project's own `python`, and the guests that its runs ask for."""

    def __init__(self, folder: Path, root: Path, python: str, *, debugging: bool) -> None:
        self._folder, self._python = folder, python
        self._all = {
            name: WarmParent(folder / name, root, debugging=debugging)
            for name in ("native", "s390x", "twin")
        }
        self._compiler = ExitStack()
        self._key: object = None
        self._current: GuestRequest | None = None
        self.checkouts: Sequence[Path] = [root]

    def native(self) -> Path:
        def starter(arguments: list[str], **options: Any) -> "subprocess.Popen[bytes]":
            argv, env = [self._python, *arguments], dict(os.environ)
            plan = LaunchPlan(program=self._python, argv=argv, cwd=str(Path.cwd()), env=env)
            return start(plan, **options)

        self._all["native"].ensure(state(self._python), starter)
        return self._all["native"].address

    def guest(
        self, request: GuestRequest, python: Sequence[str], built: str | None
    ) -> Description | None:
        """None if the run must first build the environment, and name the launcher's file."""
        try:
            prepared = launcher.load(Path(built)) if built else launcher.cached(request)
        except EndianError:
            prepared = None
        if not request.twin:
            self._current = request if prepared and not built else None
        if not prepared:
            return None

        def starter(arguments: list[str], **options: Any) -> "subprocess.Popen[bytes]":
            return prepared.container.popen(prepared.launch([*python, *arguments]), **options)

        container, environment = prepared.container, prepared.environment
        key = _identity(prepared)
        parent = self._all["twin" if request.twin else "s390x"]
        if request.twin and built:
            parent.stop()  # It may load only the libraries that were there when it started.
        elif not request.twin:
            container.plan(prepared.launch(python))  # This mends what a cleaner took.
            self.checkouts = list(dict.fromkeys([self.checkouts[0], *environment.binds]))
            self._current = request if not built or launcher.cached(request) else None
            if key != self._key:
                self._compiler.close()
                self._compiler.enter_context(prepared.compiler(self._folder))
                self._key = key
        parent.ensure([key, python], starter, ["/usr/lib/", f"{cache.store(container.settings)}/"])
        return prepared.describe()

    def environment_changed(self) -> bool:
        """Since the last run: a package, a setting, or a file that a build read, wherever it is."""
        if self._current is None:
            return False
        with suppress(EndianError):
            if (prepared := launcher.cached(self._current)) and _identity(prepared) == self._key:
                return False
        self._current = None
        return True

    def guest_is_current(self) -> bool:
        return not self.environment_changed() and self._current is not None

    @property
    def idle(self) -> bool:
        return self._all["native"].idle and self._all["s390x"].idle

    def after_run(self) -> bool:
        """Whether a parent has gone stale, so that the run must be repeated."""
        ended = [parent for parent in self._all.values() if parent.ended]
        for parent in self._all.values():
            parent.stop() if parent in ended else parent.end_strays()
        return bool(ended)

    def stop(self) -> None:
        self._compiler.close()
        for parent in self._all.values():
            parent.stop()
