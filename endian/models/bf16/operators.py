"""What lowering does with each kind of node."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from endian.core.errors import UnsupportedError
from endian.models.bf16.schemas import Parameter, Signature
from endian.models.bf16.typed_nodes import TypedNode
from endian.models.bf16.value_types import BF16, has_bf16, tensor_of
from endian.serialization.onnx.opsets import parameter_at
from endian.serialization.onnx.traversal import node_label


class Treatment(Enum):
    NONE = auto()
    WIDEN = auto()
    """The node computes in the wider type."""
    CAST = auto()
    """The node converts to bfloat16."""
    CALL = auto()
    """The node calls a local function."""
    KEEP = auto()
    """The node still takes and gives real bfloat16, through Casts around it."""


class Slot(NamedTuple):
    """A place where bfloat16 enters or leaves a node."""

    side: str
    parameter: Parameter
    value_type: str


# These move, pick or negate values, or drop their fraction, so there is nothing to round.
_EXACT = frozenset(
    {"Constant", "ConstantOfShape", "EyeLike", "Identity", "If", "Loop", "Scan", "SequenceMap"}
    | {"Concat", "Expand", "Flatten", "Reshape", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
    | {"CenterCropPad", "DepthToSpace", "Pad", "ReverseSequence", "SpaceToDepth", "Trilu"}
    | {"Compress", "Gather", "GatherElements", "GatherND", "OneHot", "Slice", "Split", "Where"}
    | {"ConcatFromSequence", "OptionalGetElement", "SequenceAt", "TensorScatter"}
    | {"Clip", "GlobalMaxPool", "Max", "Min", "Relu", "TopK", "Unique"}
    | {"Abs", "Ceil", "Floor", "Neg", "Round", "Sign"}
)
_SCATTERS = frozenset({"ScatterElements", "ScatterND"})


def treatment(typed: TypedNode, wide: int, *, containers_stay: bool) -> Treatment:
    """Decide how to lower a node. `containers_stay` leaves sequences and optionals bfloat16."""
    if not typed.uses_bf16:
        return Treatment.NONE
    if typed.callee:
        return Treatment.CALL
    if typed.signature is None:
        _check_unknown(typed)
        return Treatment.KEEP
    if typed.operator in ("Cast", "CastLike") and typed.outputs == (BF16,) and typed.inputs:
        return Treatment.CAST
    if typed.operator == "BitCast":
        return Treatment.KEEP
    slots = list(bf16_slots(typed, typed.signature))
    if containers_stay and any(slot.value_type != BF16 for slot in slots):
        _check_containers(typed, slots)
        return Treatment.WIDEN if typed.subgraphs else Treatment.KEEP
    # Some of onnxruntime's own operators take nothing but 16-bit floats.
    narrow_only = bool(typed.domain) and any(
        BF16 in slot.parameter.allowed and tensor_of(wide) not in slot.parameter.allowed
        for slot in slots
    )
    return Treatment.KEEP if narrow_only and not typed.subgraphs else Treatment.WIDEN


def is_exact(typed: TypedNode) -> bool:
    """Return whether a node's results need no rounding when its inputs are bfloat16 values."""
    if typed.operator in _SCATTERS:
        return not any(each.s in (b"add", b"mul") for each in typed.node.attribute)
    return typed.operator in _EXACT


def is_upcast(typed: TypedNode) -> bool:
    """Return whether a node casts bfloat16 to float32, as in a model of mixed precision."""
    is_cast = typed.operator in ("Cast", "CastLike")
    return is_cast and typed.inputs[:1] == (BF16,) and typed.outputs == ("tensor(float)",)


def bf16_slots(typed: TypedNode, signature: Signature) -> Iterator[Slot]:
    for side, parameters, types in (
        ("input", signature.inputs, typed.inputs),
        ("output", signature.outputs, typed.outputs),
    ):
        for index, value_type in enumerate(types):
            if value_type and has_bf16(value_type) and (found := parameter_at(parameters, index)):
                yield Slot(side, found, value_type)


def _check_unknown(typed: TypedNode) -> None:
    unknown = f"{node_label(typed.node)} has no schema in the installed onnx or onnxruntime"
    if any(inner.uses_bf16 for _, inner in typed.subgraphs):
        raise UnsupportedError(f"{unknown}, and its subgraph uses bfloat16")
    for name, value_type in zip(typed.node.output, typed.outputs, strict=True):
        if name and value_type is None:
            raise UnsupportedError(
                f"{unknown}, so the type of its output {name!r} is unknown: "
                "declare it in the graph's value_info"
            )
    if any(has_bf16(each) and each != BF16 for each in (*typed.inputs, *typed.outputs)):
        raise UnsupportedError(f"{unknown}, and uses a sequence or optional of bfloat16")


def _check_containers(typed: TypedNode, slots: list[Slot]) -> None:
    for slot in slots:
        if slot.value_type not in slot.parameter.allowed:
            raise UnsupportedError(
                "the model's inputs or outputs include a sequence or optional of bfloat16, which "
                f"no Cast can convert, and {node_label(typed.node)} does not take "
                f"{slot.value_type} at opset {typed.opset}. endian.models.Session runs such a "
                "model as it is"
            )
