"""Enter a user and mount namespace whose root is made from a list of mounts."""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH102, PTH103, PTH110, PTH112, PTH119, PTH120, PTH123, PTH211

import os

from . import REFUSAL, linux

# An ELF64 big-endian executable or shared object whose e_machine is 22, EM_S390.
S390X_MAGIC = bytes.fromhex("7f454c46 020201 00 0000000000000000 0002 0016")
_S390X_MASK = bytes.fromhex("ffffffff ffffff 00 ffffffffffffffff fffe ffff")

# A remount in a user namespace must repeat these. statvfs gives them with mount's own values.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC if hasattr(os, "ST_NODEV") else 0


def enter(
    stage: str, mounts: list[tuple[str, str, str]], emulator: str | None, only_s390x: bool
) -> None:
    """Build the root on `stage`, which is any empty folder, and move this process into it.

    An `emulator` then runs every s390x program. With `only_s390x`, no other program runs.
    """
    uid, gid = os.geteuid(), os.getegid()
    # Only a namespace's root may write to its binfmt_misc.
    if uid == 0:
        _unshare_as_root()
    else:
        _unshare(f"0 {uid} 1", f"0 {gid} 1")
    linux.mount("", "/", flags=linux.MS_REC | linux.MS_SLAVE)
    linux.mount("tmpfs", stage, "tmpfs", options="mode=755")
    linux.mount("", stage, flags=linux.MS_UNBINDABLE)  # Or a bind of its parent would copy it.
    if emulator:
        _register(f"{stage}/.binfmt_misc", emulator)
        if only_s390x:
            _refuse_host_programs(stage, emulator)
    for kind, source, target in mounts:
        _apply(kind, source, stage + target)
    for target in (*(target for kind, _, target in mounts if kind == "folder"), ""):
        _make_read_only(stage + target)
    linux.pivot_into(stage)
    if uid != 0:
        # Back to the user's own id. A child namespace uses its parent's binfmt_misc.
        _unshare(f"{uid} 0 1", f"{gid} 0 1")


def _write(path: str, content: str | bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, os.fsencode(content))
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"write {os.path.basename(path)}") from None
    finally:
        os.close(descriptor)


def _unshare(uid_map: str, gid_map: str) -> None:
    linux.unshare(linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
    _map_self(uid_map, gid_map)


def _map_self(uid_map: str, gid_map: str) -> None:
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", uid_map)
    _write("/proc/self/gid_map", gid_map)


def _unshare_as_root() -> None:
    """Map every id, so that root keeps access to all files. That takes a process outside."""
    pid, gid = os.getpid(), os.getegid()
    unshared, signal_unshared = os.pipe()
    if (helper := os.fork()) == 0:
        status = 1
        try:
            os.close(signal_unshared)
            if os.read(unshared, 1):
                for name in ("uid_map", "gid_map"):
                    with open(f"/proc/self/{name}", "rb") as file:
                        ranges = [line.split() for line in file]
                    identity = b"".join(b"%s %s %s\n" % (n, n, count) for n, _, count in ranges)
                    _write(f"/proc/{pid}/{name}", identity)
                status = 0
        finally:
            os._exit(status)
    try:
        linux.unshare(linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
        os.write(signal_unshared, b".")
    finally:
        os.close(signal_unshared)
        os.close(unshared)
        failed = os.waitpid(helper, 0)[1]
    if failed:
        _map_self("0 0 1", f"0 {gid} 1")


def _register(folder: str, emulator: str) -> None:
    """Register the emulator in a private binfmt_misc. Linux before 6.7 refuses the mount."""
    os.mkdir(folder)
    linux.mount("binfmt_misc", folder, "binfmt_misc")
    # F opens the emulator now, so it need not be in the root; P keeps argv[0].
    _add_handler(folder, "s390x", S390X_MAGIC, _S390X_MASK, f"{emulator}:FP")


def _add_handler(folder: str, name: str, magic: bytes, mask: bytes, handler: str) -> None:
    texts = ("\\x" + each.hex(" ").replace(" ", "\\x") for each in (magic, mask))
    _write(f"{folder}/register", f":{name}:M::{':'.join(texts)}:{handler}")


def _refuse_host_programs(stage: str, emulator: str) -> None:
    """Hand every little-endian program but the emulator to a script that says why it cannot run.

    A rule cannot make an exception. So there is one for each bit by which a program's header may
    differ from the emulator's, in its entry point or in the offset of its sections.
    """
    with open(f"{stage}/.refuse", "w") as script:
        os.fchmod(script.fileno(), 0o755)
        script.write(f'#!/bin/sh\nprintf "{REFUSAL.format("%s")}\\n" "$1" >&2\nexit 126\n')
    with open(emulator, "rb") as file:
        header = file.read(64)
    for offset in (24, 25, 40, 41, 42):
        for bit in (1 << shift for shift in range(8)):
            magic = b"\x7fELF\0\1".ljust(offset, b"\0") + bytes([~header[offset] & bit])
            mask = b"\xff\xff\xff\xff\0\xff".ljust(offset, b"\0") + bytes([bit])
            _add_handler(f"{stage}/.binfmt_misc", f"host-{offset}-{bit}", magic, mask, "/.refuse:")


def _apply(kind: str, source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if kind == "link":
        os.symlink(source, target)
        return
    if kind == "folder" or os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
    if kind == "folder":
        linux.mount("tmpfs", target, "tmpfs", options="mode=755")
        return
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)
    if kind == "read-only":
        _make_read_only(target)


def _make_read_only(target: str) -> None:
    kept = os.statvfs(target).f_flag & _LOCKED_FLAGS
    linux.mount("", target, flags=linux.MS_REMOUNT | linux.MS_BIND | linux.MS_RDONLY | kept)
