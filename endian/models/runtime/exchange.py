"""Running a model in a worker. Arrays travel as ONNX files, since a pickle would corrupt bfloat16
across byte orders.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx import ModelProto

from endian.core.types import Array
from endian.models.runtime.child import WorkerError
from endian.serialization import open_model
from endian.serialization.model_files import save_model
from endian.serialization.onnx.tensor import write_tensor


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
    """`ask` gives a job to a worker that can see `folder`. `how` goes to `execution.compute`."""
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
    model = ModelProto()
    model.graph.SetInParent()
    for name, array in arrays.items():
        write_tensor(model.graph.initializer.add(name=name), array)
    save_model(model, path)


def read_arrays(path: Path) -> dict[str, Array]:
    with open_model(path) as model:
        return {name: tensor.numpy(copy=True) for name, tensor in model.items()}
