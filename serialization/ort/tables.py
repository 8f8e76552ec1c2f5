"""The tables of the ORT format that endian reads or writes. The reader and writer both follow it.

Each table lists its fields in slot order, as `name:kind`; `-` is a slot that we do not use. A kind
is a scalar, `text` (UTF-8), `blob` (a string of any bytes), `data` (tensor bytes), another table,
or `[kind]` for a vector.
"""

from typing import Any, NamedTuple

from flatbuffers import number_types

from endian.core.errors import UnsupportedError
from endian.core.types import ElementType

MODEL_IDENTIFIER, MODEL_VERSION = b"ORTM", 6
CHECKPOINT_IDENTIFIER, CHECKPOINT_VERSION = b"ODTC", 2
ADAPTER_IDENTIFIER, ADAPTER_VERSION = b"TORT", 1

_DESCRIPTION = {
    "Session": "version:text model:Model - resolver:Resolver",
    "Model": "ir_version:i64 opsets:[Opset] producer_name:text producer_version:text domain:text "
    "model_version:i64 doc_string:text graph:Graph graph_doc:text metadata:[Pair]",
    "Opset": "domain:text version:i64",
    "Pair": "key:text value:text",
    "Graph": "initializers:[Tensor] values:[Value] nodes:[Node] max_node_index:u32 "
    "edges:[Edges] inputs:[text] outputs:[text] sparse_initializers:[Sparse]",
    "Node": "name:text doc_string:text domain:text since_version:i32 index:u32 op_type:text "
    "fused:i32 - inputs:[text] outputs:[text] attributes:[Attribute] input_counts:[i32] "
    "implicit_inputs:[text]",
    "Edges": "node:u32 incoming:[edge] outgoing:[edge]",
    "Attribute": "name:text doc_string:text type:i32 f:f32 i:i64 s:blob t:Tensor g:Graph "
    "floats:[f32] ints:[i64] strings:[blob] tensors:[Tensor] graphs:[Graph]",
    "Tensor": "name:text doc_string:text dims:[i64] type:i32 raw:data strings:[blob] "
    "external_offset:i64",
    "Sparse": "values:Tensor indices:Tensor dims:[i64]",
    "Value": "name:text doc_string:text type:Type",
    # A union: `which` is 1, 2 or 3 for the three tables that follow.
    "Type": "denotation:text which:u8 tensor:TensorType|sequence:SequenceType|map:MapType",
    "TensorType": "element:i32 shape:Shape",
    "SequenceType": "element:Type",
    "MapType": "key:i32 value:Type",
    "Shape": "dims:[Dimension]",
    "Dimension": "size:Size denotation:text",
    # `which` is 0 for an unknown size, 1 for `value` and 2 for `param`.
    "Size": "which:u8 value:i64 param:text",
    "Resolver": "operators:[Operator]",
    "Operator": "id:text types:[TypeUse]",
    "TypeUse": "name:text arguments:[Argument]",
    "Argument": "is_output:u8 index:u32",
    "Checkpoint": "version:i32 module:Module optimizers:[Optimizer]",
    "Module": "trainable:[Tensor] frozen:[Tensor] is_nominal:u8 has_external_data:u8",
    "Optimizer": "name:text - - states:[OptimizerState]",
    "OptimizerState": "parameter:text momentums:[Tensor]",
    "Adapter": "format_version:i32 adapter_version:i32 model_version:i32 parameters:[Parameter]",
    "Parameter": "name:text dims:[i64] type:i32 raw:data",
}

SCALARS: dict[str, Any] = {
    "u8": number_types.Uint8Flags,
    "i32": number_types.Int32Flags,
    "u32": number_types.Uint32Flags,
    "i64": number_types.Int64Flags,
    "f32": number_types.Float32Flags,
}
VECTOR_TYPES = {"i32": ElementType.INT32, "i64": ElementType.INT64, "f32": ElementType.FLOAT}


class TableField(NamedTuple):
    number: int
    kind: str
    is_vector: bool
    default: int


def _slots(description: str) -> dict[str, TableField]:
    slots = {}
    for number, choices in enumerate(description.split()):
        for name, _, kind in (choice.partition(":") for choice in choices.split("|")):
            if kind:
                default = -1 if name == "external_offset" else 0
                slots[name] = TableField(number, kind.strip("[]"), kind.startswith("["), default)
    return slots


TABLES = {name: _slots(description) for name, description in _DESCRIPTION.items()}


def check_storable(element: ElementType) -> None:
    """Refuse a type that the format has no id for, or that onnxruntime will not load from it."""
    if element > ElementType.FLOAT8E5M2FNUZ or element.kind == "complex":
        raise UnsupportedError(f"the ORT format cannot hold {element}")
