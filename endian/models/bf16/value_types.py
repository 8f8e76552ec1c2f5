"""Value types as the text that operator schemas use, such as `seq(tensor(bfloat16))`."""

from typing import TypeAlias

from onnx import AttributeProto, TypeProto

from endian.core.types import ElementType
from endian.serialization.onnx.element_types import TYPE_ATTRIBUTES, held_type

ValueType: TypeAlias = str | None
"""A type as text, or None if the type is unknown or an optional value is left out."""

BFLOAT16 = int(ElementType.BFLOAT16)
BF16 = "tensor(bfloat16)"

_NAMES = {int(element): element.name.lower() for element in ElementType}
_TENSORS = {element: f"tensor({name})" for element, name in _NAMES.items()}


def tensor_of(element: int) -> ValueType:
    return _TENSORS.get(element)


def has_bf16(value_type: ValueType) -> bool:
    return value_type is not None and BF16 in value_type


def names_bf16(attribute: AttributeProto) -> bool:
    """Return whether `attribute` asks for bfloat16 by its id."""
    return attribute.i == BFLOAT16 and attribute.name in TYPE_ATTRIBUTES


def from_proto(declared: TypeProto) -> ValueType:
    """Spell a type as text, without shapes. A sparse tensor counts as a dense one."""
    kind = declared.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        return tensor_of(getattr(declared, kind).elem_type)
    if kind == "sequence_type" and (inner := from_proto(declared.sequence_type.elem_type)):
        return f"seq({inner})"
    if kind == "optional_type" and (inner := from_proto(declared.optional_type.elem_type)):
        return f"optional({inner})"
    if kind == "map_type" and (inner := from_proto(declared.map_type.value_type)):
        key = _NAMES.get(declared.map_type.key_type)
        return f"map({key},{inner})" if key else None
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
    """Return the type that a sequence holds. Any other type is returned as it is."""
    return sequence[4:-1] if sequence and sequence.startswith("seq(") else sequence


def retype(declared: TypeProto, element: int) -> None:
    """Replace bfloat16 with `element`, in place."""
    if (held := held_type(declared)).elem_type == BFLOAT16:
        held.elem_type = element
