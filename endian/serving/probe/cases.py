"""The probe's test cases. Each model adds its two inputs.

An identity model would pass a server that swaps on the way in and again on the way out. So would
a sum without a carry between bytes, and every multi-byte type here has one.
"""

from dataclasses import dataclass

import numpy as np

from endian.core.types import Array
from endian.serialization.kserve.tensors import DATATYPES

INPUTS, OUTPUT = ("INPUT0", "INPUT1"), "OUTPUT"

# 00 01 01 00 is the same length in either byte order, and so is its double.
EITHER_ORDER_LENGTH = 0x00010100

_INTEGERS = {
    "INT8": ([1, -100, 127, -128], [2, -28, -1, 0]),
    "UINT8": ([1, 200, 127, 0], [2, 55, 1, 0]),
    "INT16": ([1, 255, 258, -2, -0x7F02], [0, 1, 0x1234, -0x0180, 0x7E80]),
    "UINT16": ([1, 255, 258, 0xF080], [0, 1, 0x1234, 0x0180]),
    "INT32": ([1, 255, 0x01020304, -2, -0x7F000002], [0, 1, 0x10FF20FF, -0x0180, 0x80]),
    "UINT32": ([1, 255, 0x01020304, 0xF0000080], [0, 1, 0x10FF20FF, 0x0180]),
    "INT64": ([1, 255, 0x0102030405060708, -2, -(2**62) - 3], [0, 1, 0x10FF20FF, -0x0180, 0x80]),
    "UINT64": ([1, 255, 0x0102030405060708, 2**63 + 0x81], [0, 1, 0x10FF20FF, 0x0180]),
}
_FLOATS = ([1.5, -2.0, 0.1, 1000.25, -0.0], [2.25, 0.5, 0.2, -3.140625, -0.0])
_BFLOAT16 = {
    "zeros": ([0.0, -0.0, 0.0, -0.0, 1.5], [0.0, -0.0, -0.0, 0.0, 0.0]),
    "negatives": ([-1.5, -2.0, -0.375, 3.0], [-2.25, 0.5, -100.0, -7.5]),
    "large": ([2.0**127, 1.5 * 2.0**100, -(2.0**126)], [2.0**126, 2.0**98, -(2.0**125)]),
    "small": ([2.0**-126, 1.5 * 2.0**-100, -(2.0**-20)], [2.0**-125, 2.0**-102, 2.0**-24]),
    "cancellation": ([1.5, -3.140625, 1.0078125, 2.0**100], [-1.5, 3.140625, -1.0, -(2.0**100)]),
    "identical": ([1.0, 1.5, -3.140625, 0.10009765625],) * 2,
    # Two ties, which go to the even neighbour, and two sums that round away from zero.
    "rounding": ([1.0, 1.0078125, 256.0, -1.0], [2.0**-8, 2.0**-8, 1.5, -0.005859375]),
}


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    first: Array
    second: Array

    @property
    def inputs(self) -> dict[str, Array]:
        return dict(zip(INPUTS, (self.first, self.second), strict=True))

    @property
    def expected(self) -> Array:
        return add(self.first, self.second)


def model_name(datatype: str) -> str:
    return f"add_{datatype.lower()}"


def add(first: Array, second: Array) -> Array:
    """Compute what the models should. BOOL adds modulo two, and BYTES concatenates."""
    with np.errstate(all="ignore"):
        total: Array = first != second if first.dtype == np.bool_ else first + second
    return total


def cases_for(datatype: str) -> list[Case]:
    if datatype == "BF16":
        return [case_of(datatype, name, *pair) for name, pair in _BFLOAT16.items()]
    if datatype == "BOOL":
        return [case_of(datatype, "xor", [True, True, False, False], [True, False, True, False])]
    if datatype == "BYTES":
        first, second = [b"hi", b"", "café".encode(), b"x" * 258], [b"", b"", b" au lait", b"y"]
        return [case_of(datatype, "concatenation", first, second)]
    return [case_of(datatype, "sums", *_INTEGERS.get(datatype, _FLOATS))]


def case_of(datatype: str, name: str, first: object, second: object) -> Case:
    dtype = DATATYPES[datatype].dtype
    return Case(name, np.array(first, dtype), np.array(second, dtype))
