"""System calls that Python 3.11's `os` lacks."""

import ctypes
import os

CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
MS_RDONLY = 1
MS_REMOUNT = 32
MS_BIND = 4096
MS_REC = 16384
MS_UNBINDABLE = 1 << 17
MS_SLAVE = 1 << 19
MNT_DETACH = 2
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), what)


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "make a user namespace")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    result = _libc.mount(*paths, kind.encode(), ctypes.c_ulong(flags), options.encode() or None)
    _check(result, f"mount {kind or source or target}")


def pivot_into(root: str) -> None:
    """Change the root. Unlike chroot, pivot_root(2) lets the guest make user namespaces."""
    os.chdir(root)
    _check(_libc.pivot_root(b".", b"."), "change the root")
    _check(_libc.umount2(b".", MNT_DETACH), "detach the old root")


def seccomp(number: int, operation: int, flags: int, program: bytes) -> int:
    """Call seccomp(2) by its system call `number`, since the C library has no function for it."""
    words = map(ctypes.c_long, (number, operation, flags))
    _check(result := _libc.syscall(*words, program), "install a seccomp filter")
    return int(result)


def prctl(option: int, value: int) -> None:
    zero = ctypes.c_ulong(0)
    _check(_libc.prctl(option, ctypes.c_ulong(value), zero, zero, zero), "call prctl")
