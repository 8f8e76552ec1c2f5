"""Where work can be done: on this host, on s390x, or in the s390x image's twin."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from endian.core.byteorder import HOST
from endian.core.errors import HostError
from endian.core.limits import Limits
from endian.models.progress import Progress
from endian.qemu.guest import module_image, run_module
from endian.qemu.settings import Settings

_WORKER = "endian.models.verification.worker"


class Side(Enum):
    HERE = "here"
    BIG = "on s390x"
    TWIN = "in the twin image"


class WorkerError(HostError):
    """The worker ended without a result."""


@dataclass(frozen=True)
class Sides:
    settings: Settings
    limits: Limits
    scratch: Path
    models: Sequence[Path]
    with_runtime: bool
    progress: Progress
    _built: set[Side] = field(default_factory=lambda: {Side.HERE})

    def ask(self, side: Side, job: dict[str, Any], doing: str) -> dict[str, Any]:
        """Do `job` in a new process, so that a crash in the runtime is a result."""
        sets, twin = ["runtime"] if self.with_runtime else [], side is Side.TWIN
        if HOST == "little" and side not in self._built:
            self.progress("")  # A build shows its own.
            module_image(self.settings, sets, twin=twin)
            self._built.add(side)
        self.progress(f"{doing} {side.value}")
        request, reply = self.scratch / "job.json", self.scratch / "result.json"
        request.write_text(json.dumps(job | {"limits": asdict(self.limits)}))
        reply.unlink(missing_ok=True)
        if side is Side.HERE:
            command = [sys.executable, "-P", "-m", _WORKER, str(request), str(reply)]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        else:
            folders = {each.parent for path in self.models for each in (path, path.resolve())}
            done = run_module(
                _WORKER,
                request,
                reply,
                settings=self.settings,
                sets=sets,
                twin=twin,
                binds=[self.scratch, *folders],
            )
        if not reply.exists():
            last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            end = "was killed by signal" if done.returncode < 0 else "exited with code"
            raise WorkerError(f"the process {side.value} {end} {abs(done.returncode)}: {last}")
        result: dict[str, Any] = json.loads(reply.read_bytes())
        if side is Side.BIG and result["host"]["byteorder"] != "big":
            raise HostError(f"the guest is {result['host']['machine']}, which is not big-endian")
        return result
