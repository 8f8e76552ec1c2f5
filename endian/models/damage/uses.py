"""What a model's nodes require of each of its tensors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from endian.models.damage.requirements import (
    ALONG_AN_AXIS,
    BY_OPERATOR,
    Requirement,
    indices_within,
)
from endian.serialization.keys import node_step
from endian.serialization.outline import Graph, Node
from endian.serialization.reader import StoredModel, read_graphs
from endian.serialization.stored import StoredTensor, storage

# Other nodes say nothing about constants.
_TELLING = frozenset([*BY_OPERATOR, "Constant", "If", "Loop", "Scan", "SequenceMap"])


class _Value(NamedTuple):
    key: str | None = None
    """The tensor that holds it, if it is a constant."""
    shape: Sequence[int] = ()


class _Scope(NamedTuple):
    prefix: str
    """What the keys of this graph's tensors start with."""
    values: dict[str, _Value]
    """Its inputs, and the outputs of its Constant nodes so far."""


def requirements(model: StoredModel) -> dict[str, list[Requirement]]:
    """By key. Tensors that nothing is known to be required of are left out."""
    finder = _Finder(model)
    for path, graph in read_graphs(model, _TELLING):
        finder.graph(graph, "" if path is None else f"{path}::", [])
    return {key: list(needs.values()) for key, needs in finder.found.items()}


class _Finder:
    def __init__(self, tensors: Mapping[str, StoredTensor]) -> None:
        self.found: dict[str, dict[str, Requirement]] = {}
        # Where tensors share a path, no use can be pinned on one of them.
        paths = Counter(storage(tensor).path for tensor in tensors.values())
        self._constants = {
            key: _Value(key, tensor.shape) for key, tensor in tensors.items() if paths[key] == 1
        }

    def graph(self, graph: Graph, prefix: str, outer: list[_Scope]) -> None:
        values = {name: _Value(None, dims) for name, dims in graph.inputs.items()}
        scopes = [_Scope(prefix, values), *outer]
        for node in graph.nodes:
            step = prefix + node_step("".join(node.outputs[:1]), node.name, node.op_type)
            if node.op_type in BY_OPERATOR:
                self._note(node, [self._resolve(name, scopes) for name in node.inputs])
            for name, subgraph in node.subgraphs:
                self.graph(subgraph, f"{step}::{name}::", scopes)
            if node.op_type == "Constant" and (output := self._constants.get(f"{step}::value")):
                values.update(dict.fromkeys(node.outputs, output))

    def _resolve(self, name: str, scopes: list[_Scope]) -> _Value:
        for prefix, values in scopes if name else ():
            if value := self._constants.get(prefix + name) or values.get(name):
                return value
        return _Value()

    def _note(self, node: Node, inputs: list[_Value]) -> None:
        for position, need in BY_OPERATOR[node.op_type].items():
            if position >= len(inputs) or (key := inputs[position].key) is None:
                continue
            shape = inputs[0].shape
            has_axis = node.op_type in ALONG_AN_AXIS and -len(shape) <= node.axis < len(shape)
            if has_axis and shape[node.axis] > 0:
                need = indices_within(node.op_type, shape[node.axis])
            self.found.setdefault(key, {})[need.text] = need
