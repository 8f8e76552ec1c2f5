"""The audit targets `nnpa-z16` and `nnpa-z17`: which nodes and weights the accelerator can take."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.version_converter
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto, TypeProto

from endian.core.errors import located
from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.models.bf16 import nnpa_rules
from endian.models.bf16.audit_report import NodeReport, Problem, WeightReport, inside, node_name
from endian.models.bf16.nnpa_rules import Dims
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.typed_nodes import TypedBody, TypedNode
from endian.models.bf16.value_types import to_proto
from endian.models.bf16.weights import Weight, attribute_weights, graph_weights, pieces
from endian.serialization.files.external import ExternalFiles
from endian.serialization.onnx.opsets import opsets_of
from endian.serialization.onnx.tensor import clear_data, read_tensor
from endian.serialization.onnx.traversal import all_graphs, all_nodes, dense_tensors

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
            del converted.graph.value_info[:]  # The converter's own shapes are less exact.
            converted.graph.value_info.extend(model.graph.value_info)
            return converted
    return model


def dims_of(declared: TypeProto) -> Dims:
    if not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim
    return tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims)


# NNPA converts every float to DLFLOAT16, which has 9 fraction bits and no subnormals, and rounds
# ties away from zero. Its pattern for 2**-31 means zero, and that for 2**32 * (1 + 511/512) means
# NaN or infinity.
_FLUSHED_BELOW = 2.0**-31 * (1 + 0.5 / 512)
_OVERFLOWS_FROM = 2.0**32 * (1 + 510.5 / 512)
# The types with values outside DLFLOAT16's range. float16 lies wholly within it.
_WIDER = {ElementType.FLOAT, ElementType.BFLOAT16, ElementType.DOUBLE}


def weights_out_of_range(
    model: ModelProto, files: ExternalFiles, limits: Limits
) -> list[WeightReport]:
    weights = [weight for graph in all_graphs(model, limits) for weight in graph_weights(graph)]
    weights += [weight for node in all_nodes(model, limits) for weight in attribute_weights(node)]
    reports = (_range_of(w, files, limits) for w in weights if w.tensor.data_type in _WIDER)
    return [report for report in reports if report.overflow or report.flushed]


def _range_of(weight: Weight, files: ExternalFiles, limits: Limits) -> WeightReport:
    overflow = flushed = 0
    with located(f"tensor {weight.name!r}"), np.errstate(all="ignore"):
        for values in pieces(weight.tensor, files, limits):
            sizes = np.abs(values.astype(np.float32))
            overflow += int(np.count_nonzero(sizes >= _OVERFLOWS_FROM))
            flushed += int(np.count_nonzero(values[sizes < _FLUSHED_BELOW].astype(np.float64)))
    element = ElementType.of(weight.tensor.data_type)
    return WeightReport(weight.name, element, weight.shape, overflow, flushed)


# Shapes, axes and exponents are no longer than this. Other values do not affect a verdict.
_MOST_ELEMENTS = 64


class _Value(NamedTuple):
    dims: Dims = None
    numbers: list[float] | None = None


class NnpaAudit:
    """Decides where each node would run. This removes the model's large weights, to save memory."""

    def __init__(
        self,
        model: ModelProto,
        inference: TypeInference,
        level: str,
        files: ExternalFiles,
        limits: Limits,
    ) -> None:
        self._model, self._level, self._files, self._limits = model, level, files, limits
        self._inference = inference
        self._calls: dict[tuple[Any, ...], tuple[Problem, ...]] = {}
        for tensor in dense_tensors(model, limits):
            if prod(tensor.dims) > _MOST_ELEMENTS:
                clear_data(tensor)

    def nodes(self) -> list[NodeReport]:
        main = self._inference.main()
        return list(
            self._reports(main, with_shapes(self._model, self._limits).graph, ChainMap(), "")
        )

    def _reports(
        self, body: TypedBody, shaped: GraphProto, outer: ChainMap[str, _Value], prefix: str
    ) -> Iterator[NodeReport]:
        """Report on each node of `body`. `shaped` is a copy of its graph after shape inference."""
        values = (*shaped.value_info, *shaped.output, *shaped.input)
        scope = outer.new_child({value.name: _Value(dims_of(value.type)) for value in values})
        inputs = {value.name for value in shaped.input}
        scope.update(
            (t.name, self._constant(t)) for t in shaped.initializer if t.name not in inputs
        )
        scope.update((s.values.name, _Value(tuple(s.dims))) for s in shaped.sparse_initializer)
        copies = {tuple(node.output): node for node in shaped.node}
        for typed in body.nodes:
            if typed.operator == "Constant":
                scope.update(self._constant_node(typed))
                continue
            name = node_name(typed, prefix)
            given = [scope.get(each, _Value()) for each in typed.node.input]
            yield NodeReport(name, typed.op_type, self._problems(typed, given))
            for attribute, inner in typed.subgraphs:
                attributes = copies.get(tuple(typed.node.output), typed.node).attribute
                graph = next(
                    (each.g for each in attributes if each.name == attribute), GraphProto()
                )
                yield from self._reports(inner, graph, scope, f"{name}::{attribute}::")

    def _problems(self, typed: TypedNode, given: list[_Value]) -> tuple[Problem, ...]:
        shapes = tuple(value.dims for value in given)
        if typed.callee is None:
            return nnpa_rules.judge(typed, self._level, shapes, [value.numbers for value in given])
        assert isinstance(typed.callee.proto, FunctionProto)
        key = typed.callee, shapes, str([value.numbers for value in given])
        if key not in self._calls:
            shaped = with_shapes(self._as_model(typed, typed.callee, shapes), self._limits).graph
            # The arguments are not the graph's inputs here, so that constants among them count.
            del shaped.input[:]
            arguments = ChainMap(dict(zip(typed.callee.proto.input, given, strict=False)))
            reports = self._reports(typed.callee, shaped, arguments, "")
            self._calls[key] = inside(typed.op_type, (p for r in reports for p in r.problems))
        return self._calls[key]

    def _as_model(self, call: TypedNode, body: TypedBody, shapes: tuple[Dims, ...]) -> ModelProto:
        """Wrap a function's body in a model, since shape inference reports only on graphs."""
        assert isinstance(body.proto, FunctionProto)
        model = ModelProto(ir_version=self._model.ir_version)
        functions = self._inference.functions
        model.functions.extend(functions.by_id[key] for key in functions.reachable(body.proto.node))
        for domain, version in body.opsets.items():
            model.opset_import.add(domain=domain, version=version)
        model.graph.node.extend(typed.node for typed in body.nodes)
        for name, value_type, dims in zip(body.proto.input, call.inputs, shapes, strict=False):
            if value_type:
                declared = to_proto(value_type)
                if dims is not None and declared.HasField("tensor_type"):
                    element = declared.tensor_type.elem_type
                    declared = onnx.helper.make_tensor_type_proto(element, dims)
                model.graph.input.add(name=name, type=declared)
        return model

    def _constant_node(self, typed: TypedNode) -> Iterator[tuple[str, _Value]]:
        for name, attribute in zip(typed.node.output, typed.node.attribute, strict=False):
            if attribute.name == "value":
                yield name, self._constant(attribute.t)
            elif attribute.name in ("value_int", "value_float"):
                yield name, _Value((), [attribute.i or attribute.f])
            elif attribute.name in ("value_ints", "value_floats"):
                numbers: list[float] = [*attribute.ints, *attribute.floats]
                yield name, _Value((len(numbers),), numbers)

    def _constant(self, tensor: TensorProto) -> _Value:
        with located(f"tensor {tensor.name!r}"):
            kind = ElementType.of(tensor.data_type).kind
            if prod(tensor.dims) > _MOST_ELEMENTS or kind not in ("float", "int"):
                return _Value(tuple(tensor.dims))
            array = read_tensor(tensor, self._files, self._limits).reshape(-1)
        return _Value(tuple(tensor.dims), array.astype(float if kind == "float" else int).tolist())
