"""A model's weights under their keys, read piece by piece."""

from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto

from endian.core.codec import from_bytes
from endian.core.limits import Limits
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.serialization.files.external import ExternalFiles
from endian.serialization.onnx.tensor import external_extent, read_tensor

_PIECE = 1 << 20


class Weight(NamedTuple):
    name: str
    tensor: TensorProto
    """For a sparse weight, its values."""
    dense_shape: Shape | None = None

    @classmethod
    def of_sparse(cls, name: str, sparse: SparseTensorProto) -> "Weight":
        return cls(name, sparse.values, tuple(sparse.dims))

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.dims) if self.dense_shape is None else self.dense_shape


def graph_weights(graph: GraphProto) -> Iterator[Weight]:
    for tensor in graph.initializer:
        yield Weight(tensor.name, tensor)
    for sparse in graph.sparse_initializer:
        yield Weight.of_sparse(sparse.values.name, sparse)


def attribute_weights(node: NodeProto) -> Iterator[Weight]:
    """The tensors in `node`'s attributes, under the keys that `open_model` gives them."""
    for attribute in node.attribute:
        name = f"{''.join(node.output[:1])}::{attribute.name}"
        if attribute.HasField("t"):
            yield Weight(name, attribute.t)
        if attribute.HasField("sparse_tensor"):
            yield Weight.of_sparse(name, attribute.sparse_tensor)
        for index, tensor in enumerate(attribute.tensors):
            yield Weight(f"{name}[{index}]", tensor)
        for index, sparse in enumerate(attribute.sparse_tensors):
            yield Weight.of_sparse(f"{name}[{index}]", sparse)


def pieces(tensor: TensorProto, files: ExternalFiles, limits: Limits) -> Iterator[Array]:
    """A float tensor's values, flat, and a bounded number at a time."""
    element = ElementType.of(tensor.data_type)
    if tensor.data_location == TensorProto.EXTERNAL:
        for data in external_extent(tensor, files, limits).chunks():
            yield from_bytes(data, element)
    else:
        values = read_tensor(tensor, files, limits).reshape(-1)
        for start in range(0, values.size, _PIECE):
            yield values[start : start + _PIECE]
