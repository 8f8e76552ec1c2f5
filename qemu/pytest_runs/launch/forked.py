"""A run that is a fork of a warm parent, under `endian test --watch`."""

import json
import os
import select
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.core.errors import HostError

# Where a run asks the watcher for a guest, in the watcher's folder.
WATCHER = "watcher"


class StaleParentError(HostError):
    def __init__(self) -> None:
        super().__init__("the warm interpreter is out of date, so this run starts over")


def ask(address: Path, question: object) -> Any:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(address))
        server.sendall(json.dumps(question).encode() + b"\n")
        return json.loads(server.makefile("rb").readline())


def answer(client: socket.socket, value: object) -> None:
    with client, suppress(ConnectionError):
        client.sendall(json.dumps(value).encode() + b"\n")


class Forked:
    """The part of `Popen` that runs need. `arguments` are those of Python, less its options."""

    def __init__(self, address: Path, arguments: Sequence[str]) -> None:
        self.returncode: int | None = None
        with socket.socket(socket.AF_UNIX) as parent:
            try:
                parent.connect(str(address))
                parent.sendall(json.dumps(list(arguments)).encode() + b"\n")
            except ConnectionError:
                raise StaleParentError from None
            self._answers = parent.makefile("rb", buffering=0)
        self.pid = self._answer()
        if self.pid < 0:
            raise HostError("the warm interpreter has ended")

    def fileno(self) -> int:
        """Readable once the run has ended."""
        return self._answers.fileno()

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not select.select([self], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("pytest", timeout or 0)
            self.returncode = -signal.SIGKILL
            with self._answers:
                self.returncode = self._answer()
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def __enter__(self) -> "Forked":
        return self

    def __exit__(self, *error: object) -> None:
        self._answers.close()

    def _answer(self) -> int:
        line = b""
        with suppress(ConnectionError):
            line = self._answers.readline()
        if line == b"stale\n":
            self._answers.close()
            raise StaleParentError
        return int(line or -signal.SIGKILL)
