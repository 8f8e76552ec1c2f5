"""Seccomp filters, which decide a system call's fate by its number. See seccomp(2)."""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH123

import ctypes
import errno
import fcntl
import os
import struct

from . import linux

_MACHINES = ("x86_64", "aarch64")
# The numbers of the system calls that the filters name, on each of those machines.
_NUMBERS = {
    "access": (21, None),
    "faccessat": (269, 48),
    "execve": (59, 221),
    "kcmp": (312, 272),
    "sched_setattr": (314, 274),
    "sched_getattr": (315, 275),
    "renameat2": (316, 276),
    "seccomp": (317, 277),
    "getrandom": (318, 278),
    "memfd_create": (319, 279),
    "execveat": (322, 281),
    "userfaultfd": (323, 282),
    "membarrier": (324, 283),
    "mlock2": (325, 284),
    "copy_file_range": (326, 285),
    "preadv2": (327, 286),
    "pwritev2": (328, 287),
    "statx": (332, 291),
    "rseq": (334, 293),
}
# Since Linux 5.1, a new call has the same number on every CPU.
_SHARED_NUMBERS = {
    "pidfd_send_signal": 424,
    "pidfd_open": 434,
    "close_range": 436,
    "pidfd_getfd": 438,
    "epoll_pwait2": 441,
    "futex_waitv": 449,
}
# Every proot knows the calls up to kcmp. These later ones take no path and start no process.
_SAFE_UNDER_PROOT = (
    *("sched_setattr", "sched_getattr", "seccomp", "getrandom", "memfd_create", "userfaultfd"),
    *("membarrier", "mlock2", "copy_file_range", "preadv2", "pwritev2", "rseq"),
    *_SHARED_NUMBERS,
)

# Classic BPF over `struct seccomp_data`. A step is (operation, skip if true, skip if false, value).
Step = tuple[int, int, int, int]
LOAD, IF_EQUAL, IF_SET, _IF_ABOVE, _RETURN = 0x20, 0x15, 0x45, 0x25, 0x06
LOAD_NUMBER = (LOAD, 0, 0, 0)
ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
NOTIFY = (_RETURN, 0, 0, 0x7FC00000)
_NO_SUCH_CALL = (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)
_SET_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _TSYNC_ESRCH, _WAIT_KILLABLE = 4, 8, 16, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD = -100


def call_numbers() -> dict[str, int]:
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(errno.ENOSYS, f"the system calls of {machine} are not known")
    column = _MACHINES.index(machine)
    own = {name: number for name, row in _NUMBERS.items() if (number := row[column])}
    return own | _SHARED_NUMBERS


def hide_calls_from_proot(translated: "tuple[str, ...]") -> None:
    """Make the calls that proot does not know fail with ENOSYS, as on an older kernel.

    proot would pass them on untranslated, so they would see the host's files. After ENOSYS, the C
    library falls back to an older call. Listing the calls that may pass, and not those that may
    not, covers the ones that Linux adds later. `translated` names what this proot knows besides.
    """
    numbers = call_numbers()
    steps = [LOAD_NUMBER, (_IF_ABOVE, 1, 0, numbers["kcmp"]), ALLOW]
    for name in (*_SAFE_UNDER_PROOT, *translated):
        steps += [(IF_EQUAL, 0, 1, numbers[name]), ALLOW]
    steps.append(_NO_SUCH_CALL)
    try:
        _install(steps, _SPEC_ALLOW)
    except OSError:  # That flag only keeps the CPU fast, and needs Linux 4.17.
        _install(steps, 0)


def hold_program_starts(*, under_proot: bool) -> int:
    """Pause each start of a program until the returned listener has answered for it.

    proot replaces the program in `execve` with its own loader. So under proot, the filter holds
    the `access(path, X_OK)` with which proot checks each program and interpreter beforehand.
    """
    numbers = call_numbers()
    steps = [LOAD_NUMBER]
    if under_proot:
        name, mode_argument = ("access", 1) if "access" in numbers else ("faccessat", 2)
        load_mode = load_argument(mode_argument)
        steps += [(IF_EQUAL, 0, 3, numbers[name]), load_mode, (IF_EQUAL, 0, 1, os.X_OK), NOTIFY]
    else:
        for name in ("execve", "execveat"):
            steps += [(IF_EQUAL, 0, 1, numbers[name]), NOTIFY]
    return listen([*steps, ALLOW])


def load_argument(position: int) -> Step:
    return LOAD, 0, 0, 16 + 8 * position


def listen(steps: "list[Step]") -> int:
    """Install a filter, and return a listener for the calls that it holds: seccomp_unotify(2)."""
    # TSYNC_ESRCH has no effect here, but Linux before 5.7 rejects it. That rules out the kernels
    # that cannot let a held call continue, with no need to trust a version string.
    flags = _SPEC_ALLOW | _NEW_LISTENER | _TSYNC_ESRCH
    try:
        return _install(steps, flags | _WAIT_KILLABLE)
    except OSError:  # WAIT_KILLABLE, which keeps signals from interrupting a held call, needs 5.19.
        return _install(steps, flags)


def receive(listener: int) -> "tuple[int, int, int, list[int]] | None":
    """Wait for a held call, and return its key, process, number and arguments.

    Return None if the process was interrupted meanwhile.
    """
    notice = bytearray(80)
    try:
        fcntl.ioctl(listener, _RECEIVE, notice)
    except OSError:
        return None
    key, pid, number, *arguments = struct.unpack("=QI4xi12x6Q", notice)
    return key, pid, number, arguments


def answer(listener: int, key: int, error: int = 0) -> None:
    """Make a held call fail with `error`, or with none, let it continue."""
    response = struct.pack("=QqiI", key, 0, -error, 0 if error else _CONTINUE)
    try:
        fcntl.ioctl(listener, _SEND, response)
    except OSError:  # The process has died.
        return


def path_argument(pid: int, arguments: "list[int]", position: int) -> tuple[str, str]:
    """Return a link in /proc to the folder from which a held call's path starts, and that path.

    If the path's `position` is 1, argument 0 is that folder.
    """
    address = arguments[position] % 2**63
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        text = os.pread(memory.fileno(), 256, address)
        if 0 not in text:
            text = os.pread(memory.fileno(), 4096, address)
    folder = ctypes.c_int(arguments[0]).value if position else _AT_FDCWD
    link = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    return link, os.fsdecode(text.partition(b"\0")[0])


def _install(steps: "list[Step]", flags: int) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    return linux.seccomp(call_numbers()["seccomp"], _SET_FILTER, flags, program)
