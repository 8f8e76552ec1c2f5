"""Refuse to start the host's programs, where no private binfmt_misc can.

A seccomp filter holds each start of a program until this process has looked at the file:
see seccomp_unotify(2). It stops mistakes, not an adversary.
"""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH113, PTH114, PTH115, PTH116, PTH118, PTH119, PTH123

import errno
import os

from . import REFUSAL, seccomp


def serve(listener: int, allowed: tuple[str, ...], since: float, under_proot: bool) -> None:
    """Let a host program run only if `allowed` names it or its folder, or if it is new.

    A folder ends with a slash. A new program is one that was written after the time `since`.
    """
    find_program = _program_that_proot_checks if under_proot else _program_that_starts
    relative_calls = [seccomp.call_numbers()[name] for name in ("execveat", "faccessat")]
    while True:
        if not (held := seccomp.receive(listener)):
            continue
        (key, pid, call, arguments), refusal = held, 0
        try:
            path = seccomp.path_argument(pid, arguments, 1 if call in relative_calls else 0)
            program, readable = find_program(pid, os.path.join(*path))
            listed = any(program.startswith(a) if a[-1] == "/" else program == a for a in allowed)
            if not listed and _is_for_host(readable) and os.stat(readable).st_ctime < since:
                _tell(pid, REFUSAL.format(program))
                refusal = errno.EACCES
        except OSError as error:
            if error.filename == f"/proc/{pid}/mem" and isinstance(error, PermissionError):
                _tell(pid, "endian: warning: cannot check that a new program is one for s390x")
        seccomp.answer(listener, key, refusal)


def _first_line(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.readline(256)


def _is_for_host(path: str) -> bool:
    """Say whether the file is a little-endian ELF program."""
    start = _first_line(path)
    return start[:4] == b"\x7fELF" and start[5:6] == b"\x01"


def _program_that_starts(pid: int, path: str) -> tuple[str, str]:
    """Follow `#!` lines from `path`, and return the last file as `_resolve` does."""
    for _ in range(5):  # The kernel's own limit.
        program, readable = _resolve(pid, path)
        line = _first_line(readable)
        if line[:2] != b"#!" or not line[2:].split():
            break
        path = os.path.join(f"/proc/{pid}/cwd", os.fsdecode(line[2:].split()[0]))
    return program, readable


def _program_that_proot_checks(pid: int, path: str) -> tuple[str, str]:
    """Return empty paths for proot's own loader, and for a guest that only tests a file."""
    with open(f"/proc/{pid}/status", "rb") as status:
        is_proot = b"\nTracerPid:\t0\n" in status.read()
    if is_proot and not os.path.basename(path).startswith(f"prooted-{pid}-"):
        return _resolve(pid, path)
    return "", ""


def _resolve(pid: int, path: str) -> tuple[str, str]:
    """Return the file's real path in the guest, and a path by which this process can open it.

    The links are followed here, because the kernel would follow absolute ones in our own root.
    """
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
    """Write `message` to the standard error of process `pid`, or else to our own."""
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
