"""An image and a backend: turns a `Launch` into a plan, and the plan into a process."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from endian.qemu import cache
from endian.qemu.container.backends import choose_backend
from endian.qemu.container.launch import Launch, guest_environment
from endian.qemu.container.mounts import SYSTEM, plan_mounts
from endian.qemu.container.plan import LaunchPlan, start
from endian.qemu.container.shim import ensure_shim, package_parts
from endian.qemu.images import Image
from endian.qemu.images.bytecode import bytecode_folder
from endian.qemu.settings import Settings


class Container:
    """Runs commands in `image`. No process of a guest outlives its command or this process."""

    def __init__(self, image: Image, settings: Settings) -> None:
        self.image = image
        self.settings = settings
        self.backend = choose_backend(image, settings.backend)

    def run(self, launch: Launch) -> int:
        """Run in the foreground, with our streams and signals. A guest killed by N gives -N."""
        sys.stdout.flush()
        sys.stderr.flush()
        with self.popen(launch) as process, _passing_signals_to(process):
            return process.wait()

    def capture(
        self,
        launch: Launch,
        *,
        input: bytes | None = None,
        merge_stderr: bool = False,
        timeout: float | None = None,
    ) -> "subprocess.CompletedProcess[bytes]":
        with self.popen(
            launch,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
        ) as process:
            try:
                out, err = process.communicate(input, timeout)
            except BaseException:
                process.kill()
                raise
        return subprocess.CompletedProcess(list(launch.argv), process.returncode, out, err)

    def popen(self, launch: Launch, **options: Any) -> "subprocess.Popen[bytes]":
        """`options` are those of `Popen`, less `cwd` and `env`."""
        return start(self.plan(launch), **options)

    def plan(self, launch: Launch) -> LaunchPlan:
        image, settings = self.image, self.settings
        cwd = (launch.cwd or Path.cwd()).resolve()
        parts = package_parts()
        bytecode = bytecode_folder(image, settings)
        env = guest_environment(
            replace(launch, cwd=cwd),
            settings.env,
            architecture=image.architecture,
            bytecode=bytecode,
            shim=ensure_shim(image, settings, parts),
            root="" if self.backend.has_root else str(self._root),
        )
        argv = [os.fspath(argument) for argument in launch.argv]
        plan = LaunchPlan(
            program=self._find(argv[0], env["PATH"]), argv=argv, cwd=str(cwd), env=env
        )
        wanted = [
            cwd,
            settings.cache_dir,
            settings.project_dir or cwd,
            parts["__init__.py"].parent,
            *parts.values(),
            # Debian's Python reads only dist-packages, so these stay off the guest's sys.path.
            *(Path(entry) for entry in sys.path if entry.endswith("/site-packages")),
            *map(Path, env["PYTHONPATH"].split(":")),
            *launch.path,
            *launch.binds,
        ]
        if self.backend.name in ("proot", "direct"):
            from endian.qemu.container import fallbacks

            if self.backend.has_root:
                return fallbacks.under_proot(plan, image, self._root, wanted)
            return fallbacks.directly(plan, self._root, bytecode)
        private = self.backend.name == "namespace" and image.emulated
        return replace(
            plan,
            stage=str(image.folder / "mount"),
            mounts=plan_mounts(image.root, wanted, cache.store(settings)),
            emulator=str(image.emulator) if private else None,
        )

    @cached_property
    def _root(self) -> Path:
        """With no namespaces nothing can be mounted read-only, so those backends use a copy."""
        from endian.qemu.container.workcopy import working_copy

        return working_copy(self.image, self.settings, wrapped=not self.backend.has_root)

    def _find(self, command: str, search_path: str) -> str:
        """The path by which the guest knows `command`."""
        if "/" in command:
            return command
        for folder in search_path.split(":"):
            path = f"{folder}/{command}"
            in_image = self.backend.has_root and path.split("/")[1] in SYSTEM
            own = Path(f"{self.image.root}{path}")
            if own.is_file() if in_image and own.parent.is_dir() else Path(path).is_file():
                return path
        return f"/usr/bin/{command}"


def shell_status(code: int) -> int:
    """What `Container.run` returned, with a signal as a shell reports it."""
    return 128 - code if code < 0 else code


@contextmanager
def _passing_signals_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    names = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
    if threading.current_thread() is not threading.main_thread():
        names = ()  # type: ignore[assignment]
    previous = {
        number: signal.signal(number, lambda number, frame: process.send_signal(number))
        for number in map(signal.Signals.__getitem__, names)
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
