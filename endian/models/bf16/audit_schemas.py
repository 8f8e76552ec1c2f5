"""The `onnx` target: what the operator schemas allow, down through their function bodies."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import onnx
from onnx import FunctionProto, TypeProto

from endian.models.bf16.findings import LOWER, Problem, inside
from endian.models.bf16.functions import bind_attributes
from endian.models.bf16.inference import Inference
from endian.models.bf16.operators import bf16_slots
from endian.models.bf16.schemas import signature
from endian.models.bf16.steps import Step, node_key
from endian.models.bf16.value_types import BF16, to_proto
from endian.serialization.onnx.opsets import newest_opset, opsets_of


class SchemaJudge:
    def __init__(self, inference: Inference) -> None:
        self._inference = inference
        self._judged: dict[tuple[Any, ...], tuple[Problem, ...]] = {}

    def __call__(self, step: Step) -> tuple[Problem, ...]:
        if step.signature is None:
            reason = f"onnx {onnx.__version__} has no schema for {_full_name(step)}"
            return (Problem((step.op_type,), "unknown", reason),)
        # A constant or a subgraph is too large for a key, and its type is all that counts.
        is_bulky = step.subgraphs or step.operator == "Constant"
        key = (step.op_type, step.opset, step.inputs) if is_bulky else node_key(step)
        if (key := (*key, step.outputs)) not in self._judged:
            self._judged[key] = self._with_fixes(step)
        return self._judged[key]

    def _with_fixes(self, step: Step) -> tuple[Problem, ...]:
        if not (problems := self._problems(step, 0)):
            return ()
        later = range((step.opset or 0) + 1, newest_opset(step.domain) + 1)
        lowest = next((opset for opset in later if self._passes_at(step, opset)), None)
        fix = f"move to opset {lowest}, or {LOWER}" if lowest else f"no opset will do: {LOWER}"
        return tuple(replace(problem, fix=fix, lowest_opset=lowest) for problem in problems)

    def _passes_at(self, step: Step, opset: int) -> bool:
        found = signature(step.domain, step.op_type, opset)
        if found is None or (found.schema is not None and found.schema.deprecated):
            return False
        return not self._problems(replace(step, opset=opset, signature=found), 0)

    def _problems(self, step: Step, depth: int) -> tuple[Problem, ...]:
        if step.signature is None:
            return ()
        slots = bf16_slots(step, step.signature)
        if refused := [slot for slot in slots if slot.value_type not in slot.parameter.allowed]:
            what = "bfloat16" if refused[0].value_type == BF16 else refused[0].value_type
            names = ", ".join(dict.fromkeys(slot.parameter.name for slot in refused))
            reason = f"{step.op_type} does not take {what} for {names} at opset {step.opset}"
            return (Problem((step.op_type,), "schema", reason),)
        if (function := _function_body(step)) is None:
            return ()
        # A runtime inlines the body, so its nodes are judged at the caller's opset.
        opsets = opsets_of(function.opset_import) | {step.domain: step.opset or 0}
        body = self._inference.function(function, step.inputs, opsets, depth)
        inner = (each for each in body.walk() if each.touches)
        return inside(step.op_type, (p for s in inner for p in self._problems(s, depth + 1)))


def _function_body(step: Step) -> FunctionProto | None:
    """What the schema defines the operator as, with the node's attributes in place."""
    schema: Any = step.signature and step.signature.schema
    if schema is None or step.subgraphs or not step.is_complete:
        return None
    serialized = b""
    # Before onnx 1.13, a schema had one body; now it may have one for each opset.
    versioned = hasattr(schema, "get_function_with_opset_version")
    # A builder raises what it likes when a node lacks a shape or an attribute that it wants.
    with suppress(ValueError, RuntimeError, onnx.shape_inference.InferenceError):
        if schema.has_context_dependent_function:
            types = [(to_proto(t) if t else TypeProto()).SerializeToString() for t in step.inputs]
            context = step.node.SerializeToString(), types
            if versioned:
                build = schema.get_context_dependent_function_with_opset_version
                serialized = build(
                    _latest(schema.context_dependent_function_opset_versions, step), *context
                )
            else:
                serialized = schema.get_context_dependent_function(*context)
        elif schema.has_function and versioned:
            serialized = schema.get_function_with_opset_version(
                _latest(schema.function_opset_versions, step)
            )
        elif schema.has_function:
            serialized = schema.function_body.SerializeToString()
    if not serialized:
        return None
    function = FunctionProto.FromString(serialized)
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    bind_attributes(function, {a.name: a for a in (*defaults, *step.node.attribute) if a.name})
    return function


def _latest(opsets: list[int], step: Step) -> int:
    """A body serves from its own opset on, but onnx 1.20 finds it only by that very number."""
    return max((opset for opset in opsets if opset <= (step.opset or 0)), default=0)


def _full_name(step: Step) -> str:
    name = f"{step.domain}.{step.op_type}" if step.domain else step.op_type
    return f"{name} at opset {step.opset}" if step.opset else f"{name}, whose opset is not imported"
