"""Walk the graphs, nodes and tensors of a parsed model, and sort nodes into running order."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from endian.core.errors import MalformedError
from endian.core.limits import Limits
from endian.serialization.onnx.domains import is_standard


def subgraphs(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    """Yield the graphs that `attributes` hold directly."""
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def graphs_under(graph: GraphProto, limits: Limits, depth: int = 0) -> Iterator[GraphProto]:
    """Yield `graph`, and all the graphs nested in it."""
    pending = [(graph, depth)]
    while pending:
        graph, depth = pending.pop()
        limits.check("max_depth", depth, "the nesting of subgraphs")
        yield graph
        nested = [inner for node in graph.node for inner in subgraphs(node.attribute)]
        pending.extend((inner, depth + 1) for inner in reversed(nested))


def all_graphs(model: ModelProto, limits: Limits) -> Iterator[GraphProto]:
    """Yield the main graph, the training graphs, and every subgraph, even in functions."""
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
    """Yield the dense tensors, and the values and indices of the sparse ones."""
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
    """Return the names of the graph's dense and sparse initializers."""
    names = {tensor.name for tensor in graph.initializer}
    return names.union(sparse.values.name for sparse in graph.sparse_initializer)


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and is_standard(node.domain)


def _function_attributes(model: ModelProto) -> Iterator[AttributeProto]:
    for function in model.functions:
        yield from getattr(function, "attribute_proto", ())  # Since onnx 1.14.
        for node in function.node:
            yield from node.attribute


def implicit_inputs(node: NodeProto) -> list[str]:
    """Return the values from outside `node` that its subgraphs use, in order of first use."""
    return list(dict.fromkeys(name for g in subgraphs(node.attribute) for name in _free_names(g)))


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Sort `nodes` topologically. An order that already works is kept."""
    producers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    consumers: list[list[int]] = [[] for _ in nodes]
    waiting = []
    for at, node in enumerate(nodes):
        needs = {producers[n] for n in (*node.input, *implicit_inputs(node)) if n in producers}
        waiting.append(len(needs))
        for producer in needs:
            consumers[producer].append(at)
    ready = [at for at, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        at = heapq.heappop(ready)
        ordered.append(nodes[at])
        for consumer in consumers[at]:
            waiting[consumer] -= 1
            if not waiting[consumer]:
                heapq.heappush(ready, consumer)
    if len(ordered) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise MalformedError(f"{node_label(stuck)} waits on a cycle in the graph")
    return ordered


def first_output(node: NodeProto) -> str:
    return node.output[0] if node.output else ""


def node_label(node: NodeProto) -> str:
    """Name `node` for a message."""
    return f"the {node.op_type} node {node.name or first_output(node)!r}"


def defined_names(graph: GraphProto) -> set[str]:
    """Return the values that `graph` makes itself. They hide any of the same name outside it."""
    made = (name for node in graph.node for name in node.output)
    return initializer_names(graph).union((value.name for value in graph.input), made)


def _free_names(graph: GraphProto) -> list[str]:
    defined = {"", *defined_names(graph)}
    used = [name for node in graph.node for name in (*node.input, *implicit_inputs(node))]
    used.extend(value.name for value in graph.output)
    return [name for name in used if name not in defined]
