"""The audit target `onnx`: what the operator schemas allow, including their function bodies."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import onnx
from onnx import FunctionProto, TypeProto

from endian.models.bf16.audit_report import LOWER, Problem, inside
from endian.models.bf16.functions import bind_attributes
from endian.models.bf16.operators import bf16_slots
from endian.models.bf16.schemas import signature
from endian.models.bf16.type_inference import TypeInference
from endian.models.bf16.typed_nodes import TypedNode, node_key
from endian.models.bf16.value_types import BF16, to_proto
from endian.serialization.onnx.opsets import newest_opset, opsets_of


class SchemaAudit:
    def __init__(self, inference: TypeInference) -> None:
        self._inference = inference
        self._judged: dict[tuple[Any, ...], tuple[Problem, ...]] = {}

    def __call__(self, typed: TypedNode) -> tuple[Problem, ...]:
        if typed.signature is None:
            reason = f"onnx {onnx.__version__} has no schema for {_full_name(typed)}"
            return (Problem((typed.op_type,), "unknown", reason),)
        # A constant or a subgraph is too large for a key, and its type is all that counts.
        is_bulky = typed.subgraphs or typed.operator == "Constant"
        key = (typed.op_type, typed.opset, typed.inputs) if is_bulky else node_key(typed)
        if (key := (*key, typed.outputs)) not in self._judged:
            self._judged[key] = self._with_fixes(typed)
        return self._judged[key]

    def _with_fixes(self, typed: TypedNode) -> tuple[Problem, ...]:
        if not (problems := self._problems(typed, 0)):
            return ()
        later = range((typed.opset or 0) + 1, newest_opset(typed.domain) + 1)
        lowest = next((opset for opset in later if self._passes_at(typed, opset)), None)
        fix = f"move to opset {lowest}, or {LOWER}" if lowest else f"no opset will do: {LOWER}"
        return tuple(replace(problem, fix=fix, lowest_opset=lowest) for problem in problems)

    def _passes_at(self, typed: TypedNode, opset: int) -> bool:
        found = signature(typed.domain, typed.op_type, opset)
        if found is None or (found.schema is not None and found.schema.deprecated):
            return False
        return not self._problems(replace(typed, opset=opset, signature=found), 0)

    def _problems(self, typed: TypedNode, depth: int) -> tuple[Problem, ...]:
        if typed.signature is None:
            return ()
        slots = bf16_slots(typed, typed.signature)
        if refused := [slot for slot in slots if slot.value_type not in slot.parameter.allowed]:
            what = "bfloat16" if refused[0].value_type == BF16 else refused[0].value_type
            names = ", ".join(dict.fromkeys(slot.parameter.name for slot in refused))
            reason = f"{typed.op_type} does not take {what} for {names} at opset {typed.opset}"
            return (Problem((typed.op_type,), "schema", reason),)
        if (function := _function_body(typed)) is None:
            return ()
        # A runtime inlines the body, so its nodes are judged at the caller's opset.
        opsets = opsets_of(function.opset_import) | {typed.domain: typed.opset or 0}
        body = self._inference.function(function, typed.inputs, opsets, depth)
        inner = (each for each in body.walk() if each.uses_bf16)
        return inside(typed.op_type, (p for s in inner for p in self._problems(s, depth + 1)))


def _function_body(typed: TypedNode) -> FunctionProto | None:
    """Return the function that defines the operator, with the node's attributes bound."""
    schema: Any = typed.schema
    if schema is None or typed.subgraphs or not typed.is_complete:
        return None
    serialized = b""
    # Before onnx 1.13, a schema had one body; now it may have one for each opset.
    versioned = hasattr(schema, "get_function_with_opset_version")
    # A builder raises what it likes when a node lacks a shape or an attribute that it wants.
    with suppress(ValueError, RuntimeError, onnx.shape_inference.InferenceError):
        if schema.has_context_dependent_function:
            types = [(to_proto(t) if t else TypeProto()).SerializeToString() for t in typed.inputs]
            context = typed.node.SerializeToString(), types
            if versioned:
                build = schema.get_context_dependent_function_with_opset_version
                serialized = build(
                    _latest(schema.context_dependent_function_opset_versions, typed), *context
                )
            else:
                serialized = schema.get_context_dependent_function(*context)
        elif schema.has_function and versioned:
            serialized = schema.get_function_with_opset_version(
                _latest(schema.function_opset_versions, typed)
            )
        elif schema.has_function:
            serialized = schema.function_body.SerializeToString()
    if not serialized:
        return None
    function = FunctionProto.FromString(serialized)
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    bind_attributes(function, {a.name: a for a in (*defaults, *typed.node.attribute) if a.name})
    return function


def _latest(opsets: list[int], typed: TypedNode) -> int:
    """Choose the opset of the body that applies. onnx 1.20 finds a body only by its exact opset."""
    return max((opset for opset in opsets if opset <= (typed.opset or 0)), default=0)


def _full_name(typed: TypedNode) -> str:
    name = f"{typed.domain}.{typed.op_type}" if typed.domain else typed.op_type
    return (
        f"{name} at opset {typed.opset}" if typed.opset else f"{name}, whose opset is not imported"
    )
