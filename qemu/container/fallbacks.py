"""Plans for hosts that deny user namespaces."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from endian.qemu.container.backends import PROGRAM_FOLDERS, PROOT_VARIABLES, proot_command
from endian.qemu.container.mounts import SYSTEM, host_bundle, host_paths
from endian.qemu.container.plan import LaunchPlan
from endian.qemu.container.workcopy import interpreter, is_python
from endian.qemu.debian.suites import suite_named
from endian.qemu.images import Image

# proot waits for every process, exits as the last one did, and reports a crash as success.
# So a shell reports the command's own status to the supervisor, and then has proot end all.
_REPORTER = """
endian_status=$ENDIAN_STATUS_FILE
unset ENDIAN_STATUS_FILE PROOT_FORCE_FOREIGN_BINARY PROOT_NO_SECCOMP PROOT_TMP_DIR
trap : HUP INT QUIT TERM USR1 USR2
"$@"
echo $? >"$endian_status"
kill -QUIT $PPID
"""


def under_proot(
    plan: LaunchPlan, image: Image, root: Path, wanted: Iterable[Path], placed: Mapping[Path, Path]
) -> LaunchPlan:
    command = [*proot_command(image), "-v", "-1", "-r", str(root), "-w", plan.cwd]
    if image.emulated:
        # proot splits this at spaces, so it is relative to the folder that proot starts in.
        command += ["-q", f"./{image.emulator.name}"]
        # It runs a host-architecture program with the libraries under /host-rootfs. The cross
        # compiler needs its own suite's. "!" binds over a link, and not over its target.
        for name in ("usr", "lib", "lib64"):
            if image.host_packages and (root / name).exists():
                command += ["-b", f"{root / name}:/host-rootfs/{name}!"]
        command += ["-b", f"{image.emulator}:/host-rootfs{image.emulator}!"]
    for path, source in placed.items():
        command += ["-b", f"{source}:{path}"]
    for path in host_paths(image.root, wanted):
        if ":" not in str(path) and os.access(path, os.F_OK):
            command += ["-b", str(path)]
    command += ["-b", f"{root}:{image.root}"]
    argv = [*command, "/bin/sh", "-c", _REPORTER, "endian", plan.program, *plan.argv[1:]]
    # proot runs its loader from this folder. /tmp may be mounted noexec, and a build would take
    # the files there for its inputs.
    temporary = root.parents[2] / "proot"
    temporary.mkdir(exist_ok=True)
    env = {**plan.env, **PROOT_VARIABLES, "PROOT_TMP_DIR": str(temporary)}
    if image.emulated and not image.host_packages:
        # Where seccomp cannot refuse the host's programs, this sends them to qemu, which does.
        env["PROOT_FORCE_FOREIGN_BINARY"] = "1"
    # The guard sees the paths that proot has translated, which are the host's.
    allowed = tuple(f"{root}{path}" if path in PROGRAM_FOLDERS else path for path in plan.allowed)
    return replace(
        plan,
        program=argv[0],
        argv=argv,
        cwd=str(image.folder),
        env=env,
        allowed=allowed,
        under_proot=True,
        translated=suite_named(image.suite).proot_translates,
    )


def directly(plan: LaunchPlan, root: Path, start_up: Path, bytecode: Path) -> LaunchPlan:
    """Plan a run with no container. The guest sees the host's /usr, and finds its own by PATH."""
    # Python names bytecode by its source's whole path, which here starts with one of these.
    for prefix in (root, start_up):
        if not (alias := bytecode / prefix.relative_to("/")).is_symlink():
            alias.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                alias.symlink_to(os.path.relpath(bytecode, alias.parent))

    def own(program: str) -> str:
        return f"{start_up}/usr/bin/python3" if is_python(program) else f"{root}{program}"

    argv = [plan.program, *plan.argv[1:]]
    if not any(map(Path(plan.program).is_relative_to, (root, start_up))):
        if plan.program.startswith(tuple(f"/{name}/" for name in SYSTEM)):
            argv[0] = own(plan.program)
        elif words := interpreter(Path(plan.cwd, plan.program), root):
            argv[:0] = [own(words[0]), *words[1:]]
    bundle = host_bundle()
    trust = {"SSL_CERT_FILE": str(bundle)} if bundle else {}
    return replace(plan, program=argv[0], argv=argv, env={**trust, **plan.env})
