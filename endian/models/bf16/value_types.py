"""Value types as the text that operator schemas use, such as `seq(tensor(bfloat16))`."""

from typing import TypeAlias

from onnx import AttributeProto, ModelProto, TypeProto

from endian.core.limits import Limits
from endian.core.types import ElementType
from endian.serialization.onnx.traversal import all_attributes, all_graphs, all_tensors

ValueType: TypeAlias = str | None
"""None where the type is unknown, or an optional value is left out."""

BFLOAT16 = int(ElementType.BFLOAT16)
BF16 = "tensor(bfloat16)"

# The integer attributes that hold an element type's id. Schemas do not mark them.
TYPE_ATTRIBUTES = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype"}
    | {"stash_type", "precision", "softmax_precision"}
)

_NAMES = {int(element): element.name.lower() for element in ElementType}
_TENSORS = {element: f"tensor({name})" for element, name in _NAMES.items()}


def tensor_of(element: int) -> ValueType:
    return _TENSORS.get(element)


def has_bf16(value_type: ValueType) -> bool:
    return value_type is not None and BF16 in value_type


def names_bf16(attribute: AttributeProto) -> bool:
    """Whether `attribute` asks for bfloat16 by its id."""
    return attribute.i == BFLOAT16 and attribute.name in TYPE_ATTRIBUTES


def from_proto(declared: TypeProto) -> ValueType:
    """`declared` without its shapes. A sparse tensor counts as the dense one that nodes see."""
    kind = declared.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        return tensor_of(getattr(declared, kind).elem_type)
    if kind == "sequence_type":
        return (inner := from_proto(declared.sequence_type.elem_type)) and f"seq({inner})"
    if kind == "optional_type":
        return (inner := from_proto(declared.optional_type.elem_type)) and f"optional({inner})"
    if kind == "map_type" and (key := _NAMES.get(declared.map_type.key_type)):
        return (inner := from_proto(declared.map_type.value_type)) and f"map({key},{inner})"
    return None


def to_proto(value_type: str) -> TypeProto:
    proto = TypeProto()
    kind, _, inner = value_type[:-1].partition("(")
    if kind == "seq":
        proto.sequence_type.elem_type.CopyFrom(to_proto(inner))
    elif kind == "optional":
        proto.optional_type.elem_type.CopyFrom(to_proto(inner))
    elif kind == "map":
        key, _, inner = inner.partition(",")
        proto.map_type.key_type = int(ElementType[key.upper()])
        proto.map_type.value_type.CopyFrom(to_proto(inner.strip()))
    else:  # Schemas write a map's values bare: `map(int64, float)`.
        proto.tensor_type.elem_type = int(ElementType[(inner or value_type).upper()])
    return proto


def element_of(sequence: ValueType) -> ValueType:
    """What a sequence holds. Any other type is returned as it is."""
    return sequence[4:-1] if sequence and sequence.startswith("seq(") else sequence


def held_type(declared: TypeProto) -> "TypeProto.Tensor | TypeProto.SparseTensor":
    """The type of the tensors in a value, however deep in containers they sit."""
    while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        container = getattr(declared, kind)
        declared = container.value_type if kind == "map_type" else container.elem_type
    return declared.sparse_tensor_type if kind == "sparse_tensor_type" else declared.tensor_type


def retype(declared: TypeProto, element: int) -> None:
    """Replace bfloat16 with `element`, in place."""
    if (held := held_type(declared)).elem_type == BFLOAT16:
        held.elem_type = element


def mentioned_types(model: ModelProto, limits: Limits) -> set[int]:
    """The element types that `model` uses, quickly and without schemas. There may be a few more."""
    found = {tensor.data_type for tensor in all_tensors(model, limits)}
    for graph in all_graphs(model, limits):
        values = (*graph.input, *graph.output, *graph.value_info)
        found.update(held_type(value.type).elem_type for value in values)
    attributes = list(all_attributes(model, limits))
    # Through a reference, any of a function's attributes may end up as a type.
    any_name = any(each.ref_attr_name and each.name in TYPE_ATTRIBUTES for each in attributes)
    found.update(each.i for each in attributes if any_name or each.name in TYPE_ATTRIBUTES)
    found.update(held_type(each.tp).elem_type for each in attributes if each.HasField("tp"))
    return found
