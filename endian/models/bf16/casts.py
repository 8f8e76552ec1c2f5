"""The nodes that lowering adds: Casts, and the arithmetic that makes a Cast round only once."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, helper

from endian.core.errors import UnsupportedError
from endian.core.types import ElementType
from endian.models.bf16.value_types import BFLOAT16, ValueType
from endian.serialization.onnx.names import Names
from endian.serialization.onnx.tensor import from_array

FIRST_OPSET = 13
"""Cast takes bfloat16 from here on."""

_FLOAT, _DOUBLE = int(ElementType.FLOAT), int(ElementType.DOUBLE)
_LONG_INTEGERS = {"tensor(int64)": np.int64, "tensor(uint64)": np.uint64}
_FINER_THAN_FLOAT = {"tensor(double)", "tensor(int32)", "tensor(uint32)", *_LONG_INTEGERS}
# More than twice the largest error in rounding a 64-bit integer to a double.
_MODULUS = 4096


class CastWriter:
    """Collects a body's old and new nodes, and finally sorts them into the order of collection."""

    def __init__(self, proto: GraphProto | FunctionProto, names: Names, opset: int) -> None:
        self._proto, self._names, self._opset = proto, names, opset
        self._order: list[NodeProto] = []

    def place(self, node: NodeProto) -> None:
        """Put one of the body's own nodes next."""
        self._order.append(node)

    def add(self, op_type: str, inputs: Iterable[str], output: str) -> NodeProto:
        node = self._proto.node.add(op_type=op_type, input=inputs, output=[output])
        self._order.append(node)
        return node

    def compute(self, base: str, op_type: str, *inputs: str, **attributes: object) -> str:
        """Add a node, and return its output, which gets a new name that starts with `base`."""
        node = self.add(op_type, inputs, self._names.fresh(base, op_type.lower()))
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        return node.output[0]

    def cast(self, source: str, element: int, output: str) -> str:
        self.need_bf16_cast()
        self.add("Cast", [source], output).attribute.add(
            name="to", type=AttributeProto.INT, i=element
        )
        return output

    def prevent_fusion(self) -> None:
        """Hide the last node, a Cast, from the nodes that read its output.

        onnxruntime fuses a spelt-out layer norm together with a Cast in front of it, and then
        refuses the result, whose input is bfloat16. A Sum of one input only copies.
        """
        cast = self._order[-1]
        name = cast.output[0]
        cast.output[0] = self._names.fresh(name, "cast")
        self.add("Sum", cast.output, name)

    def where_with_signed_zeros(self, node: NodeProto) -> None:
        """Place a Where, and restore the -0.0 that onnxruntime keeps only from its last input.

        The reciprocal of a zero is an infinity of the same sign, which Where does keep.
        """
        name, (condition, *choices) = node.output[0], node.input
        op = partial(self.compute, name)
        chosen = node.output[0] = self._names.fresh(name, "chosen")
        self.place(node)
        zero = op("Reciprocal", op("Where", condition, *(op("Reciprocal", c) for c in choices)))
        is_nonzero = self.cast(chosen, int(ElementType.BOOL), self._names.fresh(name, "nonzero"))
        self.add("Where", [is_nonzero, chosen, zero], name)

    def need_bf16_cast(self) -> None:
        if self._opset < FIRST_OPSET:
            raise UnsupportedError(
                f"the model is at opset {self._opset}, but Cast takes bfloat16 only from opset "
                f"{FIRST_OPSET}: convert it first, with onnx.version_converter"
            )

    def correctly_rounded(self, source: str, source_type: ValueType) -> str:
        """Add nodes that adjust `source`, so that a Cast to bfloat16 rounds it correctly.

        Runtimes cast by way of float32. Where that cast lands exactly between two bfloat16
        values, the second rounding goes to the even one, whichever side `source` was on. So take
        the neighbour across that tie, if `source` lies past the middle.
        """
        if source_type not in _FINER_THAN_FLOAT:
            return source

        op = partial(self.compute, source)

        def constant(value: float, dtype: type = np.float64) -> str:
            return op("Constant", value=from_array(np.array(value, dtype)))

        def rounded(single: str) -> tuple[str, str]:
            as_float = op("Cast", op("Cast", single, to=BFLOAT16), to=_FLOAT)
            return as_float, op("Cast", as_float, to=_DOUBLE)

        exact = source if source_type == "tensor(double)" else op("Cast", source, to=_DOUBLE)
        single = op("Cast", exact, to=_FLOAT)
        first, near = rounded(single)
        # For rounding, infinity stands where the next power of two would.
        near = op("Clip", near, constant(-(2.0**128)), constant(2.0**128))
        tie = op("Cast", single, to=_DOUBLE)
        second, far = rounded(op("Cast", op("Sub", op("Add", tie, tie), near), to=_FLOAT))
        past = op("Sub", exact, op("Mul", op("Add", near, far), constant(0.5)))
        if integer := _LONG_INTEGERS.get(source_type or ""):
            # A double drops the last bits of a large integer. Its remainder still has them.
            modulus = constant(_MODULUS)
            low = op("Cast", op("Mod", source, constant(_MODULUS, integer)), to=_DOUBLE)
            lost = op("Sub", low, op("Mod", exact, modulus, fmod=1))
            turns = op("Round", op("Div", lost, modulus))
            past = op("Add", past, op("Sub", lost, op("Mul", turns, modulus)))
        crossed = op("Greater", op("Mul", past, op("Sub", far, near)), constant(0.0))
        # The order matters: onnxruntime's Where keeps a -0.0 only from its last input.
        return op("Where", crossed, second, first)

    def finish(self) -> None:
        # Sort in place, since rebuilding the list would copy every subgraph and constant.
        position = {id(node): index for index, node in enumerate(self._order)}
        self._proto.node.sort(key=lambda node: position[id(node)])
