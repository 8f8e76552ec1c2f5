"""Wait for a process as a shell waits for the one in the foreground."""

import os
import signal
import subprocess
import threading

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def wait(process: "subprocess.Popen[bytes]") -> int:
    """Return the process's exit code. Until it ends, it gets the signals sent to this one."""
    previous = {}
    if os.name == "posix" and threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if number.name in _PASSED_ON and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, lambda sent, _: process.send_signal(sent))
    try:
        with process:
            return process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
