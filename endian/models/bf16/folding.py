"""Keep onnxruntime from folding 16-bit constants as it loads a lowered model.

On s390x, its 1.23 exchanges the neighbours of every 16-bit constant that it folds. It never folds
a sequence, so a constant that passes through one is computed at run time, and correctly.
"""

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from endian.core.limits import Limits
from endian.models.bf16.casts import FIRST_OPSET, CastWriter
from endian.serialization.onnx.domains import is_standard
from endian.serialization.onnx.names import Names, names_in
from endian.serialization.onnx.tensor import from_array
from endian.serialization.onnx.traversal import is_constant, subgraphs

_HALVES = (TensorProto.BFLOAT16, TensorProto.FLOAT16)


def prevent_folding(model: ModelProto, limits: Limits) -> None:
    names = Names(names_in(model, limits))
    _guard(model.graph, {}, names)
    for function in model.functions:  # The runtime inlines it, and any argument may be a constant.
        if any(is_standard(each.domain) for each in function.opset_import):
            _guard(function, dict.fromkeys(function.input, TensorProto.UNDEFINED), names)


def _guard(body: GraphProto | FunctionProto, outer: dict[str, int], names: Names) -> None:
    """Prevent folding in `body`. `outer` holds the enclosing constants, with any known types."""
    known, writer = dict(outer), CastWriter(body, names, FIRST_OPSET)
    if isinstance(body, GraphProto):
        known |= {tensor.name: tensor.data_type for tensor in body.initializer}
    for node in list(body.node):
        for graph in subgraphs(node.attribute):
            _guard(graph, known, names)
        if is_constant(node):
            stored = node.attribute[0].t.data_type if node.attribute else TensorProto.UNDEFINED
            known |= dict.fromkeys(node.output, stored)
        elif node.op_type in ("Shape", "Size") or all(name in known for name in node.input if name):
            if (place := _input_to_hide(node, known)) is None:
                known |= dict.fromkeys(node.output, TensorProto.UNDEFINED)
            else:
                source = node.input[place]
                listed = writer.compute(source, "SequenceConstruct", source)
                first = writer.compute(source, "Constant", value=from_array(np.int64(0)))
                node.input[place] = writer.compute(source, "SequenceAt", listed, first)
        writer.place(node)
    writer.finish()


def _input_to_hide(node: NodeProto, known: dict[str, int]) -> int | None:
    """Choose the input to hide from the optimizer, if `node` would fold to 16-bit values."""
    if node.op_type in ("Shape", "Size") or not node.input:
        return None
    if node.op_type in ("Cast", "ConstantOfShape"):
        made = [each.i if each.name == "to" else each.t.data_type for each in node.attribute]
        is_listable = known.get(node.input[0]) != TensorProto.BFLOAT16  # No sequence holds it.
        return 0 if is_listable and any(each in _HALVES for each in made) else None
    types = [known.get(name) for name in node.input]
    return types.index(TensorProto.FLOAT16) if TensorProto.FLOAT16 in types else None
