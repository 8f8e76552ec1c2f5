"""An image and a backend: turns a `Launch` into a plan, and the plan into a process."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from endian.qemu import cache, foreground
from endian.qemu.container import fallbacks
from endian.qemu.container.backends import PROGRAM_FOLDERS, choose_backend, guard_obstacle
from endian.qemu.container.launch import Launch, guest_environment
from endian.qemu.container.mounts import SYSTEM, plan_mounts, trusted_certificates
from endian.qemu.container.plan import LaunchPlan, start
from endian.qemu.container.shim import ensure_shim, package_parts
from endian.qemu.container.start_up import ensure_start_up
from endian.qemu.container.workcopy import working_copy
from endian.qemu.images import Image
from endian.qemu.images.bytecode import bytecode_folder
from endian.qemu.images.image import start_up_path
from endian.settings import Settings

# The paths in these variables must be visible in the guest.
_PATH_VARIABLES = ("PYTHONPATH", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# With no container, scripts and `shell=True` start the host's copies of these.
_LAUNCHERS = ("/bin/sh", "/bin/bash", "/usr/bin/env")
_CLOCK_TICK = 0.01  # A file's time may lag the clock by this much.


class Container:
    """Runs commands in `image`. No process of a guest outlives its command or this process."""

    def __init__(self, image: Image, settings: Settings, *, for_build: bool = False) -> None:
        """A container `for_build` may run programs for the host, such as cargo's build scripts."""
        self.image = image
        self.for_build = for_build
        self.settings = settings
        self.backend = choose_backend(image, settings.backend)

    def run(self, launch: Launch) -> int:
        """Run in the foreground, with our streams and signals. A guest killed by N gives -N."""
        sys.stdout.flush()
        sys.stderr.flush()
        return foreground.wait(self.popen(launch))

    def capture(
        self, launch: Launch, *, input: bytes | None = None, **options: Any
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run the command and return its output. `options` are passed to `popen`."""
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        options.setdefault("stderr", subprocess.PIPE)
        with self.popen(launch, stdin=stdin, stdout=subprocess.PIPE, **options) as process:
            try:
                out, err = process.communicate(input)
            except BaseException:
                process.kill()
                raise
        return subprocess.CompletedProcess(list(launch.argv), process.returncode, out, err)

    def popen(self, launch: Launch, **options: Any) -> "subprocess.Popen[bytes]":
        """Start the command. `options` are those of `Popen`, except `cwd` and `env`."""
        return start(self.plan(launch), **options)

    @property
    def native_gap(self) -> str | None:
        """A warning for reports if the guest can run programs for the host, or else None."""
        if not self.image.emulated:
            return None
        # An image with no cross compiler needs no seccomp on these two backends.
        refuses_all = self.backend.name in ("namespace", "proot") and not self.image.host_packages
        if not refuses_all and (reason := guard_obstacle()):
            return f"programs for the host are not refused, as {reason}"
        return None if self.backend.has_root else "the host's sh, bash and env run natively"

    def plan(self, launch: Launch) -> LaunchPlan:
        image, settings = self.image, self.settings
        cwd = (launch.cwd or Path.cwd()).resolve()
        parts = package_parts()
        bytecode, shim = bytecode_folder(image, settings), ensure_shim(image, settings, parts)
        root = None if self.backend.has_root else self._root
        start_up = ensure_start_up(
            image, settings, shim=shim, bytecode=bytecode, packages=launch.packages, root=root
        )
        path = [*launch.path, start_up / "usr/bin"] if root else launch.path
        env = guest_environment(
            replace(launch, cwd=cwd, path=path),
            settings.env,
            architecture=image.architecture,
            bytecode=bytecode,
            shim=shim,
            root=str(root or ""),
        )
        argv = [os.fspath(argument) for argument in launch.argv]
        program = self._find(argv[0], env["PATH"])
        plan = self._guarded(LaunchPlan(program=program, argv=argv, cwd=str(cwd), env=env))
        if root:
            return fallbacks.directly(plan, root, start_up, bytecode)
        wanted = [
            cwd,
            settings.cache_dir,
            settings.project_dir or cwd,
            parts["__init__.py"].parent,
            *parts.values(),
            # Debian's Python reads only dist-packages, so these stay off the guest's sys.path.
            *(Path(entry) for entry in sys.path if entry.endswith("/site-packages")),
            *(Path(entry) for name in _PATH_VARIABLES for entry in env.get(name, "").split(":")),
            *launch.path,
            *launch.binds,
        ]
        pth = start_up_path(image.python_version)
        placed = {Path("/", pth): start_up / pth, **trusted_certificates()}
        if self.backend.name == "proot":
            placed |= launch.replaced
            return fallbacks.under_proot(plan, image, self._root, wanted, placed)
        private = self.backend.name == "namespace" and image.emulated
        return replace(
            plan,
            stage=str(image.folder / "mount"),
            mounts=plan_mounts(image.root, wanted, cache.store(settings), placed, launch.replaced),
            emulator=str(image.emulator) if private else None,
        )

    def _guarded(self, plan: LaunchPlan) -> LaunchPlan:
        """Make the plan refuse the host's programs. The twin does too, so that both fail alike.

        Only the image's own programs are exempt, such as a cross compiler.
        """
        if self.for_build:
            return plan
        image, has_root = self.image, self.backend.has_root
        launchers = () if has_root else tuple(map(os.path.realpath, _LAUNCHERS))
        own = PROGRAM_FOLDERS if has_root else (f"{self._root}/",)
        if not image.emulated:
            since = time.time() - _CLOCK_TICK
            allowed = (*own, *launchers, f"{cache.store(self.settings)}/")
            env = {**plan.env, "ENDIAN_STARTED": str(since)}
            return replace(plan, allowed=allowed, since=since, env=env)
        if self.backend.name == "namespace" and not image.host_packages:
            return replace(plan, only_s390x=True)
        return replace(plan, allowed=(os.path.realpath(image.emulator), *own, *launchers))

    @cached_property
    def _root(self) -> Path:
        """A copy of the image's root, for the backends that cannot mount it read-only."""
        return working_copy(self.image, self.settings, wrapped=not self.backend.has_root)

    def _find(self, command: str, search_path: str) -> str:
        """Look `command` up on the guest's PATH, and return its path in the guest."""
        if "/" in command:
            return command
        for folder in search_path.split(":"):
            path = f"{folder}/{command}"
            in_image = self.backend.has_root and path.split("/")[1] in SYSTEM
            own = Path(f"{self.image.root}{path}")
            on_host = own if in_image and own.parent.is_dir() else Path(path)
            if on_host.is_file():
                return path
        return f"/usr/bin/{command}"


def shell_status(code: int) -> int:
    """Convert a return code to a shell's exit status, which is 128 + N after signal N."""
    return 128 - code if code < 0 else code
