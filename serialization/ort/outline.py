"""An ORT model's graph in outline, read in place."""

from collections.abc import Set

from endian.core.limits import Limits
from endian.serialization.files.mapped import Mapped
from endian.serialization.onnx.domains import is_standard
from endian.serialization.ort.index import model_table
from endian.serialization.ort.reading import Table
from endian.serialization.outline import Graph, Node, Outline


def outline_ort(file: Mapped, operators: Set[str], limits: Limits) -> Outline:
    return [(None, _graph(model_table(file, limits).required("graph"), operators))]


def _graph(graph: Table, operators: Set[str]) -> Graph:
    inputs: dict[str, list[int]] = {name: [] for name in graph["inputs"]}
    for value in graph["values"]:
        if (name := value["name"]) in inputs and (kind := value["type"]) and kind["which"] == 1:
            shape = kind["tensor"] and kind["tensor"]["shape"]
            sizes = [dimension["size"] for dimension in shape["dims"]] if shape else []
            inputs[name] = [size["value"] if size and size["which"] == 1 else 0 for size in sizes]
    nodes = (node for node in graph["nodes"] if node["op_type"] in operators)
    standard = (node for node in nodes if is_standard(node["domain"]))
    return Graph(inputs, (_node(node, operators) for node in standard))


def _node(table: Table, operators: Set[str]) -> Node:
    node = Node(table["op_type"], table["name"], table["inputs"], table["outputs"])
    for attribute in table["attributes"]:
        name = attribute["name"]
        if name == "axis":
            node.axis = attribute["i"]
        elif graph := attribute["g"]:
            node.subgraphs.append((name, _graph(graph, operators)))
    return node
