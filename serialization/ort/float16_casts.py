"""Put Casts around float16 operators, most of which have no kernel for the CPU.

onnxruntime adds them itself when it loads an `.onnx` file, but takes an `.ort` file as it stands.
"""

from collections.abc import Mapping, Set

from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper

from endian.core.limits import Limits
from endian.serialization.onnx.element_types import TYPE_ATTRIBUTES, mentioned_types
from endian.serialization.onnx.names import Names, names_in
from endian.serialization.onnx.traversal import implicit_inputs, is_constant
from endian.serialization.ort.operators import Operators
from endian.serialization.ort.value_types import TypedGraph, typed_graph

_HALF, _FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT
# These only move values, and have kernels for every type. BitCast needs the very bits.
_TAKE_FLOAT16 = frozenset(
    """Cast ConstantOfShape Identity Shape Size Reshape Flatten Squeeze Unsqueeze Transpose Concat
    Slice Gather GatherElements GatherND BitCast""".split()  # noqa: SIM905
)


def cast_around_float16(model: ModelProto, limits: Limits) -> int:
    """Have `model`'s nodes compute in float32, as the runtime would. Returns how many changed."""
    if model.functions or _HALF not in mentioned_types(model, limits):  # ORT refuses functions.
        return 0
    return _wrap(typed_graph(model, Operators(model)), {}, Names(names_in(model, limits)))


def _wrap(typed: TypedGraph, outer: Mapping[str, TypeProto], names: Names) -> int:
    types, count = {**outer, **typed.types}, 0
    nodes = [node for node in typed.graph.node if is_constant(node)]
    wide: dict[str, str] = {}
    for node, inner in zip(typed.nodes, typed.inner, strict=True):
        count += sum(_wrap(graph, types, names) for graph in inner)
        used = {name: types[name] for name in (*node.input, *node.output) if name in types}
        only_tensors = all(each.HasField("tensor_type") for each in used.values())
        halves = {name for name, each in used.items() if each.tensor_type.elem_type == _HALF}
        if halves and only_tensors and not inner and node.op_type not in _TAKE_FLOAT16:
            nodes += _between_casts(node, halves, wide, names)
            count += 1
        else:
            nodes.append(node)
    if count:
        read = {name for node in nodes for name in (*node.input, *implicit_inputs(node))}
        read.update(value.name for value in typed.graph.output)
        unread, old = set(wide) - read, len(typed.graph.node)
        kept = (n for n in nodes if not (n.op_type == "Cast" and n.output[0] in unread))
        typed.graph.node.extend(kept)
        del typed.graph.node[:old]
    return count


def _between_casts(
    node: NodeProto, halves: Set[str], wide: dict[str, str], names: Names
) -> list[NodeProto]:
    """Return `node` between its Casts. `wide` names the float32 form of each value that has one."""
    before, after = [], []
    for at, name in enumerate(node.input):
        if name in halves:
            if name not in wide:
                wide[name] = names.fresh(name, "float32")
                before.append(helper.make_node("Cast", [name], [wide[name]], to=_FLOAT))
            node.input[at] = wide[name]
    for at, name in enumerate(node.output):
        if name in halves:
            node.output[at] = wide[name] = names.fresh(name, "float32")
            after.append(helper.make_node("Cast", [wide[name]], [name], to=_HALF))
    for attribute in node.attribute:
        if attribute.name in TYPE_ATTRIBUTES and attribute.i == _HALF:
            attribute.i = _FLOAT
    return [*before, node, *after]
