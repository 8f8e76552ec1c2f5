"""Lint's findings where a trace cannot see. Lint needs endian's own interpreter, so it is asked."""

import json
import subprocess
import sys
from collections.abc import Sequence

import pytest

from endian.qemu.pytest_runs.launch import pristine
from endian.qemu.pytest_runs.traces.origins import FaultOrigin, converts
from endian.qemu.pytest_runs.traces.steps import TracedStep

_ASK = "from endian.qemu.pytest_runs.traces.linting import main; main()"


class Suspects:
    """Keeps one lint process, which reads each file once. `close` ends it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._process: subprocess.Popen[str] | None = None

    def __call__(self, origin: FaultOrigin | None, steps: Sequence[TracedStep]) -> list[str]:
        """`steps` are all of that test's."""
        others = sorted({name for step in steps for name in step.compiled})
        if origin and origin.step.compiled:
            return self._ask(["compiled", origin.step.compiled, others])
        if origin and origin.is_settled and (origin.certain or converts(origin.step)):
            return []
        ran = {(step.path, step.function) for step in steps if step.owner != "dependency"}
        found = self._ask(["python", sorted(ran)]) if ran else []
        return found or (self._ask(["compiled", others, []]) if others else [])

    def _ask(self, question: object) -> list[str]:
        if self._process is None:
            python = self._config.option.endian_launcher or sys.executable
            command = [python, "-P", "-Wignore", "-c", _ASK, str(self._config.rootpath)]
            with pristine.restored(self._config):
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                )
        print(json.dumps(question), file=self._process.stdin, flush=True)
        for answer in self._process.stdout or ():
            return list(json.loads(answer))
        self.close()
        return ["lint failed, so there are no suspects"]

    def close(self) -> None:
        if self._process:
            self._process.communicate()
            self._process = None
