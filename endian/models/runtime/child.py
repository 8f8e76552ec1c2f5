"""Running a worker in a new process, so that a crash in onnxruntime is only a result."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from endian.core.errors import HostError
from endian.core.limits import Limits

WORKER = "endian.models.runtime.worker"


class WorkerError(HostError):
    """The worker ended without a result."""

    def __init__(self, message: str, *, is_crash: bool = False) -> None:
        super().__init__(message)
        self.is_crash = is_crash


@dataclass(frozen=True)
class Loading:
    status: Literal["loads", "fails", "not tried"]
    reason: str = ""


def try_loading(path: Path, limits: Limits) -> Loading:
    """Whether the installed onnxruntime loads a model."""
    if find_spec("onnxruntime") is None:
        return Loading("not tried", "onnxruntime is not installed")
    with TemporaryDirectory(prefix="endian-") as folder:
        try:
            result = ask_worker({"load": str(path.absolute())}, Path(folder), limits)
        except WorkerError as error:
            return Loading("fails" if error.is_crash else "not tried", str(error))
    return Loading("fails", result["error"]) if "error" in result else Loading("loads")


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
        message = f"the process {where} {end} {abs(done.returncode)}: {last}"
        raise WorkerError(message, is_crash=done.returncode < 0)
    result: dict[str, Any] = json.loads(reply.read_bytes())
    return result
