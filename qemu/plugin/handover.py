"""Starts the engine from a pytest that the user started, and waits for its exit code.

The engine normally runs the native session in a process of its own, so that nothing of it is left
when the s390x session begins. But plugin objects and `coverage run` live in this process. With
those, the native session runs here.
"""

import os
import socket
import subprocess
import sys
from typing import NoReturn

import pytest

from .invocation import describe
from .protocol import Exited, Forked, decode, send

_MAIN = "from endian.qemu.runners.pytest import main; main()"


class Engine:
    def __init__(self, config: pytest.Config) -> None:
        if sys.platform != "linux":
            raise pytest.UsageError("--endian needs Linux; elsewhere, use `endian image export`")
        objects = not all(isinstance(each, str) for each in config.invocation_params.plugins or ())
        both = config.known_args_namespace.endian == "both"
        if objects and not both:
            message = "plugin objects given to pytest.main() stay on the host; give module names"
            print(f"endian: {message}", file=sys.stderr)
        self._runs_here = both and (objects or "COVERAGE_RUN" in os.environ)
        self._socket, theirs = socket.socketpair()
        sys.stdout.flush()
        with theirs:
            # -P keeps a file in the user's folder from standing in for a module.
            command = [sys.executable, "-P", "-Wignore", "-c", _MAIN, str(theirs.fileno())]
            command += [str(os.getpid()), "attached" if self._runs_here else "detached"]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        send(self._socket.fileno(), describe(config))

    def native_session(self) -> str | None:
        """The folder of the native session, if it is to run in this process."""
        if not self._runs_here:
            return None
        with self._socket.makefile("rb") as lines:
            line = lines.readline()
        if not line:  # The engine has failed, and has said why.
            return None
        send(self._socket.fileno(), Forked(os.getpid()))
        self._keep_exits_from_passing()
        return str(decode(line).folder)

    def wait(self, native_code: int | None = None) -> int:
        from endian.qemu import foreground

        sys.stdout.flush()
        with self._socket:
            if native_code is not None and self._process.poll() is None:
                os._exit = self._exit
                send(self._socket.fileno(), Exited(native_code))
            code = foreground.wait(self._process)
        return 128 - code if code < 0 else code

    def _keep_exits_from_passing(self) -> None:
        """Make `os._exit(0)` in a test fail the run, since it leaves s390x untested."""
        self._exit, pid = os._exit, os.getpid()

        def fail(status: int) -> NoReturn:
            self._exit(1 if status == 0 and os.getpid() == pid else status)

        os._exit = fail
