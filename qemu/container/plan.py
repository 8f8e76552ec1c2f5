"""A launch as plain data, and the start of the supervisor process that carries it out."""

import marshal
import math
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from endian.core.errors import HostError
from endian.qemu.container.mounts import Mount

_BOOT = "import sys; sys.path.append(sys.argv.pop()); from sandbox.supervisor import main; main()"


@dataclass(frozen=True, kw_only=True)
class LaunchPlan:
    """The supervisor's instructions. With no `argv`, it only tests that the set-up works."""

    program: str = ""
    argv: Sequence[str] = ()
    cwd: str = "/"
    env: Mapping[str, str] = field(default_factory=dict)
    # An empty folder on which to build the root, in new namespaces. None for no namespaces.
    stage: str | None = None
    mounts: Sequence[Mount] = ()
    emulator: str | None = None  # To register in a private binfmt_misc.
    only_s390x: bool = False  # That binfmt_misc refuses the host's programs.
    # If this is not empty, other programs for the host are refused, unless written after `since`.
    allowed: tuple[str, ...] = ()
    since: float = math.inf
    under_proot: bool = False  # `program` is proot, which starts the guest through a shell.
    translated: tuple[str, ...] = ()  # The newer system calls that this proot knows.


def start(plan: LaunchPlan, **options: Any) -> "subprocess.Popen[bytes]":
    """Return once the guest's program is running. `options` are those of `Popen`."""
    message = vars(plan) | {
        "argv": list(plan.argv),
        "env": dict(plan.env),
        "mounts": [tuple(mount) for mount in plan.mounts],
        "launcher": os.getpid(),
    }
    (plan_reader, plan_writer), (reader, writer) = os.pipe(), os.pipe()
    with os.fdopen(plan_writer, "wb") as file, os.fdopen(reader, "rb") as failure:
        try:
            flags = "-ISB" if sys.dont_write_bytecode else "-IS"
            arguments = [str(plan_reader), str(writer), str(Path(__file__).parent.parent)]
            options["pass_fds"] = (*options.get("pass_fds", ()), plan_reader, writer)
            process = subprocess.Popen([sys.executable, flags, "-c", _BOOT, *arguments], **options)
        finally:
            os.close(plan_reader)
            os.close(writer)
        with suppress(BrokenPipeError), file:  # If the helper has died, its status says so.
            file.write(marshal.dumps(message))
        if reason := failure.read():
            process.communicate()
            raise HostError(os.fsdecode(reason))
    return process
