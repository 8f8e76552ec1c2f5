"""Which nodes IBM Z's NNPA accelerator can take, according to onnx-mlir's documentation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from onnx import helper

from endian.models.bf16.audit_report import LOWER, Cause, Problem
from endian.models.bf16.typed_nodes import TypedNode
from endian.models.bf16.value_types import BF16

Dims: TypeAlias = tuple[int | str | None, ...] | None
"""A value's dimensions, or None if even its rank is unknown."""
Fault: TypeAlias = tuple[Cause, str, str]
"""A cause, a reason and a fix."""


class Rule(NamedTuple):
    levels: tuple[str, ...] = ("z16", "z17")
    ranks: tuple[int, int] = (1, 4)
    operands: int | None = 1
    """How many leading inputs the accelerator reads. None means all of them."""
    same_shapes: bool = False
    fixed: tuple[tuple[str, Any], ...] = ()
    """Attributes that must have one value, in each element if they are lists."""
    absent: tuple[str, ...] = ()


_ELEMENTWISE = Rule(operands=None, same_shapes=True)
_IMAGE = Rule(ranks=(4, 4))
_Z17 = Rule(levels=("z17",))

RULES = {
    **dict.fromkeys(["Add", "Div", "Max", "Min", "Mul", "Sub", "Sum"], _ELEMENTWISE),
    **dict.fromkeys(
        ["LogSoftmax", "Pow", "Relu", "Sigmoid", "Softmax", "Softplus", "Tanh"], Rule()
    ),
    **dict.fromkeys(["BatchNormalization", "Exp", "GlobalAveragePool"], _IMAGE),
    **dict.fromkeys(["Gelu", "LeakyRelu", "MatMulInteger", "QLinearMatMul", "Sqrt"], _Z17),
    **dict.fromkeys(
        ["ReduceMax", "ReduceMin"],
        _Z17._replace(fixed=(("keepdims", 1), ("noop_with_empty_axes", 0))),
    ),
    "AveragePool": _IMAGE._replace(fixed=(("ceil_mode", 0), ("count_include_pad", 0))),
    "Conv": _IMAGE._replace(fixed=(("group", 1), ("dilations", 1))),
    "ConvTranspose": _IMAGE._replace(fixed=(("dilations", 1),)),
    "Gemm": Rule(ranks=(1, 2), operands=None, fixed=(("alpha", 1), ("beta", 1))),
    "GRU": Rule(fixed=(("linear_before_reset", 1), ("layout", 0)), absent=("clip",)),
    "Log": _IMAGE._replace(levels=("z16",)),
    "LSTM": Rule(
        fixed=(("input_forget", 0), ("layout", 0)),
        absent=("activation_alpha", "activation_beta", "clip"),
    ),
    "MatMul": Rule(ranks=(2, 4), operands=2),
    "MaxPool": _IMAGE._replace(fixed=(("ceil_mode", 0), ("dilations", 1))),
    "ReduceMean": _IMAGE._replace(fixed=(("keepdims", 1),)),
}

# The largest size of each dimension, from the innermost out.
_LARGEST = {"z16": (2**15,) * 4, "z17": (2**21, 2**20, 2**15, 2**15)}
_FLOATS = {"tensor(float)", "tensor(float16)"}
_QUANTIZED = {"MatMulInteger", "QLinearMatMul"}
_BYTES = {"tensor(int8)", "tensor(uint8)"}
_ACTIVATIONS = {"GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}
_PEEPHOLES = 7
_LARGEST_EXPONENT = 64


def judge(
    typed: TypedNode, level: str, shapes: Sequence[Dims], values: Sequence[list[float] | None]
) -> tuple[Problem, ...]:
    """Return the reasons for which a node falls to the CPU. `values` holds its constant inputs."""
    rule = RULES.get(typed.operator)
    faults: list[Fault]
    if rule is None:
        faults = [("operator", f"NNPA has no {typed.op_type}", "")]
    elif level not in rule.levels:
        faults = [("operator", f"{typed.op_type} is accelerated only on {rule.levels[0]}", "")]
    else:
        given = [(n, s) for n, s in zip(typed.node.input, shapes, strict=True) if n]
        faults = [
            *_type_faults(typed),
            *_shape_faults(typed, rule, level, given[: rule.operands]),
            *(("operator", why, "") for why in _attribute_faults(typed, rule, shapes, values)),
        ]
    certain = [fault for fault in faults if fault[0] != "unknown"]
    return tuple(Problem((typed.op_type,), *fault) for fault in dict.fromkeys(certain or faults))


def _type_faults(typed: TypedNode) -> Iterator[Fault]:
    found = typed.inputs[0] if typed.inputs else None
    if found is None:
        yield "unknown", "its input's type is unknown", ""
    elif typed.op_type in _QUANTIZED:
        if any(each not in (*_BYTES, "tensor(float)", None) for each in typed.inputs):
            yield "type", "NNPA needs 8-bit integers, and float32 scales", ""
    elif found == BF16:
        yield "type", "NNPA does not take bfloat16 natively", f"{LOWER} --no-rounding"
    elif found not in _FLOATS:
        yield "type", f"NNPA takes float32 and float16, not {found[7:-1]}", ""


def _shape_faults(
    typed: TypedNode, rule: Rule, level: str, given: list[tuple[str, Dims]]
) -> Iterator[Fault]:
    low, high = rule.ranks
    for name, dims in given:
        if dims is None:
            yield "unknown", f"the rank of {name!r} is unknown", "declare the inputs' shapes"
        elif not low <= len(dims) <= high:
            ranks = f"{low} to {high}" if low < high else str(low)
            yield "rank", f"{typed.op_type} needs rank {ranks}, not {len(dims)}", "reshape it"
        else:
            for size, largest in zip(reversed(dims), _LARGEST[level], strict=False):
                if isinstance(size, int) and size > largest:
                    yield "shape", f"a dimension of {size:,} is over {largest:,}", "split it"
    known = [dims for _, dims in given if dims is not None]
    if not rule.same_shapes or len(known) < 2:
        return
    axes = list(zip(*known, strict=False))
    sizes_differ = any(len({size for size in axis if isinstance(size, int)}) > 1 for axis in axes)
    # Beside a size that varies, a fixed 1 is there to be broadcast.
    stretches = any(1 in axis and len(set(axis)) > 1 for axis in axes)
    if len(set(map(len, known))) > 1 or sizes_differ or stretches:
        yield "shape", f"{typed.op_type} cannot broadcast", "give its inputs one shape"
    elif any(len(set(axis)) > 1 or None in axis for axis in axes):
        yield "unknown", "its inputs may need broadcasting", "fix the inputs' sizes"


def _attribute_faults(
    typed: TypedNode, rule: Rule, shapes: Sequence[Dims], values: Sequence[list[float] | None]
) -> Iterator[str]:
    op, inputs = typed.op_type, typed.node.input
    defaults = [a.default_value for a in typed.schema.attributes.values()] if typed.schema else []
    attributes: dict[str, Any] = {
        each.name: helper.get_attribute_value(each)
        for each in (*defaults, *typed.node.attribute)
        if each.type and not each.ref_attr_name
    }
    for name, wanted in rule.fixed:
        if any(each != wanted for each in _listed(attributes.get(name, wanted))):
            yield f"{op} needs {name} to be {wanted}"
    yield from (f"{op} cannot have {name}" for name in rule.absent if name in attributes)
    if attributes.get("auto_pad") == b"SAME_LOWER":
        yield f"{op} cannot pad with SAME_LOWER"
    if op == "Sum" and len(inputs) < 2:
        yield "Sum needs two inputs or more"
    if op == "LSTM" and any(inputs[_PEEPHOLES:]):
        yield "LSTM cannot have peepholes"
    usual = _ACTIVATIONS.get(op)
    if usual and attributes.get("activations", usual) not in (usual, usual * 2):
        yield f"{op} needs the default activations"
    second = values[1] if len(values) > 1 else None
    if op == "Pow" and not (second and len(second) == 1 and _is_small_integer(second[0])):
        yield f"Pow needs a constant whole exponent of at most {_LARGEST_EXPONENT}"
    if shapes and (dims := shapes[0]):
        rank = len(dims)
        if op == "Softmax" and attributes.get("axis", -1) not in (-1, rank - 1):
            yield "Softmax needs the last axis"
        if op.startswith("Reduce"):
            axes = _listed(
                attributes.get("axes", second or ([] if any(inputs[1:]) else range(rank)))
            )
            wanted = [2, 3] if op == "ReduceMean" else [rank - 1]
            if sorted(axis % rank for axis in axes if isinstance(axis, int)) != wanted:
                yield f"{op} needs the constant axes {wanted}"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | range) else [value]


def _is_small_integer(value: float) -> bool:
    return 0 <= value <= _LARGEST_EXPONENT and value == int(value)
