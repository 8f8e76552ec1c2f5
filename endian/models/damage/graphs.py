"""Just enough of a model's graphs to tell how its constants are used, read in place."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from endian.core.limits import Limits
from endian.models.damage.requirements import BY_OPERATOR
from endian.serialization.formats import Format
from endian.serialization.mapped import Mapped
from endian.serialization.ort.index import model_table
from endian.serialization.ort.reading import Table
from endian.serialization.wire import (
    LENGTH,
    VARINT,
    Field,
    Span,
    fields,
    merged_fields,
    signed,
    spans_of,
    tag,
    varint,
)

_STANDARD_DOMAINS = ("", "ai.onnx")
# Other nodes say nothing about constants, and are passed over unread.
_WANTED = frozenset([*BY_OPERATOR, "Constant", "If", "Loop", "Scan", "SequenceMap"])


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


def read_graphs(file: Mapped, found: Format, limits: Limits) -> list[tuple[str | None, Graph]]:
    """The main graph and the functions, each with the start of its keys.

    `file` must have been indexed, which shows that its nesting is within the limits.
    """
    if found is Format.ORT:
        return [(None, _ort_graph(model_table(file, limits).required("graph")))]
    return _Protobuf(file).model() if found is Format.ONNX else []


def _ort_graph(graph: Table) -> Graph:
    inputs: dict[str, list[int]] = {name: [] for name in graph["inputs"]}
    for value in graph["values"]:
        if (name := value["name"]) in inputs and (kind := value["type"]) and kind["which"] == 1:
            shape = kind["tensor"] and kind["tensor"]["shape"]
            sizes = [dimension["size"] for dimension in shape["dims"]] if shape else []
            inputs[name] = [size["value"] if size and size["which"] == 1 else 0 for size in sizes]
    nodes = (node for node in graph["nodes"] if node["op_type"] in _WANTED)
    return Graph(inputs, (_ort_node(node) for node in nodes if node["domain"] in _STANDARD_DOMAINS))


def _ort_node(table: Table) -> Node:
    node = Node(table["op_type"], table["name"], table["inputs"], table["outputs"])
    for attribute in table["attributes"]:
        name = attribute["name"]
        if name == "axis":
            node.axis = attribute["i"]
        elif graph := attribute["g"]:
            node.subgraphs.append((name, _ort_graph(graph)))
    return node


class _Protobuf:
    """The numbers are those of the fields in onnx.proto."""

    def __init__(self, file: Mapped) -> None:
        self._file = file

    def model(self) -> list[tuple[str | None, Graph]]:
        model = self._fields([(0, len(self._file))])
        roots: list[tuple[str | None, Graph]] = [(None, self._graph(self._inner(model, 7)))]
        for function in self._each(model, 25):
            inputs: dict[str, list[int]] = {name: [] for name in self._texts(function, 4)}
            nodes = self._nodes(function, 7)
            roots.append((self._text(function, 1), Graph(inputs, nodes)))
        return roots

    def _graph(self, graph: list[Field]) -> Graph:
        inputs = {}
        for value in self._each(graph, 11):
            shape = self._inner(self._inner(self._inner(value, 2), 1), 2)
            inputs[self._text(value, 1)] = [self._number(dim, 1) for dim in self._each(shape, 1)]
        return Graph(inputs, self._nodes(graph, 1))

    def _nodes(self, found: list[Field], number: int) -> Iterator[Node]:
        for node in self._each(found, number):
            if self._text(node, 4) in _WANTED and self._text(node, 7) in _STANDARD_DOMAINS:
                yield self._node(node)

    def _node(self, found: list[Field]) -> Node:
        node = Node(
            self._text(found, 4),
            self._text(found, 3),
            self._texts(found, 1),
            self._texts(found, 2),
        )
        for attribute in self._each(found, 5):
            name = self._text(attribute, 1)
            if name == "axis":
                node.axis = self._number(attribute, 3)
            elif graph := self._inner(attribute, 6):
                node.subgraphs.append((name, self._graph(graph)))
        return node

    def _fields(self, spans: list[Span]) -> list[Field]:
        return merged_fields(self._file.data, spans, self._file.touch)

    def _inner(self, found: list[Field], number: int) -> list[Field]:
        return self._fields(_spans(found, number))

    def _each(self, found: list[Field], number: int) -> Iterator[list[Field]]:
        for span in _spans(found, number):
            self._file.view(*span)  # Counts the visit, so that pages are given back.
            yield fields(self._file.data, *span, self._file.touch)

    def _texts(self, found: list[Field], number: int) -> list[str]:
        data, spans = self._file.data, _spans(found, number)
        return [str(data[start:end], "utf-8", "surrogateescape") for start, end in spans]

    def _text(self, found: list[Field], number: int) -> str:
        return "".join(self._texts(found, number)[-1:])

    def _number(self, found: list[Field], number: int) -> int:
        starts = [start for key, start, _ in found if key == tag(number, VARINT)]
        return signed(varint(self._file.data, starts[-1])[0], 64) if starts else 0


def _spans(found: list[Field], number: int) -> list[Span]:
    """Where the length-delimited fields with this number lie."""
    return spans_of(found, tag(number, LENGTH))
