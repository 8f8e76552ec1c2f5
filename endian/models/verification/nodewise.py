"""Give every node the same inputs on two sides, so that no difference can grow.

A quantized model turns the last bit of a float into a whole step, and later layers spread it. With
equal inputs, a healthy node differs by no more than one rounding.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, NodeProto, helper

from endian.core.types import Array, ElementType
from endian.models.tolerance import Tolerance, difference
from endian.serialization.onnx.traversal import (
    implicit_inputs,
    in_running_order,
    is_constant,
    node_label,
    subgraphs,
)

_COMPUTED = "::computed"
# QuantizeLinear, QLinearConv, QGemm and the like end by rounding a float to an integer.
_QUANTIZES = re.compile(r"Q[A-Z]|.*Quantize")
# Sigmoid and Erf are polynomials, whose error near zero is that of float32 near one.
_SMALLEST_ATOL = 3e-7


@dataclass(frozen=True)
class NodeDifference:
    node: str
    """The node in words, such as "the Add node 'y'"."""
    how: str
    is_rounding: bool
    values: tuple[str, ...]


def expose_values(graph: GraphProto) -> None:
    """Make every value that a node computes an output."""
    shown = {value.name for value in graph.output}
    for name in (name for node in graph.node for name in node.output):
        if name and name not in shown:
            graph.output.add(name=name)


def cut_edges(graph: GraphProto, values: Mapping[str, Array]) -> dict[str, Array]:
    """Have nodes read `values` from new inputs, and not from each other. Returns those inputs.

    Sequences, and what else `values` has no array for, stay connected. So do constants, which a
    runtime treats differently from inputs.
    """
    expose_values(graph)
    given = {}
    for node in graph.node:
        for place, name in enumerate(node.output):
            if name in values and not is_constant(node):
                node.output[place], given[name] = name + _COMPUTED, values[name]
    for output in graph.output:
        if output.name in given:
            output.name += _COMPUTED
    del graph.value_info[:]
    graph.input.extend(
        helper.make_tensor_value_info(name, int(ElementType.of(array.dtype)), array.shape)
        for name, array in given.items()
    )
    return given


def under_own_names(outputs: Mapping[str, Array]) -> dict[str, Array]:
    """Return the outputs of a graph whose edges were cut, named as they were before."""
    return {name.removesuffix(_COMPUTED): array for name, array in outputs.items()}


def node_differences(
    graph: GraphProto, expected: Mapping[str, Array], found: Mapping[str, Array]
) -> Iterator[NodeDifference]:
    """Yield each node whose values are not equal, in running order."""
    made = {name for node in graph.node for name in node.output}
    members: dict[str, list[str]] = {}
    for name in dict.fromkeys([*expected, *found]):
        # The members of a sequence or a map are named after it.
        members.setdefault(name if name in made else name.partition("[")[0], []).append(name)
    sparse = _sparse_names(graph)
    for stored in sorted(sparse - made):
        label = f"the sparse initializer {stored!r}, which is an output"
        yield from _compared(label, members.get(stored, []), expected, found, may_step=False)
    for node in in_running_order(graph.node):
        names = [name for output in node.output for name in members.get(output, [])]
        may_step = bool(_QUANTIZES.match(node.op_type))
        yield from _compared(_described(node, sparse), names, expected, found, may_step=may_step)


def _compared(
    label: str,
    names: list[str],
    expected: Mapping[str, Array],
    found: Mapping[str, Array],
    *,
    may_step: bool,
) -> Iterator[NodeDifference]:
    for name in names:
        if name not in expected or name not in found:
            yield NodeDifference(label, "only one run gave it", False, tuple(names))
        elif unequal := difference(expected[name], found[name], Tolerance(0, 0)):
            beyond = difference(expected[name], found[name], _rounding(expected[name], may_step))
            yield NodeDifference(label, beyond or unequal, not beyond, tuple(names))


def _rounding(expected: Array, may_step: bool) -> Tolerance:
    """Return the tolerance for one rounding. It scales with `expected`, which may be tiny."""
    element = ElementType.of(expected.dtype)
    if element.kind != "float":
        return Tolerance(steps=int(may_step))
    sizes = np.abs(expected.astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return Tolerance(atol=_SMALLEST_ATOL)
    rtol, atol = Tolerance().bounds(element.bits)
    # A sum that cancels keeps the error of its terms. Masks make the largest value no guide to it.
    cancelled = rtol * np.percentile(sizes, 1, method="lower")
    return Tolerance(rtol, max(min(atol, rtol * sizes.max()), cancelled, _SMALLEST_ATOL))


def _sparse_names(graph: GraphProto) -> set[str]:
    names = {each.values.name for each in graph.sparse_initializer}
    for node in filter(is_constant, graph.node):
        if any(attribute.HasField("sparse_tensor") for attribute in node.attribute):
            names.update(node.output)
    return names


def _described(node: NodeProto, sparse: set[str]) -> str:
    if read := [name for name in (*node.input, *implicit_inputs(node)) if name in sparse]:
        return f"{node_label(node)}, which reads the sparse tensor {read[0]!r}"
    if any(True for _ in subgraphs(node.attribute)):
        return f"{node_label(node)}, inside which rounding cannot be told from a fault"
    return node_label(node)
