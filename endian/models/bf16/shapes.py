"""Infer as many of a model's shapes as onnx can at a bounded cost."""

from contextlib import suppress
from typing import TypeAlias

import onnx
import onnx.version_converter
from onnx import ModelProto, TypeProto

from endian.core.limits import Limits
from endian.serialization.onnx.opsets import opsets_of
from endian.serialization.onnx.traversal import all_graphs

_MOST_FOLLOWED = 1 << 21
_FOLLOWING_OPSET = 14
_ONNX_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    onnx.version_converter.ConvertError,
    IndexError,
    RuntimeError,
    ValueError,
)
Dims: TypeAlias = tuple[int | str | None, ...] | None
"""A value's dimensions, or None if even its rank is unknown."""


def with_shapes(model: ModelProto, limits: Limits) -> ModelProto:
    """Return `model` with inferred shapes, or with only its declared ones if inference fails."""
    shaped = model
    with suppress(*_ONNX_ERRORS):
        shaped = onnx.shape_inference.infer_shapes(model)
        # Following computed shapes costs onnx memory for every element of every vector.
        values = (
            v for g in all_graphs(shaped, limits) for v in (*g.input, *g.value_info, *g.output)
        )
        lengths = (dims[0] for v in values if (dims := dims_of(v.type)) and len(dims) == 1)
        if sum(abs(size) for size in lengths if isinstance(size, int)) <= _MOST_FOLLOWED:
            shaped = onnx.shape_inference.infer_shapes(_at_newer_opset(model), data_prop=True)
    return shaped


def _at_newer_opset(model: ModelProto) -> ModelProto:
    """Convert `model` to an opset whose Reshape follows a computed shape. Names are kept."""
    opset = opsets_of(model.opset_import).get("", _FOLLOWING_OPSET)
    if opset < _FOLLOWING_OPSET and not model.functions and not model.graph.sparse_initializer:
        with suppress(*_ONNX_ERRORS):
            converted = onnx.version_converter.convert_version(model, _FOLLOWING_OPSET)
            del converted.graph.value_info[:]  # What it inferred on the way is less exact.
            converted.graph.value_info.extend(model.graph.value_info)
            return converted
    return model


def dims_of(declared: TypeProto) -> Dims:
    if not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim
    return tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims)
