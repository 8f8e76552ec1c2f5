"""Run jobs in a worker process, so that a crash in onnxruntime is only a result.

Arrays travel as ONNX files, because a pickle would corrupt bfloat16 across byte orders.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from endian.core.errors import HostError
from endian.core.limits import Limits
from endian.core.types import Array
from endian.serialization import open_model

WORKER = "endian.models.runtime.worker"


class WorkerError(HostError):
    """The worker ended without a result."""

    def __init__(self, message: str, *, is_crash: bool = False) -> None:
        super().__init__(message)
        self.is_crash = is_crash


@dataclass(frozen=True)
class Loading:
    """Whether onnxruntime could load a model, and if not, why."""

    status: Literal["loads", "fails", "not tried"]
    reason: str = ""


def try_loading(path: Path, limits: Limits) -> Loading:
    """Return whether the installed onnxruntime loads a model."""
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


@dataclass(frozen=True)
class RunOutcome:
    arrays: dict[str, Array]
    error: str | None = None
    runtime: str | None = None
    """The version of onnxruntime."""


def run_in_worker(
    path: Path,
    feeds: Mapping[str, Array],
    folder: Path,
    ask: Callable[[dict[str, Any]], dict[str, Any]],
    **how: Any,
) -> RunOutcome:
    """Run a model. `ask` sends a job to a worker that sees `folder`; `how` is for `compute`."""
    inputs, outputs = folder / "inputs.onnx", folder / "outputs.onnx"
    write_arrays(inputs, feeds)
    job = {"model": str(path.absolute()), "inputs": str(inputs), "outputs": str(outputs), **how}
    try:
        result = ask({"run": job})
    except WorkerError as error:
        return RunOutcome({}, str(error))
    arrays = {} if "error" in result else read_arrays(outputs)
    return RunOutcome(arrays, result.get("error"), result["runtime"])


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    from onnx import ModelProto  # Importing onnx is slow, and only a run needs it.

    from endian.serialization.model_files import save_model
    from endian.serialization.onnx.tensor import write_tensor

    model = ModelProto()
    model.graph.SetInParent()
    for name, array in arrays.items():
        write_tensor(model.graph.initializer.add(name=name), array)
    save_model(model, path)


def read_arrays(path: Path) -> dict[str, Array]:
    with open_model(path) as model:
        return {name: tensor.numpy(copy=True) for name, tensor in model.items()}
