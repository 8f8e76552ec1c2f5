"""Giving a job to a worker in a new process, so that a crash in the runtime is a result."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from endian.core.errors import HostError
from endian.core.limits import Limits

WORKER = "endian.models.runtime.worker"


class WorkerError(HostError):
    """The worker ended without a result."""


def start_here(request: Path, reply: Path) -> "subprocess.CompletedProcess[bytes]":
    command = [sys.executable, "-P", "-m", WORKER, str(request), str(reply)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)


def ask_worker(
    job: dict[str, Any],
    folder: Path,
    limits: Limits,
    start: "Callable[[Path, Path], subprocess.CompletedProcess[bytes]]" = start_here,
    where: str = "here",
) -> dict[str, Any]:
    request, reply = folder / "job.json", folder / "result.json"
    request.write_text(json.dumps(job | {"limits": asdict(limits)}))
    reply.unlink(missing_ok=True)
    done = start(request, reply)
    if not reply.exists():
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        end = "was killed by signal" if done.returncode < 0 else "exited with code"
        raise WorkerError(f"the process {where} {end} {abs(done.returncode)}: {last}")
    result: dict[str, Any] = json.loads(reply.read_bytes())
    return result
