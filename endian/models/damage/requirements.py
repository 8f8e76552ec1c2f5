"""What an operator, or the sparse format, requires of a tensor's values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import lgamma, log, prod

import numpy as np

from endian.core.shapes import Shape
from endian.core.types import Array, ElementType

# Evidence in bits. A model that breaks a rule cannot run; one that breaks a custom is only odd.
RULE = 48.0
CUSTOM = 14.0

_MOST_AXES = 64
_MOST_ELEMENTS = 1 << 40
_LARGEST_REVERSED = -129


@dataclass(frozen=True)
class Requirement:
    text: str
    weight: float
    holds: Callable[[Array], bool]
    """Takes a flat, native sample of the values, in their order."""

    def suits(self, element: ElementType) -> bool:
        """Some inputs take several kinds of type, and a broken model may give any."""
        return element.kind in (("float",) if self.holds is _are_scales else ("int", "uint"))


def _between(low: int, high: int) -> Callable[[Array], bool]:
    return lambda values: low <= int(values.min()) and int(values.max()) < high


def _is_shape(values: Array) -> bool:
    sizes = values.tolist()
    return min(sizes) >= -1 and prod(max(size, 1) for size in sizes) < _MOST_ELEMENTS


def _are_bounds(values: Array) -> bool:
    """Exporters write "to the end" as a type's limit, or as some other huge round number."""

    def is_endless(size: int) -> bool:
        near_limit = (size + 2).bit_length() > (size - 3).bit_length()
        return size % 10**9 == 0 or (near_limit and not 56 <= size.bit_length() <= 60)

    return all(size < _MOST_ELEMENTS or is_endless(size) for size in map(abs, values.tolist()))


def _are_ends(values: Array) -> bool:
    return _are_bounds(values) and _LARGEST_REVERSED not in values.tolist()


def _are_scales(values: Array) -> bool:
    with np.errstate(invalid="ignore"):
        scales = values.astype(np.float64)
    return bool(((scales == 0) | ((scales > 2.0**-50) & (scales < 2.0**20))).all())


_SHAPE = "a shape that can exist", RULE, _is_shape
_SIZES = "sizes that can exist", RULE, _between(0, _MOST_ELEMENTS)
_PADS = "pads that can exist", RULE, _between(-_MOST_ELEMENTS, _MOST_ELEMENTS)
_AXES = "axes that can exist", RULE, _between(-_MOST_AXES, _MOST_AXES)
_INDICES = "indices that can exist", RULE, _between(-_MOST_ELEMENTS, _MOST_ELEMENTS)
_BOUNDS = "bounds within a tensor", CUSTOM, _are_bounds
_ENDS = 'ends within a tensor, and -129 is "to the end" reversed', CUSTOM, _are_ends
_SCALES = "positive scales of a usual size", CUSTOM, _are_scales

# For each need, the operators that have it and the position of the input.
_TABLE = {
    _SHAPE: "Reshape:1 Expand:1 ConstantOfShape:0 Tile:1 Resize:3 CenterCropPad:1 Col2Im:1 "
    "Col2Im:2 MaxUnpool:2 AffineGrid:1",
    _SIZES: "Split:1 SplitToSequence:1 TopK:1 OneHot:1 STFT:1 STFT:3 DFT:1 HannWindow:0 "
    "HammingWindow:0 BlackmanWindow:0 MelWeightMatrix:0 MelWeightMatrix:1 MelWeightMatrix:2 "
    "ReverseSequence:1",
    _PADS: "Pad:1",
    _AXES: "Squeeze:1 Unsqueeze:1 Slice:3 Pad:3 CumSum:1 DFT:2 ReduceSum:1 ReduceMean:1 "
    "ReduceMax:1 ReduceMin:1 ReduceProd:1 ReduceL1:1 ReduceL2:1 ReduceLogSum:1 ReduceLogSumExp:1 "
    "ReduceSumSquare:1",
    _INDICES: "Gather:1 GatherElements:1 GatherND:1 Scatter:1 ScatterElements:1 ScatterND:1 "
    "SequenceAt:1 SequenceErase:1 SequenceInsert:2",
    _BOUNDS: "Slice:1 Slice:4 Trilu:1",
    _ENDS: "Slice:2",
    _SCALES: "QuantizeLinear:1 DequantizeLinear:1 QLinearConv:1 QLinearConv:4 QLinearConv:6 "
    "QLinearMatMul:1 QLinearMatMul:4 QLinearMatMul:6 Upsample:1 Resize:2",
}
# These index one axis of their first input.
ALONG_AN_AXIS = frozenset(["Gather", "GatherElements", "Scatter", "ScatterElements"])


def _by_operator() -> dict[str, dict[int, Requirement]]:
    found: dict[str, dict[int, Requirement]] = {}
    for (text, weight, holds), uses in _TABLE.items():
        for operator, _, position in (use.partition(":") for use in uses.split()):
            need = Requirement(f"{operator} needs {text}", weight, holds)
            found.setdefault(operator, {})[int(position)] = need
    return found


BY_OPERATOR = _by_operator()


def indices_within(operator: str, size: int) -> Requirement:
    return Requirement(f"{operator} needs indices below {size:,}", RULE, _between(-size, size))


def sparse_indices(dense: Shape, indices: Shape) -> Sequence[Requirement]:
    """For positions [NNZ], or coordinates [NNZ, rank], in a tensor of shape `dense`."""
    bounds = dense if len(indices) == 2 else (prod(dense),)

    def are_inside(values: Array) -> bool:
        columns = zip(values.reshape(-1, len(bounds)).T, bounds, strict=True)
        return all(_between(0, bound)(column) for column, bound in columns)

    def ascend(values: Array) -> bool:
        rows = values.reshape(-1, len(bounds)).tolist()
        return all(map(list.__lt__, rows, rows[1:]))

    # onnxruntime takes any order, so this counts only as much as it is unlikely by chance.
    orders = lgamma(indices[0] + 1) / log(2)
    return [
        Requirement(f"sparse indices must lie within {list(dense)}", RULE, are_inside),
        Requirement("sparse indices must ascend", min(orders, RULE), ascend),
    ]
