"""A small model with every element type, and every way to store one."""

from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from endian.core.types import Array, ElementType
from endian.serialization import from_array, from_sparse
from endian.serialization.model_files import save_model
from endian.sparse import Coo

# Each sparse tensor's values, the width of its indices, and whether they are linear.
_SPARSE = [
    (ElementType.FLOAT, np.int64, True),
    (ElementType.BFLOAT16, np.int32, True),
    (ElementType.FLOAT16, np.int16, True),
    (ElementType.INT16, np.int8, True),
    (ElementType.INT64, np.int64, False),
]


def sample_values(element: ElementType) -> Array:
    """Three values of `element`, which change if their bytes are reversed."""
    if element is ElementType.STRING:
        return np.array(["big", "", "énd"], object)
    if element.kind == "complex":
        return np.array([1 + 2j, -0.5j, 3], element.dtype)
    if element is ElementType.FLOAT8E8M0:  # This type holds only powers of two.
        return np.array([1, 2, 0.5]).astype(element.dtype)
    middle = 258 if element.bits > 8 else 0
    choices = {"float": [1.5, -2, 0.5], "int": [1, middle, -2], "uint": [1, middle, 3]}
    return np.array(choices.get(element.kind, [True, False, True])).astype(element.dtype)


def write_sample(folder: Path) -> Path:
    path = folder / "sample.onnx"
    save_model(_model(), path, external=True)
    return path


def _model() -> ModelProto:
    tensors = []
    for element in ElementType:
        values, name = sample_values(element), element.name.lower()
        tensors.append(from_array(values, name))
        # The typed fields where a value travels in a slot wider than itself.
        if element.field in ("int32_data", "uint64_data") and element.bits in (16, 32):
            tensors.append(from_array(values, f"{name}_typed", raw=False))
    ramp = np.linspace(-1, 1, 1024).astype(ElementType.BFLOAT16.dtype)
    tensors.append(from_array(ramp, "bfloat16_external"))
    sparse = []
    for element, index_dtype, linear in _SPARSE:
        indices = [1, 4, 11] if linear else [[0, 1], [1, 0], [2, 3]]
        coo = Coo(sample_values(element), indices, (3, 4))
        sparse.append(from_sparse(coo, f"{element.name.lower()}_sparse", index_dtype=index_dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", ["float"], ["y"])],
        "sample",
        [],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [3])],
        tensors,
        sparse_initializer=sparse,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
