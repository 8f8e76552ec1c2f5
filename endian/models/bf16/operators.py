"""What lowering does with each kind of node."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from endian.core.errors import UnsupportedError
from endian.models.bf16.schemas import Parameter, Signature
from endian.models.bf16.steps import Step
from endian.models.bf16.value_types import BF16, has_bf16, tensor_of
from endian.serialization.onnx.dataflow import node_label
from endian.serialization.onnx.opsets import parameter_at


class Treatment(Enum):
    NONE = auto()
    WIDEN = auto()
    """It computes in the wider type."""
    CAST = auto()
    """It converts to bfloat16."""
    CALL = auto()
    """It calls a local function."""
    KEEP = auto()
    """It still gets and gives real bfloat16, through Casts around it."""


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


def treatment(step: Step, wide: int, *, containers_stay: bool) -> Treatment:
    """`containers_stay` leaves sequences and optionals of bfloat16 as they are."""
    if not step.touches:
        return Treatment.NONE
    if step.callee:
        return Treatment.CALL
    if step.signature is None:
        _check_unknown(step)
        return Treatment.KEEP
    if step.operator in ("Cast", "CastLike") and step.outputs == (BF16,) and step.inputs:
        return Treatment.CAST
    if step.operator == "BitCast":
        return Treatment.KEEP
    slots = list(bf16_slots(step, step.signature))
    if containers_stay and any(slot.value_type != BF16 for slot in slots):
        _check_containers(step, slots)
        return Treatment.WIDEN if step.subgraphs else Treatment.KEEP
    # Some of onnxruntime's own operators take nothing but 16-bit floats.
    narrow_only = bool(step.domain) and any(
        BF16 in slot.parameter.allowed and tensor_of(wide) not in slot.parameter.allowed
        for slot in slots
    )
    return Treatment.KEEP if narrow_only and not step.subgraphs else Treatment.WIDEN


def is_exact(step: Step) -> bool:
    """Whether `step` gives only values that bfloat16 holds, if that is all it gets."""
    if step.operator in _SCATTERS:
        return not any(each.s in (b"add", b"mul") for each in step.node.attribute)
    return step.operator in _EXACT


def is_upcast(step: Step) -> bool:
    """Whether `step` casts bfloat16 to float32, as a model of mixed precision does."""
    is_cast = step.operator in ("Cast", "CastLike")
    return is_cast and step.inputs[:1] == (BF16,) and step.outputs == ("tensor(float)",)


def bf16_slots(step: Step, signature: Signature) -> Iterator[Slot]:
    for side, parameters, types in (
        ("input", signature.inputs, step.inputs),
        ("output", signature.outputs, step.outputs),
    ):
        for index, value_type in enumerate(types):
            if value_type and has_bf16(value_type) and (found := parameter_at(parameters, index)):
                yield Slot(side, found, value_type)


def _check_unknown(step: Step) -> None:
    unknown = f"{node_label(step.node)} has no schema in the installed onnx or onnxruntime"
    if any(inner.touches for _, inner in step.subgraphs):
        raise UnsupportedError(f"{unknown}, and its subgraph uses bfloat16")
    for name, value_type in zip(step.node.output, step.outputs, strict=True):
        if name and value_type is None:
            raise UnsupportedError(
                f"{unknown}, so the type of its output {name!r} is unknown: "
                "declare it in the graph's value_info"
            )
    if any(has_bf16(each) and each != BF16 for each in (*step.inputs, *step.outputs)):
        raise UnsupportedError(f"{unknown}, and uses a sequence or optional of bfloat16")


def _check_containers(step: Step, slots: list[Slot]) -> None:
    for slot in slots:
        if slot.value_type not in slot.parameter.allowed:
            raise UnsupportedError(
                "the model's inputs or outputs include a sequence or optional of bfloat16, which "
                f"no Cast can convert, and {node_label(step.node)} does not take {slot.value_type} "
                f"at opset {step.opset}. endian.models.Session runs such a model as it is"
            )
