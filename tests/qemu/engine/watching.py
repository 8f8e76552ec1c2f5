"""A running `endian test --watch`, steered through a pipe."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from endian.qemu.sandbox.processes import children
from tests.qemu.engine.projects import alive, wait_for

PROMPT = "endian: watching."


class Watching:
    def __init__(self, folder, *arguments, python=sys.executable, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
        variables["OUTSIDE"] = f"{folder} outside"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._seen = 0
        self.process = subprocess.Popen(
            [sys.executable, "-Pm", "endian", "test", "--watch", f"--python={python}", *arguments],
            cwd=folder,
            env={**inherited, **variables, "COLUMNS": "200", **(env or {})},
            **{"stdin": subprocess.PIPE, "stdout": self._log, "stderr": self._log, **options},
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        print(self._unseen())
        with self.process, self._log:
            self.process.terminate()

    def type(self, keys):
        self.process.stdin.write(keys.encode())
        self.process.stdin.flush()

    def next_run(self, keys=""):
        """All output up to the next time that it waits."""
        if keys:
            self.type(keys)
        wait_for(lambda: self._prompted() or self.process.poll() is not None, 390)
        output = self._unseen()
        self._seen += len(output.encode())
        print(output)
        assert PROMPT in output
        return output

    def wait_for_text(self, text):
        wait_for(lambda: text in self._unseen() or self._prompted(), 390)

    def settle(self):
        """Wait until every process is idle."""
        idle = 0
        while idle < 4:
            states = [_state(pid) for pid in self.descendants()]
            idle = 0 if {"R", "D"}.intersection(states) else idle + 1
            time.sleep(0.05)
        self._seen += len(self._unseen().encode())

    def descendants(self):
        found = [self.process.pid]
        for pid in found:
            found += children(pid)
        return list(filter(alive, found[1:]))

    def _prompted(self):
        return PROMPT in "".join(self._unseen().splitlines()[-1:])

    def _unseen(self):
        return os.pread(self._log.fileno(), 1 << 24, self._seen).decode()


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"
