"""A model's graphs in outline, read in place: their inputs, and the nodes that are asked for."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from endian.core.limits import Limits
from endian.serialization import onnx_tags as tags
from endian.serialization.domains import is_standard
from endian.serialization.formats import Format
from endian.serialization.mapped import Mapped
from endian.serialization.ort.index import model_table
from endian.serialization.ort.reading import Table
from endian.serialization.wire import (
    Field,
    fields,
    merged_fields,
    signed,
    spans_of,
    text_of,
    texts_of,
    varint,
)


@dataclass(slots=True)
class Node:
    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    axis: int = 0
    subgraphs: list[tuple[str, "Graph"]] = field(default_factory=list)
    """Each with its step in a key."""


@dataclass(slots=True)
class Graph:
    inputs: dict[str, list[int]]
    """Their dimensions, with 0 for any that is not fixed."""
    nodes: Iterator[Node]


def read_graphs(
    file: Mapped, found: Format, operators: Set[str], limits: Limits
) -> list[tuple[str | None, Graph]]:
    """The main graph and the functions, each with the start of its keys.

    Nodes other than these standard `operators` are passed over. `file` must have been indexed,
    which shows that its nesting is within the limits.
    """
    if found is Format.ORT:
        return [(None, _ort_graph(model_table(file, limits).required("graph"), operators))]
    return _Protobuf(file, operators).model() if found is Format.ONNX else []


def _ort_graph(graph: Table, operators: Set[str]) -> Graph:
    inputs: dict[str, list[int]] = {name: [] for name in graph["inputs"]}
    for value in graph["values"]:
        if (name := value["name"]) in inputs and (kind := value["type"]) and kind["which"] == 1:
            shape = kind["tensor"] and kind["tensor"]["shape"]
            sizes = [dimension["size"] for dimension in shape["dims"]] if shape else []
            inputs[name] = [size["value"] if size and size["which"] == 1 else 0 for size in sizes]
    nodes = (node for node in graph["nodes"] if node["op_type"] in operators)
    standard = (node for node in nodes if is_standard(node["domain"]))
    return Graph(inputs, (_ort_node(node, operators) for node in standard))


def _ort_node(table: Table, operators: Set[str]) -> Node:
    node = Node(table["op_type"], table["name"], table["inputs"], table["outputs"])
    for attribute in table["attributes"]:
        name = attribute["name"]
        if name == "axis":
            node.axis = attribute["i"]
        elif graph := attribute["g"]:
            node.subgraphs.append((name, _ort_graph(graph, operators)))
    return node


class _Protobuf:
    def __init__(self, file: Mapped, operators: Set[str]) -> None:
        self._file, self._data, self._operators = file, file.data, operators

    def model(self) -> list[tuple[str | None, Graph]]:
        model = fields(self._data, 0, len(self._file))
        roots: list[tuple[str | None, Graph]] = []
        roots.append((None, self._graph(self._inner(model, tags.MODEL_GRAPH))))
        for function in self._each(model, tags.MODEL_FUNCTION):
            inputs = texts_of(self._data, function, tags.FUNCTION_INPUT)
            graph = Graph({name: [] for name in inputs}, self._nodes(function, tags.FUNCTION_NODE))
            roots.append((text_of(self._data, function, tags.FUNCTION_NAME), graph))
        return roots

    def _graph(self, graph: list[Field]) -> Graph:
        inputs = {}
        for value in self._each(graph, tags.GRAPH_INPUT):
            shape = self._inner(value, tags.VALUE_TYPE, tags.TYPE_TENSOR, tags.TYPE_SHAPE)
            dims = self._each(shape, tags.SHAPE_DIMENSION)
            sizes = [self._number(dim, tags.DIMENSION_VALUE) for dim in dims]
            inputs[text_of(self._data, value, tags.VALUE_NAME)] = sizes
        return Graph(inputs, self._nodes(graph, tags.GRAPH_NODE))

    def _nodes(self, found: list[Field], wanted: int) -> Iterator[Node]:
        for node in self._each(found, wanted):
            op_type = text_of(self._data, node, tags.NODE_OP_TYPE)
            if op_type in self._operators and is_standard(
                text_of(self._data, node, tags.NODE_DOMAIN)
            ):
                yield self._node(op_type, node)

    def _node(self, op_type: str, found: list[Field]) -> Node:
        node = Node(
            op_type,
            text_of(self._data, found, tags.NODE_NAME),
            texts_of(self._data, found, tags.NODE_INPUT),
            texts_of(self._data, found, tags.NODE_OUTPUT),
        )
        for attribute in self._each(found, tags.NODE_ATTRIBUTE):
            name = text_of(self._data, attribute, tags.ATTRIBUTE_NAME)
            if name == "axis":
                node.axis = self._number(attribute, tags.ATTRIBUTE_INT)
            elif graph := self._inner(attribute, tags.ATTRIBUTE_GRAPH):
                node.subgraphs.append((name, self._graph(graph)))
        return node

    def _inner(self, found: list[Field], *path: int) -> list[Field]:
        for wanted in path:
            found = merged_fields(self._data, spans_of(found, wanted), self._file.touch)
        return found

    def _each(self, found: list[Field], wanted: int) -> Iterator[list[Field]]:
        for start, end in spans_of(found, wanted):
            self._file.touch(end - start)
            yield fields(self._data, start, end)

    def _number(self, found: list[Field], wanted: int) -> int:
        spans = spans_of(found, wanted)
        return signed(varint(self._data, spans[-1][0])[0], 64) if spans else 0
