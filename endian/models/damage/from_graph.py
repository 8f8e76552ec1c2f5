"""Find what the graph's operators, or the sparse format, require of a tensor's values."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import lgamma, log, prod
from typing import NamedTuple

import numpy as np

from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.serialization.keys import node_key_part
from endian.serialization.reader import StoredModel, read_graphs
from endian.serialization.record import Graph, Node
from endian.serialization.stored import StoredTensor, storage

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
    """Tests a flat, native sample of the values, in their stored order."""

    def suits(self, element: ElementType) -> bool:
        """Return whether this can apply to `element`. A broken model may feed an input any type."""
        return element.kind in (("float",) if self.holds is _are_scales else ("int", "uint"))


def _between(low: int, high: int) -> Callable[[Array], bool]:
    return lambda values: low <= int(values.min()) and int(values.max()) < high


def _is_shape(values: Array) -> bool:
    sizes = values.tolist()
    return min(sizes) >= -1 and prod(max(size, 1) for size in sizes) < _MOST_ELEMENTS


def _are_bounds(values: Array) -> bool:
    """Test the bounds of a slice. Exporters write "to the end" as a huge round number."""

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


def sparse_indices(dense: Shape, indices: Shape) -> Sequence[Requirement]:
    """Return the requirements on sparse indices, [NNZ] or [NNZ, rank], for the shape `dense`."""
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


# Other nodes say nothing about constants.
_RELEVANT_OPERATORS = frozenset([*BY_OPERATOR, "Constant", "If", "Loop", "Scan", "SequenceMap"])


class _Value(NamedTuple):
    key: str | None = None
    """The key of the tensor that holds the value, if it is a constant."""
    shape: Sequence[int] = ()


class _Scope(NamedTuple):
    prefix: str
    """What the keys of this graph's tensors start with."""
    values: dict[str, _Value]
    """The graph's inputs, and the outputs of its Constant nodes so far."""


def requirements(model: StoredModel) -> dict[str, list[Requirement]]:
    """Return the requirements on each tensor that has any, by key."""
    finder = _RequirementFinder(model)
    for path, graph in read_graphs(model, _RELEVANT_OPERATORS):
        finder.graph(graph, "" if path is None else f"{path}::", [])
    return {key: list(needs.values()) for key, needs in finder.found.items()}


class _RequirementFinder:
    def __init__(self, tensors: Mapping[str, StoredTensor]) -> None:
        self.found: dict[str, dict[str, Requirement]] = {}
        # Where tensors share a path, no use can be pinned on one of them.
        paths = Counter(storage(tensor).path for tensor in tensors.values())
        self._constants = {
            key: _Value(key, tensor.shape) for key, tensor in tensors.items() if paths[key] == 1
        }

    def graph(self, graph: Graph, prefix: str, outer: list[_Scope]) -> None:
        values = {name: _Value(None, dims) for name, dims in graph.inputs.items()}
        scopes = [_Scope(prefix, values), *outer]
        for node in graph.nodes:
            step = prefix + node_key_part(node.outputs, node.name, node.op_type)
            if node.op_type in BY_OPERATOR:
                self._note(node, [self._resolve(name, scopes) for name in node.inputs])
            for name, subgraph in node.subgraphs:
                self.graph(subgraph, f"{step}::{name}::", scopes)
            if node.op_type == "Constant" and (output := self._constants.get(f"{step}::value")):
                values.update(dict.fromkeys(node.outputs, output))

    def _resolve(self, name: str, scopes: list[_Scope]) -> _Value:
        if not name:  # An optional input that is left out.
            return _Value()
        for prefix, values in scopes:
            if value := self._constants.get(prefix + name) or values.get(name):
                return value
        return _Value()

    def _note(self, node: Node, inputs: list[_Value]) -> None:
        for position, need in BY_OPERATOR[node.op_type].items():
            if position >= len(inputs) or (key := inputs[position].key) is None:
                continue
            shape = inputs[0].shape
            has_axis = node.op_type in ALONG_AN_AXIS and -len(shape) <= node.axis < len(shape)
            if has_axis and (size := shape[node.axis]) > 0:
                text = f"{node.op_type} needs indices below {size:,}"
                need = Requirement(text, RULE, _between(-size, size))
            self.found.setdefault(key, {})[need.text] = need
