"""Convert an ONNX model to the ORT format, without optimising it."""

import copy
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

from onnx import (
    AttributeProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TensorShapeProto,
    TypeProto,
)

from endian.core.errors import MalformedError, UnsupportedError, check_argument, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import ElementType
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.onnx.element_types import mentioned_types
from endian.serialization.onnx.sparse_tensor import read_sparse
from endian.serialization.onnx.tensor import read_tensor
from endian.serialization.onnx.traversal import graphs_under, implicit_inputs, node_label
from endian.serialization.ort.float16_casts import cast_around_float16
from endian.serialization.ort.operators import Operators, input_counts
from endian.serialization.ort.tables import MODEL_IDENTIFIER, MODEL_VERSION, check_storable
from endian.serialization.ort.value_types import TypedGraph, output_type, typed_graph
from endian.serialization.ort.writing import FlatbufferWriter

# Attribute types whose value carries over as it is, and the field that holds it in both formats.
_PLAIN_ATTRIBUTES = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
}

# onnxruntime may add nodes of its own domains as it loads a file, but only if they are imported.
_RUNTIME_OPSETS = {"com.microsoft": 1, "com.microsoft.nchwc": 1}

Scope = ChainMap[str, TypeProto]


def from_onnx(
    model: ModelProto,
    base_dir: StrPath | None = None,
    *,
    casts: bool = True,
    limits: Limits = DEFAULT_LIMITS,
) -> bytes:
    """Convert `model` to an `.ort` file, the same on every host. `base_dir` is as in `to_array`.

    With `casts`, float16 operators compute in float32, since the CPU has few kernels for them.
    """
    check_argument(model, ModelProto)
    if casts and TensorProto.FLOAT16 in mentioned_types(model, limits):
        model = copy.deepcopy(model)
        cast_around_float16(model, limits)
    return bytes(build_model(model, base_dir, limits))


def build_model(model: ModelProto, base_dir: StrPath | None, limits: Limits) -> memoryview:
    if not model.HasField("graph"):
        raise MalformedError("the model has no graph")
    if model.functions:
        raise UnsupportedError(
            f"the ORT format cannot hold the local function {model.functions[0].name!r}: "
            "inline it first, with onnx.inliner"
        )
    if model.training_info:
        raise UnsupportedError("the ORT format cannot hold training_info")
    for _ in graphs_under(model.graph, limits):  # Bounds the recursion that follows.
        pass
    writer, operators = FlatbufferWriter(), Operators(model)
    typed = typed_graph(model, operators)
    exporter = _Exporter(writer, operators, ExternalFiles(base_dir), limits)
    opsets = sorted((_RUNTIME_OPSETS | operators.opsets).items())
    table = writer.table(
        "Model",
        graph=exporter.graph(typed, ChainMap()),
        ir_version=model.ir_version,
        opsets=[writer.table("Opset", domain=d, version=v) for d, v in opsets],
        producer_name=model.producer_name or None,
        producer_version=model.producer_version or None,
        domain=model.domain or None,
        model_version=model.model_version,
        doc_string=model.doc_string or None,
        graph_doc=model.graph.doc_string or None,
        metadata=[writer.table("Pair", key=p.key, value=p.value) for p in model.metadata_props],
    )
    resolver = operators.write_resolver(writer)
    root = writer.table("Session", version=str(MODEL_VERSION), model=table, resolver=resolver)
    return writer.finish(root, MODEL_IDENTIFIER)


class _Exporter:
    def __init__(
        self, writer: FlatbufferWriter, operators: Operators, files: ExternalFiles, limits: Limits
    ) -> None:
        self._writer, self._operators, self._files, self._limits = writer, operators, files, limits

    def graph(self, typed: TypedGraph, outer: Scope) -> int:
        scope = outer.new_child(typed.types)
        inputs = [value.name for value in typed.graph.input]
        outputs = [value.name for value in typed.graph.output]
        dense, sparse = [], []
        for name, weight in typed.weights.items():
            with located(f"tensor {name!r}"):
                if isinstance(weight, TensorProto):
                    dense.append(self._tensor(name, weight))
                else:
                    sparse.append(self._sparse(name, weight))
        needs = [[*node.input, *implicit_inputs(node)] for node in typed.nodes]
        nodes = [self._node(typed, index, needs[index], scope) for index in range(len(needs))]
        names = [*inputs, *typed.weights, *outputs]
        for node, needed in zip(typed.nodes, needs, strict=True):
            names += [*needed, *node.output]
        docs = {v.name: v.doc_string for v in (*typed.graph.input, *typed.graph.output)}
        return self._writer.table(
            "Graph",
            initializers=dense,
            sparse_initializers=sparse,
            values=[self._value(name, docs.get(name), scope) for name in dict.fromkeys(names)],
            nodes=nodes,
            max_node_index=len(nodes),
            edges=self._edges(typed.nodes, needs),
            inputs=inputs,
            outputs=outputs,
        )

    def _node(self, typed: TypedGraph, index: int, needs: list[str], scope: Scope) -> int:
        node = typed.nodes[index]
        schema = self._operators.schema(node)
        for position, name in enumerate(node.output):
            if name and name not in typed.types:
                typed.types[name] = output_type(node, position, schema, scope)
        # A minimal build of onnxruntime has no schemas to take the defaults from.
        given = {attribute.name for attribute in node.attribute}
        defaults = [a.default_value for n, a in sorted(schema.attributes.items()) if n not in given]
        inner = iter(typed.inner[index])
        with located(node_label(node)):
            attributes = [
                self._attribute(attribute, inner, scope)
                for attribute in (*node.attribute, *(each for each in defaults if each.name))
            ]
        return self._writer.table(
            "Node",
            name=node.name,
            doc_string=node.doc_string or None,
            domain=schema.domain,
            since_version=schema.since_version,
            index=index,
            op_type=node.op_type,
            inputs=node.input,
            outputs=node.output,
            attributes=attributes,
            input_counts=input_counts(node, schema),
            implicit_inputs=needs[len(node.input) :],
        )

    def _edges(self, nodes: list[NodeProto], needs: list[list[str]]) -> list[int]:
        """Write the edges. Each is (other node, producer's output slot, consumer's input slot)."""
        sources = {
            name: (index, slot)
            for index, node in enumerate(nodes)
            for slot, name in enumerate(node.output)
            if name
        }
        incoming: list[list[tuple[int, int, int]]] = [[] for _ in nodes]
        outgoing: list[list[tuple[int, int, int]]] = [[] for _ in nodes]
        for consumer, needed in enumerate(needs):
            for input_slot, name in enumerate(needed):
                if name in sources:
                    producer, output_slot = sources[name]
                    incoming[consumer].append((producer, output_slot, input_slot))
                    outgoing[producer].append((consumer, output_slot, input_slot))
        return [
            self._writer.table("Edges", node=at, incoming=incoming[at], outgoing=outgoing[at])
            for at in range(len(nodes))
        ]

    def _attribute(
        self, attribute: AttributeProto, inner: Iterator[TypedGraph], scope: Scope
    ) -> int:
        value: dict[str, Any]
        with located(f"attribute {attribute.name!r}"):
            if field := _PLAIN_ATTRIBUTES.get(attribute.type):
                value = {field: getattr(attribute, field)}
            elif attribute.type == AttributeProto.TENSOR:
                value = {"t": self._tensor(attribute.t.name, attribute.t)}
            elif attribute.type == AttributeProto.TENSORS:
                value = {"tensors": [self._tensor(each.name, each) for each in attribute.tensors]}
            elif attribute.type == AttributeProto.GRAPH and attribute.HasField("g"):
                value = {"g": self.graph(next(inner), scope)}
            else:
                kind = AttributeProto.AttributeType.Name(attribute.type)
                raise UnsupportedError(f"the ORT format cannot hold an attribute of type {kind}")
        doc = attribute.doc_string or None
        return self._writer.table(
            "Attribute", name=attribute.name, doc_string=doc, type=attribute.type, **value
        )

    def _tensor(self, name: str, tensor: TensorProto) -> int:
        array = read_tensor(tensor, self._files, self._limits)
        return self._writer.tensor(name, array, doc=tensor.doc_string)

    def _sparse(self, name: str, sparse: SparseTensorProto) -> int:
        coo = read_sparse(sparse, self._files, self._limits)
        if coo.type is ElementType.STRING:
            raise UnsupportedError("the ORT format cannot hold a sparse STRING tensor: densify it")
        index_dtype = coo.indices.dtype if coo.indices.dtype.kind == "i" else None
        coo = coo.sorted(index_dtype=index_dtype, linear=coo.indices.ndim == 1)
        values = self._writer.tensor(name, coo.values)
        indices = self._writer.tensor("", coo.indices)
        return self._writer.table("Sparse", values=values, indices=indices, dims=coo.shape)

    def _value(self, name: str, doc: str | None, scope: Scope) -> int:
        if not name:  # Stands for an optional input or output that is left out.
            return self._writer.table("Value", name="")
        if name not in scope:
            raise MalformedError(f"the value {name!r} has no type, or nothing defines it")
        with located(f"value {name!r}"):
            declared = self._type(scope[name])
        return self._writer.table("Value", name=name, doc_string=doc or None, type=declared)

    def _type(self, declared: TypeProto) -> int:
        table = self._writer.table
        value: dict[str, int]
        match kind := declared.WhichOneof("value"):
            case "tensor_type":
                tensor, shape = declared.tensor_type, None
                check_storable(ElementType.of(tensor.elem_type))
                if tensor.HasField("shape"):
                    shape = table("Shape", dims=list(map(self._dimension, tensor.shape.dim)))
                inner = table("TensorType", element=tensor.elem_type, shape=shape)
                value = {"which": 1, "tensor": inner}
            case "sequence_type":
                inner = table("SequenceType", element=self._type(declared.sequence_type.elem_type))
                value = {"which": 2, "sequence": inner}
            case "map_type":
                mapped = self._type(declared.map_type.value_type)
                inner = table("MapType", key=declared.map_type.key_type, value=mapped)
                value = {"which": 3, "map": inner}
            case _:
                raise UnsupportedError(f"the ORT format cannot hold a value of {kind or 'no type'}")
        return table("Type", denotation=declared.denotation or None, **value)

    def _dimension(self, dim: TensorShapeProto.Dimension) -> int:
        if dim.HasField("dim_value"):
            size = self._writer.table("Size", which=1, value=dim.dim_value)
        elif dim.dim_param:
            size = self._writer.table("Size", which=2, param=dim.dim_param)
        else:
            size = self._writer.table("Size")
        return self._writer.table("Dimension", size=size, denotation=dim.denotation or None)
