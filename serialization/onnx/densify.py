"""Replacing a model's sparse tensors with their dense values."""

from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto

from endian.core.errors import UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import checked_shape
from endian.core.types import ElementType
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.onnx.sparse_tensor import read_sparse
from endian.serialization.onnx.tensor import write_tensor
from endian.serialization.onnx.traversal import all_graphs, all_nodes, is_constant
from endian.sparse.elements import dense_size


def densify(
    model: ModelProto, base_dir: StrPath | None = None, *, limits: Limits = DEFAULT_LIMITS
) -> int:
    """Make `model`'s sparse initializers and constants dense, in place. Returns how many."""
    graphs = [graph for graph in all_graphs(model, limits) if graph.sparse_initializer]
    constants = [
        (node, attribute)
        for node in all_nodes(model, limits)
        if is_constant(node)
        for attribute in node.attribute
        if attribute.type == AttributeProto.SPARSE_TENSOR or attribute.HasField("sparse_tensor")
    ]
    named = [(each.values.name, each) for graph in graphs for each in graph.sparse_initializer]
    for node, attribute in constants:
        name = "".join(node.output[:1])
        if attribute.ref_attr_name:
            raise UnsupportedError(
                f"the Constant {name!r} takes its sparse value from the function attribute "
                f"{attribute.ref_attr_name!r}: inline the model's functions first"
            )
        named.append((name, attribute.sparse_tensor))
    total = 0
    for name, sparse in named:
        with located(f"sparse tensor {name!r}"):
            element = ElementType.of(sparse.values.data_type)
            total += dense_size(checked_shape(sparse.dims, element, limits), element)
            limits.check("max_dense_bytes", total, "the size in bytes of the dense values so far")

    files = ExternalFiles(base_dir)

    def fill(dense: TensorProto, sparse: SparseTensorProto, name: str) -> None:
        with located(f"sparse tensor {name!r}"):
            write_tensor(dense, read_sparse(sparse, files, limits).to_dense(limits=limits))

    names = {name for name, _ in named}
    for graph in all_graphs(model, limits):
        _declare_dense(graph, names)
    for graph in graphs:
        for sparse in graph.sparse_initializer:
            fill(graph.initializer.add(name=sparse.values.name), sparse, sparse.values.name)
        graph.ClearField("sparse_initializer")
    for node, attribute in constants:
        fill(attribute.t, attribute.sparse_tensor, "".join(node.output[:1]))
        attribute.ClearField("sparse_tensor")
        attribute.name, attribute.type = "value", AttributeProto.TENSOR
    return len(named)


def _declare_dense(graph: GraphProto, names: set[str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name in names and value.type.HasField("sparse_tensor_type"):
            # The two messages have the same fields, so one parses as the other.
            declared = value.type.sparse_tensor_type.SerializeToString()
            value.type.tensor_type.MergeFromString(declared)
