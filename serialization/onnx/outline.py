"""A model's graphs in outline, read in place: their inputs, and the nodes that are asked for."""

from collections.abc import Iterator, Set

from endian.serialization.files.mapped import Mapped
from endian.serialization.onnx import tags
from endian.serialization.onnx.domains import is_standard
from endian.serialization.outline import Graph, Node, Outline
from endian.serialization.protobuf.wire import (
    Field,
    fields,
    merged_fields,
    signed,
    spans_of,
    text_of,
    texts_of,
    varint,
)


def outline_model(file: Mapped, operators: Set[str]) -> Outline:
    return _Outliner(file, operators).model()


def imported_domains(file: Mapped) -> set[str]:
    opsets = spans_of(fields(file.data, 0, len(file)), tags.MODEL_OPSET)
    return {text_of(file.data, fields(file.data, *span), tags.OPSET_DOMAIN) for span in opsets}


class _Outliner:
    def __init__(self, file: Mapped, operators: Set[str]) -> None:
        self._file, self._data, self._operators = file, file.data, operators

    def model(self) -> Outline:
        model = fields(self._data, 0, len(self._file))
        roots: Outline = []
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
