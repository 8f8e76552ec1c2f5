"""Recognise an ORT model, checkpoint or LoRA adapter, and read the outline of a model's graph."""

from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial

from endian.core.errors import EndianError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.onnx.domains import ML_DOMAIN, is_standard, plain_domain
from endian.serialization.ort import tables
from endian.serialization.ort.index import index_adapter, index_checkpoint, index_ort, model_table
from endian.serialization.ort.reading import Flatbuffer, Table
from endian.serialization.record import FileIndex, FormatRecord, Graph, Node, Outline, describe_node


def outline_ort(file: Mapped, operators: Set[str], limits: Limits) -> Outline:
    return [(None, _graph(model_table(file, limits).required("graph"), operators))]


def _graph(graph: Table, operators: Set[str]) -> Graph:
    inputs: dict[str, list[int]] = {name: [] for name in graph["inputs"]}
    for value in graph["values"]:
        if (name := value["name"]) not in inputs or not (kind := value["type"]):
            continue
        if kind["which"] == 1 and kind["tensor"] and (shape := kind["tensor"]["shape"]):
            sizes = [dimension["size"] for dimension in shape["dims"]]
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


def describe_ort(file: Mapped, limits: Limits) -> dict[str, str]:
    """Describe the nodes and the outputs of each graph, without the tensors that they hold."""
    described, pending = {}, [("", model_table(file, limits).required("graph"))]
    for prefix, graph in pending:
        described[f"{prefix}outputs"] = ", ".join(graph["outputs"])
        for node in graph["nodes"]:
            key, domain, values = prefix + ", ".join(node["outputs"]), node["domain"], []
            for attribute in node["attributes"]:
                if inner := attribute["g"]:
                    pending.append((f"{key}::{attribute['name']}::", inner))
                else:
                    values.append(_attribute_text(file, attribute, domain).encode())
            name = f"{plain_domain(domain)}.{node['op_type']}".lstrip(".")
            operator = f"{name}-{node['since_version']}"
            described[f"node {key}"] = describe_node(operator, node["inputs"], values)
    return described


def _attribute_text(file: Mapped, attribute: Table, domain: str) -> str:
    """Spell an attribute out, except for ONNX-ML's lists of numbers, which count as tensors."""
    kinds = ("name", "f", "i") if domain == ML_DOMAIN else ("name", "f", "i", "floats", "ints")
    spans = [attribute["s"] or (0, 0), *attribute["strings"]]
    return repr([*(attribute[kind] for kind in kinds), *(bytes(file.data[a:b]) for a, b in spans)])


def predates_identifier(file: Mapped) -> bool:
    """Return whether `file` is an ORT model from before the format had an identifier."""
    try:
        return Flatbuffer(file, DEFAULT_LIMITS).root("Session")["version"] in ("1", "1.4.0")
    except EndianError:
        return False


def _is_marked(identifier: bytes, largest_root: int, file: Mapped) -> bool:
    root = int.from_bytes(file.data[:4], "little")
    return file.data[4:8] == identifier and root % 4 == 0 and root < largest_root


def _record(
    identifier: bytes, index: Callable[[Mapped, ExternalFiles, Limits], FileIndex]
) -> FormatRecord:
    return FormatRecord(
        # A flatbuffer starts with a small offset; a protobuf's name could put the letters here too.
        has_signature=partial(_is_marked, identifier, 1 << 24),
        resembles=partial(_is_marked, identifier, 1 << 32),
        index=index,
    )


MODEL = replace(
    _record(tables.MODEL_IDENTIFIER, index_ort), outline=outline_ort, describe=describe_ort
)
CHECKPOINT = _record(tables.CHECKPOINT_IDENTIFIER, index_checkpoint)
ADAPTER = _record(tables.ADAPTER_IDENTIFIER, index_adapter)
