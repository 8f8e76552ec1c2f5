"""Tracing every path that a process tree opens or looks for, before the kernel acts on it.

A seccomp filter pauses each such call until we have seen it. That needs no privilege, and covers
emulated, native and static programs alike, under proot too. See seccomp_unotify(2).
"""

import ctypes
import fcntl
import os
import re
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

Use = Literal["read", "look", "write"]


class _Call(NamedTuple):
    """The positions of a system call's arguments."""

    path: int
    """Where it is 1, the folder that it is relative to comes first."""
    open_flags: int | None = None
    stat_flags: int | None = None
    reads: bool = False


_LOOK, _LOOK_AT, _EXECVE = _Call(0), _Call(1), _Call(0, reads=True)
_OPENAT, _FSTATAT, _STATX = _Call(1, 2), _Call(1, stat_flags=3), _Call(1, stat_flags=2)
_EVERYWHERE = {437: _Call(1, reads=True), 439: _LOOK_AT}  # openat2, faccessat2
_X86_64 = {
    **dict.fromkeys((4, 6, 21, 80, 89), _LOOK),  # stat, lstat, access, chdir, readlink
    **dict.fromkeys((267, 269), _LOOK_AT),  # readlinkat, faccessat
    2: _Call(0, 1),
    59: _EXECVE,
    257: _OPENAT,
    262: _FSTATAT,
    332: _STATX,
    **_EVERYWHERE,
}
_GENERIC = {
    48: _LOOK_AT,
    49: _LOOK,
    78: _LOOK_AT,  # faccessat, chdir, readlinkat
    56: _OPENAT,
    79: _FSTATAT,
    221: _EXECVE,
    291: _STATX,
    **_EVERYWHERE,
}
# The audit architecture, the number of seccomp itself, and the calls.
_MACHINES = {
    "x86_64": (0xC000003E, 317, _X86_64),
    "aarch64": (0xC00000B7, 277, _GENERIC),
}
_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NEW_LISTENER, _WAIT_KILLABLE, _NO_NEW_PRIVS = 8, 32, 38
_AT_FDCWD, _AT_EMPTY_PATH = 0xFFFFFF9C, 0x1000
_NOTICE, _ANSWER = struct.Struct("=QI4xi12x6Q"), struct.Struct("=QqiI")


class PathListener:
    """Give `attach` to `Popen` as its `preexec_fn`, inside this object's `with`."""

    def __init__(self, record: Callable[[str, Use, int], None]) -> None:
        """`record` gets an absolute path, which may hold `..`, its use, and the process's id."""
        self.complete = False
        """Every call was traced. An old kernel or a sandbox around endian may prevent that."""
        self._record = record
        self._failure: Exception | None = None
        self._ours, self._theirs = socket.socketpair()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        system = os.uname()
        recent = tuple(map(int, re.findall(r"\d+", system.release)[:2])) >= (5, 5)
        self._machine = _MACHINES.get(system.machine) if recent else None
        self._libc = ctypes.CDLL(None)

    def __enter__(self) -> "PathListener":
        self._thread.start()
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._theirs.shutdown(socket.SHUT_WR)
        self._thread.join()
        self._ours.close()
        self._theirs.close()
        if self._failure and not kind:
            raise self._failure

    def attach(self) -> None:
        if not self._machine:
            return
        architecture, seccomp, calls = self._machine
        code = ctypes.create_string_buffer(program := _filter(architecture, calls))
        header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
        self._libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # From Linux 5.19, a signal need not interrupt a call that we are looking at.
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            listener = self._libc.syscall(*map(ctypes.c_long, (seccomp, 1, flags)), header)
            if listener >= 0:
                socket.send_fds(self._theirs, [b"."], [listener])
                return

    def _listen(self) -> None:
        for listener in socket.recv_fds(self._ours, 1, 1)[1]:
            self.complete = True
            with suppress(OSError):  # From Linux 6.6: wake each other on the same core.
                fcntl.ioctl(listener, _SET_FLAGS, 1)
            waiting = select.poll()
            for descriptor in (listener, self._ours):
                waiting.register(descriptor, select.POLLIN)
            try:
                while waiting.poll() == [(listener, select.POLLIN)]:
                    self._answer(listener)
            except Exception as error:
                self._failure = error
            finally:
                os.close(listener)

    def _answer(self, listener: int) -> None:
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):  # The caller was interrupted.
            return
        identity, pid, number, *arguments = _NOTICE.unpack(notice)
        assert self._machine
        call = self._machine[2][number]
        if path := self._path(pid, call, arguments):
            use: Use = "read" if call.reads else "look"
            flags = os.O_PATH if call.open_flags is None else arguments[call.open_flags]
            # A recursive glob tries to list every file, which reads nothing of it.
            in_vain = flags & os.O_DIRECTORY and os.path.isfile(path)  # noqa: PTH113
            if not (flags & os.O_PATH or in_vain):
                use = "write" if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else "read"
            self._record(path, use, pid)
        with suppress(FileNotFoundError):
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(identity, 0, 0, 1))

    def _path(self, pid: int, call: _Call, arguments: list[int]) -> str | None:
        try:
            memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
            try:
                text = os.pread(memory, 256, arguments[call.path])
                text = text if 0 in text else os.pread(memory, 4096, arguments[call.path])
            finally:
                os.close(memory)
            path = os.fsdecode(text.partition(b"\0")[0])
            if not path or path[0] == "/":
                return path
            folder = arguments[0] & 0xFFFFFFFF if call.path else _AT_FDCWD
            link = "cwd" if folder == _AT_FDCWD else f"fd/{folder}"
            return f"{os.readlink(f'/proc/{pid}/{link}')}/{path}"  # noqa: PTH115
        except PermissionError:
            self.complete = False
        except (OSError, OverflowError):
            pass  # The process has died, or the call is about to fail.
        return None


def _filter(architecture: int, calls: dict[int, _Call]) -> bytes:
    """Classic BPF over `struct seccomp_data`: the number at 0, the CPU at 4, arguments from 16."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    for number, call in calls.items():
        body = [notify]
        if call.stat_flags:  # glibc's fstat is one of these with an empty path.
            body[:0] = [
                (_LOAD, 0, 0, 16 + 8 * call.stat_flags),
                (_IF_SET, 0, 1, _AT_EMPTY_PATH),
                allow,
            ]
        steps += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("=HBBI", *step) for step in [*steps, allow])
