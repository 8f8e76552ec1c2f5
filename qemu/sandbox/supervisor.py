"""Start a guest, pass signals to it, and see that none of its processes outlives the run.

    launcher -> front -> reaper -> witness -> guest

The front is the process that the launcher knows; it ends as the guest did. The reaper has a
process group of its own, so it survives whatever kills the others, and then ends all that is
left. The witness shares the guest's group: a signal that it receives itself (Ctrl-C) has reached
the guest too, and is not passed on a second time.

Python misses a signal that arrives just before a blocking call such as `time.sleep`, until that
call returns. Emulation makes this likely. So the witness follows SIGINT with some SIGURGs, which
other programs ignore, and which make a guest's Python look at its pending signals.
"""

# Paths are strings here: importing pathlib would double the helper's start-up time.
# ruff: noqa: PTH123

import _thread
import errno
import marshal
import os
import resource
import signal
import sys
import time

from . import ECHO_SECONDS, linux, namespaces, seccomp
from .processes import children, process_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

PASSED_ON = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
# Between our own processes each travels as a real-time signal, to tell it from a direct one.
_RELAYED: dict[int, int] = {
    number: signal.SIGRTMIN + 1 + index for index, number in enumerate(PASSED_ON)
}
_ORIGINAL = {relayed: number for number, relayed in _RELAYED.items()}
_PARENT_DIED = signal.SIGRTMIN
_WATCHED = {*_RELAYED, *_ORIGINAL, _PARENT_DIED, signal.SIGCHLD, signal.SIGALRM}
_WAKE_UPS, _WAKE_UP_SECONDS = 10, 0.5


def main() -> "NoReturn":
    """Run the plan. The arguments are two pipes: one holds it, and one takes a set-up error."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    failure = int(sys.argv[2])
    os.set_inheritable(failure, False)
    with open(int(sys.argv[1]), "rb") as file:
        plan = marshal.load(file)

    parent = plan["launcher"]
    for role in ("front", "reaper", "witness"):
        me = os.getpid()
        if role == "reaper":
            linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        listener = _install_guard(plan, failure) if role == "reaper" and plan["allowed"] else None
        report = None
        if role == "witness" and plan["under_proot"]:
            report, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            plan["env"]["ENDIAN_STATUS_FILE"] = f"/proc/{me}/fd/{writer}"
        if child := os.fork():
            os.close(failure)
            if listener is not None:
                from . import guard

                rules = (plan["allowed"], plan["since"], plan["under_proot"])
                _thread.start_new_thread(guard.serve, (listener, *rules))
            _supervise(role, parent, child, report)
        if listener is not None:
            os.close(listener)
        parent = me
    _become_guest(plan, failure)


def _install_guard(plan: "dict[str, Any]", failure: int) -> int | None:
    """Return the guard's listener. The reaper serves it, as only an ancestor may read memory."""
    try:
        return seccomp.hold_program_starts(under_proot=plan["under_proot"])
    except OSError as error:
        if not plan["argv"]:  # A probe. Its launcher tells the user.
            reason = {
                errno.EINVAL: "it needs Linux 5.7",
                errno.EBUSY: "another program holds the only listener, as under WSL2",
            }.get(error.errno or 0, error.strerror)
            os.write(failure, os.fsencode(f"seccomp cannot pause system calls: {reason}"))
        return None


def _supervise(role: str, parent: int, child: int, report: int | None) -> "NoReturn":
    """Pass signals to the child, and exit as it does.

    With `report`, the child is proot, and a shell under it writes the guest's status to that pipe.
    """
    if role == "reaper":
        os.setpgid(0, 0)
    witnessed: dict[int, float] = {}
    wake_ups_left = 0

    def relay(number: int) -> None:
        if number != signal.SIGALRM:
            os.kill(child, _RELAYED.get(number, number))

    def deliver(number: int) -> None:
        nonlocal wake_ups_left
        if _ORIGINAL.get(number, number) == signal.SIGINT:
            wake_ups_left = _WAKE_UPS
            signal.setitimer(signal.ITIMER_REAL, _WAKE_UP_SECONDS)
        if number == signal.SIGALRM:
            for pid in process_tree(child):
                _send(pid, signal.SIGURG)
            if (wake_ups_left := wake_ups_left - 1) > 0:
                signal.setitimer(signal.ITIMER_REAL, _WAKE_UP_SECONDS)
        elif number in _RELAYED:
            witnessed[number] = time.monotonic()
        elif time.monotonic() > witnessed.get(_ORIGINAL[number], -1e9) + ECHO_SECONDS:
            _send(child if report is None else _traced_guest(child), _ORIGINAL[number])

    status = _wait(parent, child, deliver if role == "witness" else relay)
    if role == "reaper":
        _end_descendants()
    _exit_as(status if report is None else _reported_status(report, status))


def _send(pid: int, number: int) -> None:
    try:  # noqa: SIM105 - importing contextlib would slow each start
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def _traced_guest(proot: int) -> int:
    """Find the guest, which is proot's grandchild or is about to be. proot ignores signals."""
    for _ in range(100):
        for shell in children(proot):
            if guests := children(shell):
                return guests[0]
        time.sleep(0.01)
    return proot


def _reported_status(report: int, proot_status: int) -> int:
    try:
        code = int(os.read(report, 16))
    except (BlockingIOError, ValueError):
        return proot_status or signal.SIGKILL  # With no report, it was no success.
    # A shell gives 128 + N for signal N; the fatal ones end at 15.
    return code - 128 if 128 < code <= 128 + signal.SIGTERM else code << 8


def _wait(parent: int, child: int, on_signal: "Callable[[int], None]") -> int:
    """Return the child's wait status, or that of SIGKILL if the parent dies first."""
    linux.prctl(linux.PR_SET_PDEATHSIG, _PARENT_DIED)
    # The signal also comes when only the thread that started us ends, so ask.
    while os.getppid() == parent:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return status
        if pid == 0:
            number = signal.sigwait(_WATCHED)
            if number not in (_PARENT_DIED, signal.SIGCHLD):
                on_signal(number)
    return signal.SIGKILL


def _end_descendants() -> None:
    """Kill children until none is left. That reaches every descendant, as we adopt orphans."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in children(os.getpid()):
                    os.kill(pid, signal.SIGKILL)
                os.waitpid(-1, 0)
    except (ChildProcessError, PermissionError):
        return


def _exit_as(status: int) -> "NoReturn":
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
    os._exit(os.WEXITSTATUS(status))


def _become_guest(plan: "dict[str, Any]", failure: int) -> "NoReturn":
    try:
        if plan["stage"]:
            namespaces.enter(plan["stage"], plan["mounts"], plan["emulator"], plan["only_s390x"])
        if plan["under_proot"]:
            seccomp.hide_calls_from_proot(plan["translated"])
        os.chdir(plan["cwd"])
    except OSError as error:
        what = error.filename or "set up the container"
        what = f"open {what}" if what.startswith("/") else what
        os.write(failure, os.fsencode(f"cannot {what}: {error.strerror}"))
        os._exit(1)
    if not plan["argv"]:  # A probe.
        os._exit(0)
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        os.execve(plan["program"], plan["argv"], plan["env"])
    except OSError as error:
        os.write(2, os.fsencode(f"endian: cannot run {plan['program']}: {error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)  # As a shell does.
