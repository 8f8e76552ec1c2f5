"""The `nnpa-*` targets: where each node would run."""

from collections import ChainMap
from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import onnx
import onnx.version_converter
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto

from endian.core.errors import located
from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.models.bf16 import nnpa_rules
from endian.models.bf16.findings import NodeReport, Problem, inside, step_name
from endian.models.bf16.inference import Inference
from endian.models.bf16.shapes import Dims, dims_of, with_shapes
from endian.models.bf16.steps import Body, Step
from endian.models.bf16.value_types import to_proto
from endian.serialization.files.external import ExternalFiles
from endian.serialization.onnx.tensor import clear_data, read_tensor
from endian.serialization.onnx.traversal import dense_tensors

# Shapes, axes and exponents are no longer than this. Other values do not affect a verdict.
_MOST_ELEMENTS = 64


class _Value(NamedTuple):
    dims: Dims = None
    numbers: list[float] | None = None


class Placement:
    """Judges every node of a model. The model loses its large weights, which shapes do not need."""

    def __init__(
        self,
        model: ModelProto,
        inference: Inference,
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
        self, body: Body, shaped: GraphProto, outer: ChainMap[str, _Value], prefix: str
    ) -> Iterator[NodeReport]:
        """`shaped` is a copy of `body`'s graph, after shape inference."""
        values = (*shaped.value_info, *shaped.output, *shaped.input)
        scope = outer.new_child({value.name: _Value(dims_of(value.type)) for value in values})
        inputs = {value.name for value in shaped.input}
        scope.update(
            (t.name, self._constant(t)) for t in shaped.initializer if t.name not in inputs
        )
        scope.update((s.values.name, _Value(tuple(s.dims))) for s in shaped.sparse_initializer)
        copies = {tuple(node.output): node for node in shaped.node}
        for step in body.steps:
            if step.operator == "Constant":
                scope.update(self._constant_node(step))
                continue
            name = step_name(step, prefix)
            given = [scope.get(each, _Value()) for each in step.node.input]
            yield NodeReport(name, step.op_type, self._problems(step, given))
            for attribute, inner in step.subgraphs:
                attributes = copies.get(tuple(step.node.output), step.node).attribute
                graph = next(
                    (each.g for each in attributes if each.name == attribute), GraphProto()
                )
                yield from self._reports(inner, graph, scope, f"{name}::{attribute}::")

    def _problems(self, step: Step, given: list[_Value]) -> tuple[Problem, ...]:
        shapes = tuple(value.dims for value in given)
        if step.callee is None:
            return nnpa_rules.judge(step, self._level, shapes, [value.numbers for value in given])
        assert isinstance(step.callee.proto, FunctionProto)
        key = step.callee, shapes, str([value.numbers for value in given])
        if key not in self._calls:
            shaped = with_shapes(self._as_model(step, step.callee, shapes), self._limits).graph
            # The arguments are not the graph's inputs here, so that constants among them count.
            del shaped.input[:]
            arguments = ChainMap(dict(zip(step.callee.proto.input, given, strict=False)))
            reports = self._reports(step.callee, shaped, arguments, "")
            self._calls[key] = inside(step.op_type, (p for r in reports for p in r.problems))
        return self._calls[key]

    def _as_model(self, call: Step, body: Body, shapes: tuple[Dims, ...]) -> ModelProto:
        """A function's body as a model, since shape inference reports only on graphs."""
        assert isinstance(body.proto, FunctionProto)
        model = ModelProto(ir_version=self._model.ir_version)
        functions = self._inference.functions
        model.functions.extend(functions.by_id[key] for key in functions.reachable(body.proto.node))
        for domain, version in body.opsets.items():
            model.opset_import.add(domain=domain, version=version)
        model.graph.node.extend(step.node for step in body.steps)
        for name, value_type, dims in zip(body.proto.input, call.inputs, shapes, strict=False):
            if value_type:
                declared = to_proto(value_type)
                if dims is not None and declared.HasField("tensor_type"):
                    element = declared.tensor_type.elem_type
                    declared = onnx.helper.make_tensor_type_proto(element, dims)
                model.graph.input.add(name=name, type=declared)
        return model

    def _constant_node(self, step: Step) -> Iterator[tuple[str, _Value]]:
        for name, attribute in zip(step.node.output, step.node.attribute, strict=False):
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
