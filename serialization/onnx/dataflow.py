"""Which values a node needs, and an order in which nodes can run."""

import heapq
from collections.abc import Sequence

from onnx import GraphProto, NodeProto

from endian.core.errors import MalformedError
from endian.serialization.onnx.traversal import initializer_names, subgraphs


def implicit_inputs(node: NodeProto) -> list[str]:
    """The values from outside `node` that its subgraphs use, in order of first use."""
    return list(dict.fromkeys(name for g in subgraphs(node.attribute) for name in _free_names(g)))


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """`nodes` with each after those it depends on. An order that already works is kept."""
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


def node_label(node: NodeProto) -> str:
    """How a message names `node`."""
    return f"the {node.op_type} node {node.name or next(iter(node.output), '')!r}"


def defined_names(graph: GraphProto) -> set[str]:
    """The values that `graph` makes itself. They hide any of the same name outside it."""
    made = (name for node in graph.node for name in node.output)
    return initializer_names(graph).union((value.name for value in graph.input), made)


def _free_names(graph: GraphProto) -> list[str]:
    defined = {"", *defined_names(graph)}
    used = [name for node in graph.node for name in (*node.input, *implicit_inputs(node))]
    used.extend(value.name for value in graph.output)
    return [name for name in used if name not in defined]
