"""Tracing every path that a process tree opens or looks for, before the kernel acts on it.

A seccomp filter pauses each such call until we have seen it. That needs no privilege, and covers
emulated, native and static programs alike, under proot too. See seccomp_unotify(2).
"""

import fcntl
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from endian.qemu.sandbox import seccomp
from endian.qemu.sandbox.seccomp import ALLOW, IF_EQUAL, IF_SET, LOAD, LOAD_NUMBER, NOTIFY, Step

Use = Literal["read", "look", "write"]


class _Call(NamedTuple):
    """The positions of a system call's arguments."""

    path: int
    """If this is 1, argument 0 is the folder to which the path is relative."""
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
    **dict.fromkeys((48, 78), _LOOK_AT),  # faccessat, readlinkat
    49: _LOOK,  # chdir
    56: _OPENAT,
    79: _FSTATAT,
    221: _EXECVE,
    291: _STATX,
    **_EVERYWHERE,
}
# Each machine's audit architecture, and its calls.
_MACHINES = {"x86_64": (0xC000003E, _X86_64), "aarch64": (0xC00000B7, _GENERIC)}
_SET_FLAGS, _AT_EMPTY_PATH = 0x40082104, 0x1000


class PathListener:
    """Traces a process's paths. Inside `with`, give `attach` to `Popen` as its `preexec_fn`."""

    def __init__(self, record: Callable[[str, Use, int], None]) -> None:
        """`record` gets an absolute path, which may hold `..`, its use, and the process's id."""
        self.complete = False
        """Every call was traced. An old kernel or a sandbox around endian may prevent that."""
        self._record = record
        self._failure: Exception | None = None
        self._ours, self._theirs = socket.socketpair()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._architecture, self._calls = _MACHINES.get(os.uname().machine, (0, {}))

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
        with suppress(OSError):  # `complete` then stays false.
            listener = seccomp.listen(_filter(self._architecture, self._calls))
            socket.send_fds(self._theirs, [b"."], [listener])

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
        if not (held := seccomp.receive(listener)):
            return
        key, pid, number, arguments = held
        call = self._calls[number]
        if path := self._path(pid, call, arguments):
            use: Use = "read" if call.reads else "look"
            flags = os.O_PATH if call.open_flags is None else arguments[call.open_flags]
            # A recursive glob tries to list every file, which reads nothing of it.
            lists_a_file = flags & os.O_DIRECTORY and os.path.isfile(path)  # noqa: PTH113
            if not (flags & os.O_PATH or lists_a_file):
                use = "write" if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else "read"
            self._record(path, use, pid)
        seccomp.answer(listener, key)

    def _path(self, pid: int, call: _Call, arguments: list[int]) -> str | None:
        try:
            folder, path = seccomp.path_argument(pid, arguments, call.path)
            if not path or path[0] == "/":
                return path
            return f"{os.readlink(folder)}/{path}"  # noqa: PTH115
        except PermissionError:
            self.complete = False
        except (OSError, OverflowError):
            pass  # The process has died, or the call is about to fail.
        return None


def _filter(architecture: int, calls: dict[int, _Call]) -> list[Step]:
    load_architecture = (LOAD, 0, 0, 4)
    steps = [load_architecture, (IF_EQUAL, 1, 0, architecture), ALLOW, LOAD_NUMBER]
    for number, call in calls.items():
        body = [NOTIFY]
        if call.stat_flags:  # glibc's fstat is one of these with an empty path.
            load_flags = seccomp.load_argument(call.stat_flags)
            body = [load_flags, (IF_SET, 0, 1, _AT_EMPTY_PATH), ALLOW, NOTIFY]
        steps += [(IF_EQUAL, 0, len(body), number), *body]
    return [*steps, ALLOW]
