"""Convert SparseTensorProto to and from `Coo`, and make a model's sparse tensors dense."""

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto

from endian.core.errors import UnsupportedError, check_argument, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import checked_shape
from endian.core.types import DTypeLike, ElementType
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.onnx.tensor import read_tensor, write_tensor
from endian.serialization.onnx.traversal import all_graphs, all_nodes, first_output, is_constant
from endian.sparse import Coo
from endian.sparse.elements import dense_size
from endian.sparse.layouts import SparseTensor


def to_sparse(
    sparse_proto: SparseTensorProto,
    base_dir: StrPath | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
) -> Coo:
    """Decode a SparseTensorProto. The indices keep their stored width and order."""
    check_argument(sparse_proto, SparseTensorProto)
    with located(f"sparse tensor {sparse_proto.values.name!r}"):
        return read_sparse(sparse_proto, ExternalFiles(base_dir), limits)


def read_sparse(proto: SparseTensorProto, files: ExternalFiles, limits: Limits) -> Coo:
    """Do the work of `to_sparse`, for callers that name the tensor and share open files."""
    with located("values"):
        values = read_tensor(proto.values, files, limits)
    with located("indices"):
        # ONNX lets a tensor that stores nothing leave its indices out.
        stored = proto.HasField("indices")
        indices = read_tensor(proto.indices, files, limits) if stored else np.empty(0, np.int64)
    return Coo(values, indices, proto.dims, limits=limits)


def from_sparse(
    coo: SparseTensor,
    name: str = "",
    *,
    index_dtype: "DTypeLike | None" = np.int64,
    raw: bool = True,
) -> SparseTensorProto:
    """Encode a sparse tensor with ascending indices, which are linear or coordinates as in `coo`.

    `onnx.checker` demands the default INT64; onnxruntime also reads narrower signed indices, and
    `index_dtype=None` picks the narrowest.
    """
    check_argument(coo, SparseTensor)
    proto = SparseTensorProto()
    with located(f"sparse tensor {name!r}"):
        given = coo.to_coo()
        ordered = given.sorted(index_dtype=index_dtype, linear=given.indices.ndim == 1)
        write_tensor(proto.values, ordered.values, raw=raw)
        write_tensor(proto.indices, ordered.indices, raw=raw)
    proto.dims[:] = ordered.shape
    if name:
        proto.values.name = name
    return proto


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
        name = first_output(node)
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
        fill(attribute.t, attribute.sparse_tensor, first_output(node))
        attribute.ClearField("sparse_tensor")
        attribute.name, attribute.type = "value", AttributeProto.TENSOR
    return len(named)


def _declare_dense(graph: GraphProto, names: set[str]) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name in names and value.type.HasField("sparse_tensor_type"):
            # The two messages have the same fields, so one parses as the other.
            declared = value.type.sparse_tensor_type.SerializeToString()
            value.type.tensor_type.MergeFromString(declared)
