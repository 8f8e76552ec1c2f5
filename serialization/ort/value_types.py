"""Infer a type for every value of a graph, which the ORT format demands.

Inference runs on a skeleton with no weights and no shapes. That is quick, a wrong shape cannot
stop it, and its results do not vary with the version of onnx.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
)
from onnx.defs import OpSchema

from endian.core.errors import MalformedError, UnsupportedError
from endian.core.types import ElementType
from endian.serialization.onnx.domains import plain_domain
from endian.serialization.onnx.opsets import parameter_at, type_name
from endian.serialization.onnx.traversal import in_running_order, is_constant, node_label, subgraphs
from endian.serialization.ort.operators import Operators, check_node

_CONSTANT_FIELDS = {
    "value_float": ("f", ElementType.FLOAT),
    "value_floats": ("floats", ElementType.FLOAT),
    "value_int": ("i", ElementType.INT64),
    "value_ints": ("ints", ElementType.INT64),
    "value_string": ("s", ElementType.STRING),
    "value_strings": ("strings", ElementType.STRING),
}


@dataclass
class TypedGraph:
    """A graph as onnxruntime holds it: Constant nodes have no kernel, and become initializers."""

    graph: GraphProto
    weights: dict[str, TensorProto | SparseTensorProto]
    nodes: list[NodeProto]
    inner: list[list["TypedGraph"]]
    """The subgraphs of each node."""
    types: dict[str, TypeProto] = field(default_factory=dict)


def typed_graph(model: ModelProto, operators: Operators) -> TypedGraph:
    typed = _with_declared_types(model.graph, operators)
    skeleton = ModelProto(ir_version=onnx.IR_VERSION)
    for domain, version in operators.opsets.items():
        skeleton.opset_import.add(domain=domain, version=version)
    _fill_skeleton(typed, skeleton.graph)
    try:
        skeleton = onnx.shape_inference.infer_shapes(skeleton)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise MalformedError(f"the model's types disagree: {error}") from None
    _collect(typed, skeleton.graph)
    return typed


def output_type(
    node: NodeProto, index: int, schema: OpSchema, known: Mapping[str, TypeProto]
) -> TypeProto:
    """Return the type that `schema` implies, for old operators that onnx has no inference for."""
    wanted = _constraint(schema.outputs, index)
    for position, name in enumerate(node.input):
        if name in known and _constraint(schema.inputs, position) == wanted:
            return without_shapes(known[name])
    allowed = {c.type_param_str: list(c.allowed_type_strs) for c in schema.type_constraints}
    for element in ElementType:
        if allowed.get(wanted, [wanted]) == [f"tensor({element.name.lower()})"]:
            return helper.make_tensor_type_proto(element, None)
    raise UnsupportedError(
        f"the type of {node.output[index]!r}, an output of {node_label(node)}, cannot be "
        "inferred, and the ORT format needs it: declare it in the graph's value_info"
    )


def without_shapes(declared: TypeProto) -> TypeProto:
    bare = inner = TypeProto()
    bare.CopyFrom(declared)
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else inner.sequence_type.elem_type
    if kind == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return bare


def _constraint(parameters: Sequence[OpSchema.FormalParameter], index: int) -> str:
    return type_name(found) if (found := parameter_at(parameters, index)) else ""


def _with_declared_types(graph: GraphProto, operators: Operators) -> TypedGraph:
    named: list[tuple[str, TensorProto | SparseTensorProto]] = []
    named += [(tensor.name, tensor) for tensor in graph.initializer]
    named += [(sparse.values.name, sparse) for sparse in graph.sparse_initializer]
    named += [_constant(node) for node in graph.node if is_constant(node)]
    weights: dict[str, TensorProto | SparseTensorProto] = {}
    for name, weight in named:
        if name in weights:
            raise MalformedError(f"two initializers or constants are named {name!r}")
        weights[name] = weight
    nodes = in_running_order([node for node in graph.node if not is_constant(node)])
    for node in nodes:
        check_node(node, operators.schema(node))
    inner = [
        [_with_declared_types(each, operators) for each in subgraphs(node.attribute)]
        for node in nodes
    ]
    typed = TypedGraph(graph, weights, nodes, inner)
    for name, weight in weights.items():
        values = weight if isinstance(weight, TensorProto) else weight.values
        typed.types[name] = helper.make_tensor_type_proto(values.data_type, list(weight.dims))
    # An input's declaration wins over its initializer's shape: a caller may feed another.
    typed.types = _typed((*graph.value_info, *graph.output)) | typed.types | _typed(graph.input)
    return typed


def _constant(node: NodeProto) -> tuple[str, TensorProto | SparseTensorProto]:
    if len(node.output) != 1 or len(node.attribute) != 1:
        raise MalformedError(f"{node_label(node)} must have one output and one attribute")
    name, attribute = node.output[0], node.attribute[0]
    if attribute.HasField("sparse_tensor"):  # onnxruntime takes one under either name.
        return name, attribute.sparse_tensor
    if attribute.name == "value":
        return name, attribute.t
    if attribute.name not in _CONSTANT_FIELDS:
        raise MalformedError(f"{node_label(node)} has the unknown attribute {attribute.name!r}")
    source, element = _CONSTANT_FIELDS[attribute.name]
    value, is_list = getattr(attribute, source), attribute.name.endswith("s")
    tensor = TensorProto(data_type=int(element), dims=[len(value)] if is_list else [])
    getattr(tensor, element.field).extend(value if is_list else [value])
    return name, tensor


def _fill_skeleton(typed: TypedGraph, skeleton: GraphProto) -> None:
    skeleton.name = "skeleton"
    interface = {value.name for value in (*typed.graph.input, *typed.graph.output)}
    for target, names in (
        (skeleton.input, [value.name for value in typed.graph.input]),
        (skeleton.output, [value.name for value in typed.graph.output]),
        (skeleton.value_info, [name for name in typed.types if name not in interface]),
    ):
        for name in names:
            value = target.add(name=name)
            if name in typed.types:
                value.type.CopyFrom(without_shapes(typed.types[name]))
    for node, inner in zip(typed.nodes, typed.inner, strict=True):
        domain = plain_domain(node.domain)
        bare = skeleton.node.add(
            op_type=node.op_type, domain=domain, input=node.input, output=node.output
        )
        _fill_attributes(node, iter(inner), bare)


def _fill_attributes(node: NodeProto, inner: Iterator[TypedGraph], bare: NodeProto) -> None:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            copy = bare.attribute.add(name=attribute.name, type=AttributeProto.GRAPH)
            _fill_skeleton(next(inner), copy.g)
        elif attribute.graphs:
            raise UnsupportedError(f"{node_label(node)}: onnxruntime reads no list of graphs")
        else:
            bare.attribute.append(attribute)


def _collect(typed: TypedGraph, inferred: GraphProto) -> None:
    for name, found in _typed((*inferred.input, *inferred.output, *inferred.value_info)).items():
        if name not in typed.types:
            typed.types[name] = without_shapes(found)
    for node, inner in zip(inferred.node, typed.inner, strict=True):
        for each, graph in zip(inner, subgraphs(node.attribute), strict=True):
            _collect(each, graph)


def _typed(values: Sequence[ValueInfoProto]) -> dict[str, TypeProto]:
    return {value.name: value.type for value in values if _is_typed(value.type)}


def _is_typed(declared: TypeProto) -> bool:
    kind = declared.WhichOneof("value")
    return kind is not None and (kind != "tensor_type" or declared.tensor_type.elem_type != 0)
