"""Which inputs of a graph are indices, and how large the tables are that they index."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto

from endian.serialization.onnx.traversal import is_constant, subgraphs

# These move the values of their first input, and Concat those of all its inputs.
_MOVERS = frozenset(
    """Cast Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Expand Tile Gather
    Concat""".split()  # noqa: SIM905
)
_KEEP_SHAPE = frozenset(["Cast", "Identity", "DequantizeLinear"])
# For each operator, the positions of an input of indices and of the table that it indexes.
_LOOKUPS = {
    "Gather": [(1, 0)],
    "GatherElements": [(1, 0)],
    "GatherBlockQuantized": [(1, 0)],
    "ScatterElements": [(1, 0)],
    "EmbedLayerNormalization": [(0, 2), (1, 4)],
    "QEmbedLayerNormalization": [(0, 2), (1, 4)],
}


def index_bounds(graph: GraphProto) -> dict[str, int]:
    """For each input that indexes tables of a known size, the smallest of those sizes."""
    sources = {value.name: {value.name} for value in graph.input}
    shapes: dict[str, list[int]] = {}
    bounds: dict[str, int] = {}
    for node in _nodes(graph, shapes):
        axis = next((each.i for each in node.attribute if each.name in ("axis", "gather_axis")), 0)
        for indices, table in _LOOKUPS.get(node.op_type, ()):
            shape = shapes.get(node.input[table], []) if table < len(node.input) else []
            size = shape[axis] if -len(shape) <= axis < len(shape) else 0
            for name in sources.get("".join(node.input[indices : indices + 1]), ()):
                bounds[name] = min(size, bounds.get(name, size))
        if node.op_type in _MOVERS:
            moved = node.input if node.op_type == "Concat" else node.input[:1]
            origins = {source for name in moved for source in sources.get(name, ())}
            sources.update(dict.fromkeys(node.output, origins))
        if node.op_type in _KEEP_SHAPE and node.input and node.input[0] in shapes:
            shapes.update(dict.fromkeys(node.output, shapes[node.input[0]]))
    return {name: size for name, size in bounds.items() if size > 0}


def _nodes(graph: GraphProto, shapes: dict[str, list[int]]) -> Iterator[NodeProto]:
    """The nodes of `graph` and its subgraphs. The shapes that they declare are put in `shapes`."""
    for value in (*graph.input, *graph.value_info):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    shapes.update((tensor.name, list(tensor.dims)) for tensor in graph.initializer)
    shapes.update((each.values.name, list(each.dims)) for each in graph.sparse_initializer)
    for node in graph.node:
        for attribute in node.attribute if is_constant(node) else ():
            dims = attribute.t.dims or attribute.sparse_tensor.dims or [len(attribute.floats)]
            shapes.update((name, list(dims)) for name in node.output)
        yield node
        for inner in subgraphs(node.attribute):
            yield from _nodes(inner, shapes)
