"""Find what is valid in a file, but is mishandled by the program that loads it on s390x."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from endian.models.damage.hazards import GRID_TYPES, GRIDS, Hazard
from endian.models.damage.writer_rules import EXCHANGED_TYPES
from endian.serialization.formats import Format
from endian.serialization.keys import node_key_part
from endian.serialization.model_set import ModelSet
from endian.serialization.reader import StoredModel, read_graphs
from endian.serialization.record import Graph

FOLDING = Hazard(
    "onnxruntime-folding",
    (),
    "onnxruntime 1.23 on s390x corrupts the 16-bit values that it computes from constants alone",
    "add --run to see whether that happens here; endian.models.Session avoids the fault",
)
# These give the type of their first input, and have kernels for 16 bits, so that they are folded.
_MOVERS = frozenset(
    ["Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Concat", "Slice", "Gather"]
)
_FOLDED = _MOVERS | {"Constant", "Cast", "If", "Loop", "Scan", "Add", "Sub", "Mul", "Div", "Sqrt"}


def loader_hazards(models: ModelSet) -> Iterator[Hazard]:
    for prefix, model in models.models.items():
        if model.format is Format.GGUF and model.byteorder == "little":
            name = prefix.removesuffix("::") or "the model"
            text = f"{name} is little-endian, and llama.cpp on s390x loads only big-endian files"
            step = "write one with `endian convert IN OUT --byteorder big`"
            yield Hazard("gguf-byte-order", (), text, step)
            if grids := [prefix + key for key, each in model.items() if each.type in GRID_TYPES]:
                yield replace(GRIDS, tensors=tuple(grids))
        elif model.format is Format.ONNX:
            folded = _folded(model, read_graphs(model, _FOLDED)[0][1], "", {})
            if names := tuple(prefix + name for name in folded):
                yield replace(FOLDING, tensors=names)


def _folded(
    model: StoredModel, graph: Graph, prefix: str, outer: Mapping[str, bool]
) -> Iterator[str]:
    """Yield the 16-bit values that constant folding makes.

    `outer` tells, for each constant of the enclosing graphs, whether it has 16 bits.
    """
    constants = dict(outer)
    for key, tensor in model.items():
        if key.startswith(prefix) and (name := key.removeprefix(prefix)) not in graph.inputs:
            constants[name.removesuffix("::value")] = tensor.type in EXCHANGED_TYPES
    for node in graph.nodes:
        for attribute, inner in node.subgraphs:
            path = f"{prefix}{node_key_part(node.outputs, node.name, node.op_type)}::{attribute}::"
            yield from _folded(model, inner, path, constants)
        if node.subgraphs or not all(name in constants for name in node.inputs if name):
            continue
        is_moved = node.op_type in _MOVERS and any(map(constants.get, node.inputs[:1]))
        is_narrow = is_moved or node.to in EXCHANGED_TYPES
        for name in node.outputs:
            constants.setdefault(name, is_narrow)
            if is_narrow:
                yield prefix + name
