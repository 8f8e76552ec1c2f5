"""Read the outline of a model's graphs in place: their inputs, and the nodes that are asked for."""

from collections.abc import Iterator, Set

from endian.serialization.files.mapped import Bytes, Mapped
from endian.serialization.onnx import tags
from endian.serialization.onnx.domains import ML_DOMAIN, is_standard, plain_domain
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
from endian.serialization.record import Graph, Node, Outline, describe_node

_FUNCTION_ID = tags.FUNCTION_DOMAIN, tags.FUNCTION_NAME, tags.FUNCTION_OVERLOAD
_OPERATOR_ID = tags.NODE_DOMAIN, tags.NODE_OP_TYPE, tags.NODE_OVERLOAD


def imported_opsets(file: Mapped) -> dict[str, int]:
    """Return the version of each domain that the model imports."""
    data, versions = file.data, {}
    for span in spans_of(fields(data, 0, len(file)), tags.MODEL_OPSET):
        opset = fields(data, *span)
        domain = plain_domain(text_of(data, opset, tags.OPSET_DOMAIN))
        versions[domain] = _number(data, opset, tags.OPSET_VERSION)
    return versions


def describe_graphs(file: Mapped) -> dict[str, str]:
    """Describe what the model computes: its nodes, its graphs' outputs and the opsets in use.

    Constants and the tensors in attributes are left out, since they are compared as tensors.
    """
    data, described, opsets = file.data, {}, imported_opsets(file)
    model = fields(data, 0, len(file))
    pending = [("", spans_of(model, tags.MODEL_GRAPH), tags.GRAPH_NODE)]
    for span in spans_of(model, tags.MODEL_FUNCTION):
        name = _full_name(data, fields(data, *span), _FUNCTION_ID)
        pending.append((f"{name}::", [span], tags.FUNCTION_NODE))
    for prefix, spans, wanted in pending:
        body = merged_fields(data, spans, file.touch)
        if wanted == tags.GRAPH_NODE:
            values = (fields(data, *span) for span in spans_of(body, tags.GRAPH_OUTPUT))
            outputs = [text_of(data, value, tags.VALUE_NAME) for value in values]
        else:
            outputs = texts_of(data, body, tags.FUNCTION_OUTPUT)
        described[f"{prefix}outputs"] = ", ".join(outputs)
        for span in spans_of(body, wanted):
            node = fields(data, *span, file.touch)
            key = prefix + ", ".join(texts_of(data, node, tags.NODE_OUTPUT))
            operator, plain = _full_name(data, node, _OPERATOR_ID), []
            domain = plain_domain(text_of(data, node, tags.NODE_DOMAIN))
            for start, end in spans_of(node, tags.NODE_ATTRIBUTE):
                attribute = fields(data, start, end)
                if graph := spans_of(attribute, tags.ATTRIBUTE_GRAPH):
                    name = text_of(data, attribute, tags.ATTRIBUTE_NAME)
                    pending.append((f"{key}::{name}::", graph, tags.GRAPH_NODE))
                elif not _is_weight(attribute, domain):
                    plain.append(bytes(data[start:end]))
            if plain or operator != "Constant":
                inputs = texts_of(data, node, tags.NODE_INPUT)
                described[f"node {key}"] = describe_node(operator, inputs, plain)
                described[f"opset {domain or 'ai.onnx'}"] = str(opsets.get(domain))
    return described


def _full_name(data: Bytes, found: list[Field], parts: tuple[int, int, int]) -> str:
    """Return `domain.name.overload`, which identifies a function or an operator."""
    domain, name, overload = (text_of(data, found, part) for part in parts)
    return ".".join(part for part in (plain_domain(domain), name, overload) if part)


def _is_weight(attribute: list[Field], domain: str) -> bool:
    holders = {tags.ATTRIBUTE_TENSOR, tags.ATTRIBUTE_SPARSE}
    if domain == ML_DOMAIN:
        holders.update(tags.ATTRIBUTE_FLOATS, tags.ATTRIBUTE_INTS)
    return any(key in holders for key, _, _ in attribute)


def _number(data: Bytes, found: list[Field], wanted: int) -> int:
    spans = spans_of(found, wanted)
    return signed(varint(data, spans[-1][0])[0], 64) if spans else 0


class Outliner:
    def __init__(self, file: Mapped, operators: Set[str]) -> None:
        self._file, self._data, self._operators = file, file.data, operators

    def model(self) -> Outline:
        model = fields(self._data, 0, len(self._file))
        roots: Outline = [(None, self._graph(self._inner(model, tags.MODEL_GRAPH)))]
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
            sizes = [_number(self._data, dim, tags.DIMENSION_VALUE) for dim in dims]
            inputs[text_of(self._data, value, tags.VALUE_NAME)] = sizes
        return Graph(inputs, self._nodes(graph, tags.GRAPH_NODE))

    def _nodes(self, found: list[Field], wanted: int) -> Iterator[Node]:
        for node in self._each(found, wanted):
            op_type = text_of(self._data, node, tags.NODE_OP_TYPE)
            if op_type not in self._operators:
                continue
            if is_standard(text_of(self._data, node, tags.NODE_DOMAIN)):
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
            if name in ("axis", "to"):
                setattr(node, name, _number(self._data, attribute, tags.ATTRIBUTE_INT))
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
