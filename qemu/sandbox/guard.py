"""Refuse to start the host's programs, where no private binfmt_misc can.

A seccomp filter holds each `execve` until this process has looked at the file: see
seccomp_unotify(2). It stops mistakes, not an adversary.
"""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH113, PTH114, PTH115, PTH116, PTH118, PTH123

import ctypes
import errno
import fcntl
import os
import struct

from . import REFUSAL, linux

# The numbers of seccomp, execve and execveat.
_CALLS = {
    "x86_64": (317, 59, 322),
    "aarch64": (277, 221, 281),
    "riscv64": (277, 221, 281),
    "ppc64le": (358, 11, 362),
}
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1, 4, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD = -100


def install() -> int:
    """Hold the `execve` calls of all that this process starts. Returns what `serve` takes."""
    system = os.uname()
    release = tuple(int(part.partition("-")[0]) for part in system.release.split(".")[:2])
    if system.machine not in _CALLS or release < (5, 5):
        raise OSError(errno.ENOSYS, "that needs Linux 5.5")
    seccomp, execve, execveat = _CALLS[system.machine]
    steps = [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 2, 0, execve),
        (_IF_EQUAL, 1, 0, execveat),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    flags = _SPEC_ALLOW | _NEW_LISTENER | (_WAIT_KILLABLE if release >= (5, 19) else 0)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    return linux.syscall(seccomp, _SET_FILTER, flags, program)


def serve(listener: int, allowed: tuple[str, ...], since: float) -> None:
    """Let the host's programs run only if `allowed` names them or their folder, or if they are new.

    A folder ends with a slash. A new program is one that was written after `since`.
    """
    while True:
        notice = bytearray(80)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
        except OSError:  # Its process has died.
            continue
        key, pid, _, call, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        try:
            refused = _host_program(pid, _asked_for(pid, call, arguments), allowed, since)
        except OSError as error:
            refused = None
            if error.filename == f"/proc/{pid}/mem" and isinstance(error, PermissionError):
                _tell(pid, "endian: warning: cannot check that a new program is one for s390x")
        if refused:
            _tell(pid, REFUSAL.format(refused))
        answer = (-errno.EACCES, 0) if refused else (0, _CONTINUE)
        try:
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", key, 0, *answer))
        except OSError:
            continue


def _asked_for(pid: int, call: int, arguments: list[int]) -> str:
    folder, address = _AT_FDCWD, arguments[0]
    if call == _CALLS[os.uname().machine][2]:
        folder, address = ctypes.c_int(arguments[0]).value, arguments[1]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        name = os.fsdecode(os.pread(memory.fileno(), 4096, address % 2**63).partition(b"\0")[0])
    start = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    return os.path.join(start, name)


def _host_program(pid: int, path: str, allowed: tuple[str, ...], since: float) -> str | None:
    """The host's program that starting `path` comes to, through any `#!` lines."""
    for _ in range(5):  # The kernel's own limit.
        real, readable = _resolve(pid, path)
        if not os.path.isfile(readable):
            break
        with open(readable, "rb") as file:
            start = file.readline(256)
        if start[:4] == b"\x7fELF" and start[5:6] == b"\x01":
            listed = any(real.startswith(a) if a[-1] == "/" else real == a for a in allowed)
            return None if listed or os.stat(readable).st_ctime >= since else real
        if start[:2] != b"#!" or not start[2:].split():
            break
        path = os.path.join(f"/proc/{pid}/cwd", os.fsdecode(start[2:].split()[0]))
    return None


def _resolve(pid: int, path: str) -> tuple[str, str]:
    """The real path in the guest, and one to open it by. The kernel would follow links in ours."""
    root, done, waiting, followed = f"/proc/{pid}/root", "", path.split("/")[::-1], 0
    while waiting and followed < 40:
        part = waiting.pop()
        if part == "..":
            done = done.rpartition("/")[0]
        elif done == "/proc" and part in ("self", "thread-self"):
            done = f"/proc/{pid}"
        elif part not in ("", "."):
            if not os.path.islink(link := f"{root}{done}/{part}"):
                done = f"{done}/{part}"
                continue
            target, followed = os.readlink(link), followed + 1
            if done.startswith("/proc/") and not any(waiting):  # An open file may have no name.
                return target, link
            done = "" if target.startswith("/") else done
            waiting += target.split("/")[::-1]
    return done, root + done


def _tell(pid: int, message: str) -> None:
    """On the process's own standard error, or else on ours."""
    for path in (f"/proc/{pid}/fd/2", "/proc/self/fd/2"):
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            try:
                os.write(descriptor, os.fsencode(f"{message}\n"))
            finally:
                os.close(descriptor)
        except OSError:
            continue
        return
