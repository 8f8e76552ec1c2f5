"""Convert an ORT model to ONNX."""

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
)

from endian.core.codec import Buffer
from endian.core.errors import MalformedError, UnsupportedError, following_subgraphs, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.files.external import StrPath
from endian.serialization.files.mapped import Mapped
from endian.serialization.formats import Format, describe, detect, map_source
from endian.serialization.onnx.sparse_tensor import from_sparse
from endian.serialization.onnx.tensor import write_tensor
from endian.serialization.onnx.traversal import in_running_order, node_label
from endian.serialization.ort.index import TensorTables, model_table
from endian.serialization.ort.reading import Table
from endian.serialization.protobuf.wire import Span

# From this IR version on, an initializer need not also be a graph input.
_IR_WITH_CONSTANTS = 4
_MODEL_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")


def to_onnx(path_or_buffer: "StrPath | Buffer", *, limits: Limits = DEFAULT_LIMITS) -> ModelProto:
    """Convert an `.ort` model to ONNX, with whatever optimisations it was saved with."""
    file = map_source(path_or_buffer)
    with located(describe(file)):
        if (found := detect(file)) is not Format.ORT:
            raise UnsupportedError(f"this is {found.noun}, not an ORT model")
        return read_model(file, limits)


def read_model(file: Mapped, limits: Limits) -> ModelProto:
    table = model_table(file, limits)
    model = ModelProto(ir_version=table["ir_version"])
    _copy(table, model, *_MODEL_FIELDS)
    for pair in table["metadata"]:
        model.metadata_props.add(key=pair["key"], value=pair["value"])
    reader = _Reader(file, limits)
    with following_subgraphs():
        reader.graph(table.required("graph"), model.graph, "main", 0)
    if doc := table["graph_doc"]:
        model.graph.doc_string = doc
    # onnxruntime lists every domain that it knows, and another version may refuse some of them.
    versions = {opset["domain"]: opset["version"] for opset in table["opsets"]}
    for domain in sorted(reader.domains.intersection(versions)):
        model.opset_import.add(domain=domain, version=versions[domain])
    if reader.has_constants:
        model.ir_version = max(model.ir_version, _IR_WITH_CONSTANTS)
    return model


def _copy(table: Table, message: object, *names: str) -> None:
    for name in names:
        if value := table[name]:
            setattr(message, name, value)


class _Reader:
    def __init__(self, file: Mapped, limits: Limits) -> None:
        self._file, self._limits = file, limits
        self._tensors = TensorTables(file, limits)
        self.domains = {"", "ai.onnx"}
        self.has_constants = False

    def graph(self, table: Table, graph: GraphProto, name: str, depth: int) -> None:
        self._limits.check("max_depth", depth, "the nesting of subgraphs")
        graph.name = name  # The format keeps none, and ONNX needs one.
        for tensor in table["initializers"]:
            self._tensor(tensor, graph.initializer.add())
        graph.sparse_initializer.extend(map(self._sparse, table["sparse_initializers"]))
        graph.node.extend(in_running_order([self._node(node, depth) for node in table["nodes"]]))

        values = {value["name"]: value for value in table["values"]}
        inputs, outputs = table["inputs"], table["outputs"]
        for names, declared in ((inputs, graph.input), (outputs, graph.output)):
            for each in names:
                if each not in values:
                    raise MalformedError(f"the graph's input or output {each!r} is not declared")
                self._value(values[each], declared.add())
        intermediate = values.keys() - {"", *outputs}
        for each in dict.fromkeys(each for node in graph.node for each in node.output):
            if each in intermediate:
                self._value(values[each], graph.value_info.add())
        self.has_constants |= not {tensor.name for tensor in graph.initializer} <= set(inputs)

    def _node(self, table: Table, depth: int) -> NodeProto:
        node = NodeProto(input=table["inputs"], output=table["outputs"])
        _copy(table, node, "name", "op_type", "domain", "doc_string")
        if table["fused"]:
            raise UnsupportedError(f"{node_label(node)} was compiled for one execution provider")
        self.domains.add(node.domain)
        for attribute in table["attributes"]:
            self._attribute(attribute, node.attribute.add(), depth)
        return node

    def _attribute(self, table: Table, attribute: AttributeProto, depth: int) -> None:
        _copy(table, attribute, "name", "doc_string")
        match kind := table["type"]:
            case AttributeProto.FLOAT:
                attribute.f = table["f"]
            case AttributeProto.INT:
                attribute.i = table["i"]
            case AttributeProto.STRING:
                attribute.s = self._bytes(table["s"] or (0, 0))
            case AttributeProto.TENSOR:
                self._tensor(table.required("t"), attribute.t)
            case AttributeProto.GRAPH:
                self.graph(table.required("g"), attribute.g, attribute.name, depth + 1)
            case AttributeProto.FLOATS:
                attribute.floats.extend(table["floats"])
            case AttributeProto.INTS:
                attribute.ints.extend(table["ints"])
            case AttributeProto.STRINGS:
                attribute.strings.extend(map(self._bytes, table["strings"]))
            case AttributeProto.TENSORS:
                for tensor in table["tensors"]:
                    self._tensor(tensor, attribute.tensors.add())
            case AttributeProto.GRAPHS:
                for graph in table["graphs"]:
                    self.graph(graph, attribute.graphs.add(), attribute.name, depth + 1)
            case _:
                raise MalformedError(
                    f"the attribute {attribute.name!r} has the unknown type {kind}"
                )
        attribute.type = kind

    def _tensor(self, table: Table, tensor: TensorProto) -> None:
        _copy(table, tensor, "name", "doc_string")
        data = self._tensors.entry(table, tensor.name).values
        with located(f"tensor {tensor.name!r}"):
            write_tensor(tensor, data.read(False))

    def _sparse(self, table: Table) -> SparseTensorProto:
        name = table.required("values")["name"]
        entry = self._tensors.entry(table, name)
        with located(f"tensor {name!r}"):
            return from_sparse(entry.coo(self._limits), name)

    def _value(self, table: Table, value: ValueInfoProto) -> None:
        _copy(table, value, "name", "doc_string")
        if declared := table["type"]:
            self._type(declared, value.type, 0)

    def _type(self, table: Table, proto: TypeProto, depth: int) -> None:
        self._limits.check("max_depth", depth, "the nesting of types")
        _copy(table, proto, "denotation")
        match table["which"]:
            case 1:
                tensor = table.required("tensor")
                proto.tensor_type.elem_type = tensor["element"]
                if shape := tensor["shape"]:
                    proto.tensor_type.shape.SetInParent()  # No dimensions means a scalar.
                    for dimension in shape["dims"]:
                        dim = proto.tensor_type.shape.dim.add()
                        _copy(dimension, dim, "denotation")
                        size = dimension["size"]
                        if size and size["which"] == 1:
                            dim.dim_value = size["value"]
                        elif size and size["which"] == 2:
                            dim.dim_param = size["param"]
            case 2:
                element = table.required("sequence").required("element")
                self._type(element, proto.sequence_type.elem_type, depth + 1)
            case 3:
                mapping = table.required("map")
                proto.map_type.key_type = mapping["key"]
                self._type(mapping.required("value"), proto.map_type.value_type, depth + 1)
            case other:
                raise MalformedError(f"a value has the unknown kind of type {other}")

    def _bytes(self, span: Span) -> bytes:
        return bytes(self._file.data[span[0] : span[1]])
