"""The one table of ONNX element types. Codecs, tests and docs all derive from it."""

from enum import IntEnum
from functools import cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from endian.core.errors import UnsupportedError

Array: TypeAlias = npt.NDArray[Any]
DTypeLike: TypeAlias = "npt.DTypeLike | int"


class ElementType(IntEnum):
    """An ONNX element type. It equals its ONNX id, and `name` is ONNX's name for it."""

    _scalar: Any
    """NumPy's class, or the name of ml_dtypes' one."""
    bits: int
    """The stored width in bits. It is 0 for STRING."""
    kind: str
    """One of `float`, `complex`, `int`, `uint`, `bool` and `string`."""
    field: str
    """The TensorProto field that holds this type when `raw_data` does not."""
    per_entry: int
    """How many elements share one entry of that field."""

    # name = id, dtype, bits, kind, field[, per_entry]
    FLOAT = 1, np.float32, 32, "float", "float_data"
    UINT8 = 2, np.uint8, 8, "uint", "int32_data"
    INT8 = 3, np.int8, 8, "int", "int32_data"
    UINT16 = 4, np.uint16, 16, "uint", "int32_data"
    INT16 = 5, np.int16, 16, "int", "int32_data"
    INT32 = 6, np.int32, 32, "int", "int32_data"
    INT64 = 7, np.int64, 64, "int", "int64_data"
    STRING = 8, np.object_, 0, "string", "string_data"
    BOOL = 9, np.bool_, 8, "bool", "int32_data"
    FLOAT16 = 10, np.float16, 16, "float", "int32_data"
    DOUBLE = 11, np.float64, 64, "float", "double_data"
    UINT32 = 12, np.uint32, 32, "uint", "uint64_data"
    UINT64 = 13, np.uint64, 64, "uint", "uint64_data"
    COMPLEX64 = 14, np.complex64, 64, "complex", "float_data"
    COMPLEX128 = 15, np.complex128, 128, "complex", "double_data"
    BFLOAT16 = 16, "bfloat16", 16, "float", "int32_data"
    FLOAT8E4M3FN = 17, "float8_e4m3fn", 8, "float", "int32_data"
    FLOAT8E4M3FNUZ = 18, "float8_e4m3fnuz", 8, "float", "int32_data"
    FLOAT8E5M2 = 19, "float8_e5m2", 8, "float", "int32_data"
    FLOAT8E5M2FNUZ = 20, "float8_e5m2fnuz", 8, "float", "int32_data"
    UINT4 = 21, "uint4", 4, "uint", "int32_data", 2
    INT4 = 22, "int4", 4, "int", "int32_data", 2
    FLOAT4E2M1 = 23, "float4_e2m1fn", 4, "float", "int32_data", 2
    FLOAT8E8M0 = 24, "float8_e8m0fnu", 8, "float", "int32_data"
    UINT2 = 25, "uint2", 2, "uint", "int32_data", 4
    INT2 = 26, "int2", 2, "int", "int32_data", 4
    FLOAT6E2M3 = 27, "float6_e2m3fn", 6, "float", "int32_data"
    FLOAT6E3M2 = 28, "float6_e3m2fn", 6, "float", "int32_data"

    def __new__(
        cls,
        onnx_id: int,
        scalar: Any = None,
        bits: int = 0,
        kind: str = "",
        field: str = "",
        per_entry: int = 1,
    ) -> "ElementType":
        member = int.__new__(cls, onnx_id)
        member._value_ = onnx_id
        member._scalar = scalar
        member.bits, member.kind, member.field, member.per_entry = bits, kind, field, per_entry
        return member

    def __str__(self) -> str:
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The native dtype of arrays of this type. A sub-byte element takes a whole byte."""
        scalar = self._scalar
        if isinstance(scalar, str):  # Importing ml_dtypes 0.7 takes many times as long as NumPy.
            scalar = getattr(import_module("ml_dtypes"), scalar)
        found: np.dtype[Any] = np.dtype(scalar)
        return found

    @property
    def swap_width(self) -> int:
        """The number of bytes that are reversed as one unit. It is half of a complex number, and 1
        if byte order does not matter."""
        return max(1, self.bits // (16 if self.kind == "complex" else 8))

    def nbytes(self, count: int) -> int:
        """Return the size in bytes of `count` elements in `raw_data`."""
        return (count * self.bits + 7) // 8

    @classmethod
    def of(cls, dtype: DTypeLike) -> "ElementType":
        """Return the type for a dtype of either byte order, an ONNX id, or an ONNX name."""
        if isinstance(dtype, int | np.integer):
            if (found := _BY_ID.get(int(dtype))) is None:
                raise UnsupportedError(f"{dtype} is not an ONNX element type (1 to {len(cls)})")
            return found
        if isinstance(dtype, str) and (found := cls.__members__.get(dtype) or _BY_NAME.get(dtype)):
            return found
        if isinstance(dtype, str) and dtype == "float":
            raise UnsupportedError(
                "'float' has 32 bits in ONNX and 64 in NumPy: say 'float32' or 'float64'"
            )
        if dtype is None:  # NumPy would take it for float64.
            raise UnsupportedError("None is not an element type")
        try:
            resolved = np.dtype(dtype)
        except (TypeError, ValueError):
            raise UnsupportedError(f"{dtype!r} is not an element type") from None
        if resolved.kind in "SUT":
            return cls.STRING
        found = _BY_SCALAR.get(resolved.type) or _BY_NAME.get(resolved.type.__name__)
        if found is None:
            raise UnsupportedError(f"ONNX has no element type for the dtype {resolved}")
        return found


_BY_ID = {int(member): member for member in ElementType}
# The keys are scalar classes and their names, since swapped ml_dtypes dtypes compare unreliably.
_BY_NAME = {member._scalar: member for member in ElementType if isinstance(member._scalar, str)}
_BY_SCALAR = {each._scalar: each for each in ElementType if each not in _BY_NAME.values()}
# C's `long` and `long long` are distinct classes even where their widths are equal.
_BY_SCALAR |= {
    np.dtype(code).type: _BY_SCALAR[np.dtype(np.dtype(code).str).type] for code in "iIlLqQ"
}
