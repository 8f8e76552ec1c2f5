"""Bound how far a model's local functions expand, and bind their attributes for a call."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from endian.core.errors import MalformedError
from endian.core.limits import Limits
from endian.serialization.onnx.domains import plain_domain
from endian.serialization.onnx.traversal import graphs_under, subgraphs

FunctionId: TypeAlias = tuple[str, str, str]

# Sizes are in bytes. A node costs a runtime far more than the few that it takes in a file.
_NODE_COST = 256
# Every file counts as this much larger, so that a small one may still call a layer many times.
_ALLOWANCE = 4 << 20


def function_id(function: FunctionProto) -> FunctionId:
    return plain_domain(function.domain), function.name, getattr(function, "overload", "")


def callee_id(node: NodeProto) -> FunctionId:
    return plain_domain(node.domain), node.op_type, getattr(node, "overload", "")


def nested_nodes(nodes: Iterable[NodeProto], limits: Limits) -> Iterator[NodeProto]:
    """Yield `nodes`, and the nodes of their subgraphs."""
    for node in nodes:
        yield node
        for subgraph in subgraphs(node.attribute):
            for graph in graphs_under(subgraph, limits, 1):
                yield from graph.node


class LocalFunctions:
    """A model's local functions. The constructor refuses recursion and excessive fan-out."""

    def __init__(self, model: ModelProto, limits: Limits) -> None:
        self._limits = limits
        self.by_id = {function_id(function): function for function in model.functions}
        self._calls: dict[FunctionId, Counter[FunctionId]] = {}
        self._own_size: dict[FunctionId, int] = {}
        self._expanded: dict[FunctionId, tuple[int, int]] = {}
        self._stored = _ALLOWANCE
        self._copied = 0
        if not self.by_id:
            return
        for key, function in self.by_id.items():
            self._calls[key], count = self._scan(function.node)
            self._own_size[key] = function.ByteSize() + count * _NODE_COST
        calls, count = self._scan(model.graph.node)
        self._stored += sum(self._own_size.values()) + count * _NODE_COST
        self._stored += sum(
            node.ByteSize() for node in model.graph.node if callee_id(node) in self.by_id
        )
        for key in self.by_id:
            self._expand(key, ())
        self._check(sum(self._expanded[key][0] * times for key, times in calls.items()))

    def reachable(self, nodes: Iterable[NodeProto]) -> set[FunctionId]:
        """Return the functions that `nodes` call, directly or not."""
        found: set[FunctionId] = set()
        pending = list(self._scan(nodes)[0])
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                pending.extend(self._calls[key])
        return found

    def bound(self, call: NodeProto) -> FunctionProto:
        """Return a copy of the function that `call` names, with `call`'s attributes in place."""
        copy = FunctionProto()
        copy.CopyFrom(self.by_id[callee_id(call)])
        self._spend(self._own_size[callee_id(call)])
        # A graph passed as an attribute grows with every use, which no count of calls shows.
        bind_attributes(copy, {each.name: each for each in call.attribute}, self._spend)
        return copy

    def _spend(self, size: int) -> None:
        self._copied += size
        self._check(self._copied)

    def _scan(self, nodes: Iterable[NodeProto]) -> tuple[Counter[FunctionId], int]:
        callees = [callee_id(node) for node in nested_nodes(nodes, self._limits)]
        return Counter(key for key in callees if key in self.by_id), len(callees)

    def _expand(self, key: FunctionId, callers: tuple[FunctionId, ...]) -> tuple[int, int]:
        """Return the function's size with every call inlined, and how deep those calls nest."""
        if key in callers:
            cycle = " > ".join(name for _, name, _ in (*callers[callers.index(key) :], key))
            raise MalformedError(f"the function {key[1]!r} calls itself: {cycle}")
        self._limits.check("max_depth", len(callers) + 1, "the nesting of functions")
        if key not in self._expanded:
            size, depth = self._own_size[key], 1
            for callee, times in self._calls[key].items():
                inner_size, inner_depth = self._expand(callee, (*callers, key))
                size, depth = size + inner_size * times, max(depth, inner_depth + 1)
            self._limits.check("max_depth", depth, "the nesting of functions")
            self._expanded[key] = size, depth
        return self._expanded[key]

    def _check(self, size: int) -> None:
        factor = -(-size // self._stored)
        self._limits.check(
            "max_expansion", factor, "the factor by which functions expand the model"
        )


def bind_attributes(
    function: FunctionProto,
    given: Mapping[str, AttributeProto],
    spend: Callable[[int], None] | None = None,
) -> None:
    """Replace references to attributes with their values, in place.

    `spend` is told the size of each value before it is copied.
    """
    defaults = getattr(function, "attribute_proto", [])  # Since onnx 1.14.
    values = {**{each.name: each for each in defaults}, **given}
    pending = list(function.node)
    while pending:
        node = pending.pop()
        for index in reversed(range(len(node.attribute))):
            attribute = node.attribute[index]
            if not attribute.ref_attr_name:
                pending.extend(inner for graph in subgraphs([attribute]) for inner in graph.node)
            elif (value := values.get(attribute.ref_attr_name)) is None:
                del node.attribute[index]
            else:
                if spend:
                    spend(value.ByteSize())
                name = attribute.name
                attribute.CopyFrom(value)
                attribute.name = name
    del function.attribute[:], defaults[:]
