"""A model's graphs and functions with a type on every value: what `inference` makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from endian.models.bf16.functions import callee_id
from endian.models.bf16.schemas import Signature
from endian.models.bf16.value_types import ValueType, to_proto
from endian.serialization.onnx.opsets import Opsets

Types: TypeAlias = tuple[ValueType, ...]


@dataclass(slots=True, eq=False)
class Step:
    """A node, with the types that flow through it."""

    node: NodeProto
    domain: str
    op_type: str
    opset: int | None
    signature: Signature | None
    inputs: Types
    outputs: Types = ()
    subgraphs: Sequence[tuple[str, "Body"]] = ()
    """Each with its attribute's name."""
    callee: "Body | None" = None
    touches: bool = False
    """Whether bfloat16 enters it, leaves it or is used inside it."""

    @property
    def operator(self) -> str:
        """The operator's name if it is a standard one, and otherwise empty."""
        return "" if self.domain or self.callee else self.op_type

    @property
    def is_complete(self) -> bool:
        """Whether its inputs are there, and typed. onnx's C++ code takes that for granted."""
        schema = self.signature and self.signature.schema
        given = (t for name, t in zip(self.node.input, self.inputs, strict=True) if name)
        needed = schema.min_input if schema else 0
        return all(given) and len(self.inputs) >= needed and all(self.inputs[: min(needed, 1)])


@dataclass(slots=True, eq=False)
class Body:
    """A graph of the model, or a copy of a function that is bound for one kind of call."""

    proto: GraphProto | FunctionProto
    opsets: Opsets
    steps: list[Step] = field(default_factory=list)
    """In running order."""
    outputs: Types = ()
    touches: bool = False
    height: int = 0
    """How deep subgraphs and functions nest in it."""

    def walk(self) -> Iterator[Step]:
        """Its steps, and those of its subgraphs."""
        for step in self.steps:
            yield step
            for _, inner in step.subgraphs:
                yield from inner.walk()


def one_node_model(step: Step, ir_version: int) -> ModelProto:
    """`step` alone, with its inputs typed and its outputs not."""
    model = ModelProto(ir_version=ir_version)
    model.opset_import.add(domain=step.domain, version=step.opset)
    model.graph.name = "node"
    node = model.graph.node.add(
        op_type=step.op_type, domain=step.domain, attribute=step.node.attribute
    )
    for index, value_type in enumerate(step.inputs):
        node.input.append(f"in{index}" if value_type else "")
        if value_type:
            model.graph.input.add(name=f"in{index}", type=to_proto(value_type))
    node.output.extend(name and f"out{index}" for index, name in enumerate(step.node.output))
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


def node_key(step: Step) -> tuple[Any, ...]:
    """Equal for nodes that differ in nothing but their names."""
    attributes = tuple(each.SerializeToString() for each in step.node.attribute)
    present = tuple(map(bool, step.node.output))
    return callee_id(step.node), step.opset, step.inputs, present, attributes
