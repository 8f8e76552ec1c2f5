"""Infer the type of every value in a model, typing a function once for each kind of call.

onnx's own inference is not enough: it says nothing about the inside of a function, and a wrong
shape or an unknown operator stops it. It is only asked about single nodes whose schema leaves a
choice.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, TypeAlias

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, TypeProto

from endian.core.errors import UnsupportedError
from endian.core.limits import Limits
from endian.models.bf16.functions import LocalFunctions, callee_id
from endian.models.bf16.schemas import Signature, signature
from endian.models.bf16.typed_nodes import TypedBody, TypedNode, Types, node_key, one_node_model
from endian.models.bf16.value_types import (
    BF16,
    ValueType,
    element_of,
    from_proto,
    has_bf16,
    names_bf16,
    tensor_of,
)
from endian.serialization.onnx.domains import plain_domain
from endian.serialization.onnx.names import names_in
from endian.serialization.onnx.opsets import Opsets, opsets_of, parameter_at
from endian.serialization.onnx.traversal import implicit_inputs, in_running_order, node_label

Scope: TypeAlias = ChainMap[str, ValueType]

_NESTING = "the nesting of subgraphs and functions"
_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})


class TypeInference:
    """Infers the types of one model. The model is not changed, but the result refers to it."""

    def __init__(self, model: ModelProto, limits: Limits) -> None:
        self._model, self._limits = model, limits
        self.names = names_in(model, limits)
        self.functions = LocalFunctions(model, limits)
        self._opsets = opsets_of(model.opset_import)
        self._callees: dict[tuple[Any, ...], TypedBody] = {}
        self._inferred_by_onnx: dict[tuple[Any, ...], Types] = {}

    def main(self) -> TypedBody:
        return self._graph(self._model.graph, self._opsets, ChainMap(), (), 0)

    def function(
        self, bound: FunctionProto, inputs: Types, opsets: Opsets, depth: int
    ) -> TypedBody:
        """Infer the types in a function whose attributes are already bound."""
        scope: Scope = ChainMap(dict(zip(bound.input, inputs, strict=False)))
        declared = {value.name: value.type for value in getattr(bound, "value_info", ())}
        body = TypedBody(bound, opsets, uses_bf16=any(map(has_bf16, inputs)))
        self._fill(body, scope, declared, depth)
        body.outputs = tuple(scope.get(name) for name in bound.output)
        return body

    def _graph(
        self, graph: GraphProto, opsets: Opsets, outer: Scope, given: Types, depth: int
    ) -> TypedBody:
        own = {tensor.name: tensor_of(tensor.data_type) for tensor in graph.initializer}
        own |= {s.values.name: tensor_of(s.values.data_type) for s in graph.sparse_initializer}
        for index, value in enumerate(graph.input):
            passed = given[index] if index < len(given) else None
            own[value.name] = passed or from_proto(value.type) or own.get(value.name)
        body = TypedBody(graph, opsets, uses_bf16=any(map(has_bf16, own.values())))
        scope = outer.new_child(own)
        self._fill(body, scope, {v.name: v.type for v in (*graph.value_info, *graph.output)}, depth)
        body.outputs = tuple(scope.get(v.name) or from_proto(v.type) for v in graph.output)
        body.uses_bf16 |= any(map(has_bf16, body.outputs))
        return body

    def _fill(
        self, body: TypedBody, scope: Scope, declared: Mapping[str, TypeProto], depth: int
    ) -> None:
        self._limits.check("max_depth", depth, _NESTING)
        own = scope.maps[0]
        for node in in_running_order(list(body.proto.node)):
            domain, op_type = plain_domain(node.domain), node.op_type
            inputs = tuple(own.get(name) or scope.get(name) for name in node.input)
            typed = TypedNode(node, domain, op_type, body.opsets.get(domain), None, inputs)
            found = iter(self._outputs(typed, body.opsets, scope, depth))
            outputs = []
            for name in node.output:
                value_type = next(found, None)
                if value_type is None and name in declared:
                    value_type = from_proto(declared[name])
                if name:
                    own[name] = value_type
                outputs.append(value_type if name else None)
            typed.outputs = tuple(outputs)
            nested = [typed.callee] if typed.callee else [each for _, each in typed.subgraphs]
            typed.uses_bf16 = (
                any(map(has_bf16, (*inputs, *outputs)))
                or any(inner.uses_bf16 for inner in nested)
                or (not typed.callee and any(map(names_bf16, node.attribute)))
            )
            body.uses_bf16 |= typed.uses_bf16
            body.nodes.append(typed)
            for inner in nested:
                # A function that was typed before may now be called from deeper down.
                body.height = max(body.height, inner.height + 1)
                self._limits.check("max_depth", depth + body.height, _NESTING)

    def _outputs(self, typed: TypedNode, opsets: Opsets, scope: Scope, depth: int) -> Types:
        if self.functions.by_id and callee_id(typed.node) in self.functions.by_id:
            if any(has_bf16(scope.get(name)) for name in implicit_inputs(typed.node)):
                raise UnsupportedError(
                    f"{node_label(typed.node)} passes a function a graph that reads bfloat16 from "
                    "outside: inline the function first, with onnx.inliner"
                )
            if (key := node_key(typed)) not in self._callees:
                bound = self.functions.bound(typed.node)
                inner = self._opsets | opsets_of(bound.opset_import)
                self._callees[key] = self.function(bound, typed.inputs, inner, depth + 1)
            typed.callee = self._callees[key]
            return typed.callee.outputs
        typed.signature = signature(typed.domain, typed.op_type, typed.opset)
        if typed.operator == "Constant":
            for attribute in typed.node.attribute:
                if attribute.name in ("value", "sparse_value"):
                    dense = attribute.name == "value"
                    tensor = attribute.t if dense else attribute.sparse_tensor.values
                    return (tensor_of(tensor.data_type),)
        if typed.operator == "Cast":
            return tuple(tensor_of(each.i) for each in typed.node.attribute if each.name == "to")
        if graphs := [each for each in typed.node.attribute if each.HasField("g")]:
            given = _subgraph_inputs(typed)
            typed.subgraphs = [
                (each.name, self._graph(each.g, opsets, scope, given, depth + 1)) for each in graphs
            ]
            if typed.operator in _CONTROL_FLOW:
                return _control_flow_outputs(typed)
        if typed.signature is None:
            return ()
        found = _implied(typed, typed.signature)
        if None in found and typed.schema and not graphs and typed.is_complete:
            if (key := node_key(typed)) not in self._inferred_by_onnx:
                self._inferred_by_onnx[key] = _ask_onnx(typed)
            return tuple(a or b for a, b in zip(found, self._inferred_by_onnx[key], strict=True))
        return found


def _subgraph_inputs(typed: TypedNode) -> Types:
    if typed.operator == "Loop":
        return ("tensor(int64)", "tensor(bool)", *typed.inputs[2:])
    if typed.operator == "Scan":  # Before opset 9, Scan takes the sequence lengths first.
        return typed.inputs[1:] if (typed.opset or 0) < 9 else typed.inputs
    return tuple(map(element_of, typed.inputs)) if typed.operator == "SequenceMap" else ()


def _control_flow_outputs(typed: TypedNode) -> Types:
    first, last = typed.subgraphs[0][1].outputs, typed.subgraphs[-1][1].outputs
    if typed.operator == "If":
        return tuple(a or b for a, b in zip(first, last, strict=False))
    if typed.operator == "SequenceMap":
        return tuple(f"seq({each})" if each else None for each in first)
    return first[1:] if typed.operator == "Loop" else first


def _implied(typed: TypedNode, found: Signature) -> Types:
    """Return the output types that the schema's constraints leave no choice about."""
    chosen: dict[str, str] = {}
    for index, value_type in enumerate(typed.inputs):
        formal = parameter_at(found.inputs, index)
        if value_type and formal and formal.shared and chosen.get(formal.constraint) != BF16:
            chosen[formal.constraint] = value_type
    outputs: list[ValueType] = []
    for index in range(len(typed.node.output)):
        formal = parameter_at(found.outputs, index)
        if formal is None or not formal.shared:
            outputs.append(None)
        elif formal.constraint in chosen:
            outputs.append(chosen[formal.constraint])
        else:
            outputs.append(next(iter(formal.allowed)) if len(formal.allowed) == 1 else None)
    return tuple(outputs)


def _ask_onnx(typed: TypedNode) -> Types:
    try:
        graph = onnx.shape_inference.infer_shapes(one_node_model(typed, onnx.IR_VERSION)).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return (None,) * len(typed.node.output)
    # onnx 1.12 lists what it finds for an untyped output under value_info.
    found = {v.name: t for v in (*graph.output, *graph.value_info) if (t := from_proto(v.type))}
    return tuple(found.get(name) for name in graph.node[0].output)
