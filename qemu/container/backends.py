"""The ways to run an image, best first, and which of them this host allows."""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.container.mounts import Mount
from endian.qemu.container.plan import LaunchPlan, start
from endian.qemu.images import Image
from endian.qemu.images.image import tool_command
from endian.qemu.machine import text_if_readable

PROOT_VARIABLES = {
    # With its seccomp shortcut, proot's loader fails on recent kernels.
    "PROOT_NO_SECCOMP": "1",
    # proot imitates brk. Where qemu's heap grows in small steps, up to 2% of its starts abort.
    "MALLOC_TOP_PAD_": str(32 << 20),
}

# Where an image keeps its own programs. With a cross compiler, some of them are for the host.
PROGRAM_FOLDERS = ("/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/libexec/")

_HANDLERS = Path("/proc/sys/fs/binfmt_misc")
# How binfmt_misc shows an enabled handler for s390x's ELF header. Without the flag F, the kernel
# would look for the emulator inside the guest's root.
_S390X_HANDLER = re.compile(r"enabled\n.*\nflags: \w*F.*\nmagic 7f454c460202\w*00020016\n", re.S)


@dataclass(frozen=True)
class Backend:
    name: str
    summary: str
    has_root: bool = True  # The image is at /, so programs that name absolute paths work.


ALL = (
    Backend("namespace", "user namespace with a private binfmt_misc"),
    Backend("host-binfmt", "user namespace with the host's s390x handler"),
    Backend("proot", "proot, with no namespaces"),
    Backend("direct", "qemu alone, with no container", has_root=False),
)


def choose_backend(image: Image, wanted: str) -> Backend:
    reasons = []
    for backend in ALL:
        if wanted in ("auto", backend.name):
            if (reason := obstacle(backend.name, image)) is None:
                return backend
            reasons.append(f"the {backend.name} backend cannot run here: {reason}")
    hint = "" if wanted == "auto" else "; the backend `auto` picks one that can"
    raise HostError("\n".join(reasons) + hint)


def obstacle(name: str, image: Image | None) -> str | None:
    """Say why this host cannot use the backend and what to change, or return None if it can.

    With no image, only what the kernel allows is tried.
    """
    emulated = image is None or image.emulated
    if name in ("namespace", "host-binfmt"):
        if name == "host-binfmt" and emulated and not _host_has_handler():
            return "the host has no s390x handler with the F flag; install qemu-user-static"
        return _namespace_obstacle(private_binfmt=name == "namespace" and emulated)
    if image is None:
        return None
    if name == "proot":
        if not (image.tools / "usr/bin/proot").exists():
            return f"Debian {image.suite} has no proot for {image.host}"
        if reason := _setup_failure(LaunchPlan(under_proot=True)):
            return f"{reason}; without one, proot would show the host's files"
        loader = tool_command(image.tools, image.host, Path())[0]
        if reason := _command_failure(*proot_command(image), loader, "--version"):
            return f"proot fails ({reason}); allow ptrace"
    elif emulated and (reason := _command_failure(str(image.emulator), "--version")):
        return f"the emulator fails ({reason}); the cache must allow programs to run"
    return None


@cache
def guard_obstacle() -> str | None:
    """Say why seccomp cannot pause system calls on this host, or return None if it can."""
    return _setup_failure(LaunchPlan(allowed=("/",)))


def _setup_failure(plan: LaunchPlan) -> str | None:
    try:
        start(plan).wait()
    except HostError as error:
        return str(error)
    return None


def proot_command(image: Image) -> list[str]:
    return tool_command(image.tools, image.host, image.tools / "usr/bin/proot")


@cache
def _namespace_obstacle(*, private_binfmt: bool) -> str | None:
    # Any folder will do as the stage, and any program as the emulator: nothing is run.
    plan = LaunchPlan(stage="/sys", mounts=[Mount("bind", "/proc", "/proc")])
    reason = _setup_failure(replace(plan, emulator="/proc/self/exe") if private_binfmt else plan)
    if reason is None:
        return None
    if "binfmt_misc" in reason or "register" in reason:
        return f"{reason}; a private binfmt_misc needs Linux 6.7 and that module loaded"
    return f"{reason}; {_namespace_remedy()}"


def _namespace_remedy() -> str:
    for name, blocking, allowing in (
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ):
        if text_if_readable(Path("/proc/sys", *name.split("."))).strip() == blocking:
            return f"allow user namespaces with `sudo sysctl {name}={allowing}`"
    return "allow user namespaces (Docker's default seccomp profile denies them)"


def _host_has_handler() -> bool:
    if text_if_readable(_HANDLERS / "status").strip() != "enabled":
        return False
    return any(_S390X_HANDLER.match(text_if_readable(path)) for path in _HANDLERS.iterdir())


@cache
def _command_failure(*command: str) -> str | None:
    """Run the command, and return the first line of its error, or None if it succeeds."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    try:
        done = subprocess.run(
            command,
            env=env | PROOT_VARIABLES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return getattr(error, "strerror", "it hangs")
    lines = done.stderr.decode(errors="replace").splitlines() or [f"exit {done.returncode}"]
    return lines[0] if done.returncode else None
