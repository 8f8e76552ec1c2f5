"""Every graph, node and tensor of a parsed model, wherever ONNX lets one sit."""

from collections.abc import Iterable, Iterator

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from endian.core.limits import Limits
from endian.serialization.onnx.domains import is_standard


def subgraphs(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    """The graphs that `attributes` hold directly."""
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def graphs_under(graph: GraphProto, limits: Limits, depth: int = 0) -> Iterator[GraphProto]:
    """`graph`, and all the graphs nested in it."""
    pending = [(graph, depth)]
    while pending:
        graph, depth = pending.pop()
        limits.check("max_depth", depth, "the nesting of subgraphs")
        yield graph
        nested = [inner for node in graph.node for inner in subgraphs(node.attribute)]
        pending.extend((inner, depth + 1) for inner in reversed(nested))


def all_graphs(model: ModelProto, limits: Limits) -> Iterator[GraphProto]:
    """The main graph, the training graphs, and every subgraph, those of functions included."""
    yield from graphs_under(model.graph, limits)
    for info in model.training_info:
        yield from graphs_under(info.initialization, limits)
        yield from graphs_under(info.algorithm, limits)
    for graph in subgraphs(_function_attributes(model)):
        yield from graphs_under(graph, limits, 1)


def all_nodes(model: ModelProto, limits: Limits) -> Iterator[NodeProto]:
    for graph in all_graphs(model, limits):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def all_attributes(model: ModelProto, limits: Limits) -> Iterator[AttributeProto]:
    for graph in all_graphs(model, limits):
        for node in graph.node:
            yield from node.attribute
    yield from _function_attributes(model)


def sparse_tensors(model: ModelProto, limits: Limits) -> Iterator[SparseTensorProto]:
    for graph in all_graphs(model, limits):
        yield from graph.sparse_initializer
    for attribute in all_attributes(model, limits):
        if attribute.HasField("sparse_tensor"):
            yield attribute.sparse_tensor
        yield from attribute.sparse_tensors


def dense_tensors(model: ModelProto, limits: Limits) -> Iterator[TensorProto]:
    for graph in all_graphs(model, limits):
        yield from graph.initializer
    yield from attribute_tensors(all_attributes(model, limits))


def all_tensors(model: ModelProto, limits: Limits) -> Iterator[TensorProto]:
    """The dense tensors, and the values and indices of the sparse ones."""
    yield from dense_tensors(model, limits)
    for sparse in sparse_tensors(model, limits):
        yield sparse.values
        if sparse.HasField("indices"):
            yield sparse.indices


def attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        yield from attribute.tensors


def initializer_names(graph: GraphProto) -> set[str]:
    """Of the dense initializers and the sparse ones."""
    names = {tensor.name for tensor in graph.initializer}
    return names.union(sparse.values.name for sparse in graph.sparse_initializer)


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and is_standard(node.domain)


def _function_attributes(model: ModelProto) -> Iterator[AttributeProto]:
    for function in model.functions:
        yield from getattr(function, "attribute_proto", ())  # Since onnx 1.14.
        for node in function.node:
            yield from node.attribute
