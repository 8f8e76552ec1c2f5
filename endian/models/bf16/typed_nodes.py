"""The result of type inference: a model's graphs and functions, with a type on every value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto
from onnx.defs import OpSchema

from endian.models.bf16.functions import callee_id
from endian.models.bf16.schemas import Signature
from endian.models.bf16.value_types import ValueType, to_proto
from endian.serialization.onnx.opsets import Opsets

Types: TypeAlias = tuple[ValueType, ...]


@dataclass(slots=True, eq=False)
class TypedNode:
    """A node, with the types that flow through it."""

    node: NodeProto
    domain: str
    op_type: str
    opset: int | None
    signature: Signature | None
    inputs: Types
    outputs: Types = ()
    subgraphs: Sequence[tuple[str, "TypedBody"]] = ()
    """Each subgraph, with the name of the attribute that holds it."""
    callee: "TypedBody | None" = None
    uses_bf16: bool = False
    """Whether bfloat16 enters the node, leaves it or is used inside it."""

    @property
    def operator(self) -> str:
        """The operator's name if it is a standard one, and otherwise empty."""
        return "" if self.domain or self.callee else self.op_type

    @property
    def schema(self) -> OpSchema | None:
        """onnx's schema for the operator, if onnx defines it."""
        return self.signature.schema if self.signature else None

    @property
    def is_complete(self) -> bool:
        """Whether the required inputs are present and typed, which onnx's C++ code assumes."""
        given = (t for name, t in zip(self.node.input, self.inputs, strict=True) if name)
        needed = self.schema.min_input if self.schema else 0
        return all(given) and len(self.inputs) >= needed and all(self.inputs[: min(needed, 1)])


@dataclass(slots=True, eq=False)
class TypedBody:
    """A graph of the model, or a copy of a function that is bound for one kind of call."""

    proto: GraphProto | FunctionProto
    opsets: Opsets
    nodes: list[TypedNode] = field(default_factory=list)
    """The nodes in running order."""
    outputs: Types = ()
    uses_bf16: bool = False
    height: int = 0
    """How deeply subgraphs and functions nest in this body."""

    def walk(self) -> Iterator[TypedNode]:
        """Yield the body's nodes, and those of its subgraphs."""
        for typed in self.nodes:
            yield typed
            for _, inner in typed.subgraphs:
                yield from inner.walk()


def one_node_model(typed: TypedNode, ir_version: int) -> ModelProto:
    """Make a model of one node, with typed inputs and untyped outputs."""
    model = ModelProto(ir_version=ir_version)
    model.opset_import.add(domain=typed.domain, version=typed.opset)
    model.graph.name = "node"
    node = model.graph.node.add(
        op_type=typed.op_type, domain=typed.domain, attribute=typed.node.attribute
    )
    for index, value_type in enumerate(typed.inputs):
        node.input.append(f"in{index}" if value_type else "")
        if value_type:
            model.graph.input.add(name=f"in{index}", type=to_proto(value_type))
    node.output.extend(
        f"out{index}" if name else "" for index, name in enumerate(typed.node.output)
    )
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


def node_key(typed: TypedNode) -> tuple[Any, ...]:
    """Return a key that is equal for nodes that differ only in their names."""
    attributes = tuple(each.SerializeToString() for each in typed.node.attribute)
    present = tuple(map(bool, typed.node.output))
    return callee_id(typed.node), typed.opset, typed.inputs, present, attributes
