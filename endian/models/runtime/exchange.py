"""Arrays between hosts, as ONNX files. A pickle would corrupt bfloat16 across byte orders."""

from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from endian.core.types import Array
from endian.serialization import open_model
from endian.serialization.model_files import save_model
from endian.serialization.onnx.tensor import write_tensor


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    model = ModelProto()
    model.graph.SetInParent()
    for name, array in arrays.items():
        write_tensor(model.graph.initializer.add(name=name), array)
    save_model(model, path)


def read_arrays(path: Path) -> dict[str, Array]:
    with open_model(path) as model:
        return {name: tensor.numpy(copy=True) for name, tensor in model.items()}
