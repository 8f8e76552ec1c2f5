"""The table of block types, which are ggml's quantized types.

Each field has the width at which ggml reads it, which is not always the width that its struct
declares. That width decides which bytes a big-endian host needs reversed.
"""

from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from endian.core.types import ElementType

# Each 32 values have four indices, read as bytes, and one word for their signs and scale.
_GRID_AND_SIGNS = np.dtype([("grid", "4u1"), ("signs", "u4")])


class BlockType(Enum):
    """A type whose values are stored in blocks with a shared scale. `value` is ggml's id."""

    dtype: np.dtype[Any]
    """One block, as a structured type in native order."""
    block_size: int
    """How many values a block holds."""

    # name = id, block_size, fields
    Q4_0 = 2, 32, {"d": "f2", "qs": "16u1"}
    Q4_1 = 3, 32, {"d": "f2", "m": "f2", "qs": "16u1"}
    # `qh` is declared as four bytes, and copied into one word.
    Q5_0 = 6, 32, {"d": "f2", "qh": "u4", "qs": "16u1"}
    Q5_1 = 7, 32, {"d": "f2", "m": "f2", "qh": "u4", "qs": "16u1"}
    Q8_0 = 8, 32, {"d": "f2", "qs": "32i1"}
    Q8_1 = 9, 32, {"d": "f2", "s": "f2", "qs": "32i1"}
    Q2_K = 10, 256, {"scales": "16u1", "qs": "64u1", "d": "f2", "dmin": "f2"}
    # These three load `scales` as words too, but mask each byte alike and read bytes back.
    Q3_K = 11, 256, {"hmask": "32u1", "qs": "64u1", "scales": "12u1", "d": "f2"}
    Q4_K = 12, 256, {"d": "f2", "dmin": "f2", "scales": "12u1", "qs": "128u1"}
    Q5_K = 13, 256, {"d": "f2", "dmin": "f2", "scales": "12u1", "qh": "32u1", "qs": "128u1"}
    Q6_K = 14, 256, {"ql": "128u1", "qh": "64u1", "scales": "16i1", "d": "f2"}
    Q8_K = 15, 256, {"d": "f4", "qs": "256i1", "bsums": "16i2"}
    # `qs` is declared as 16-bit words, and never read so.
    IQ2_XXS = 16, 256, {"d": "f2", "qs": (_GRID_AND_SIGNS, 8)}
    IQ2_XS = 17, 256, {"d": "f2", "qs": "32u2", "scales": "8u1"}
    # `scales_and_signs` is declared as the last 32 bytes of `qs`.
    IQ3_XXS = 18, 256, {"d": "f2", "qs": "64u1", "scales_and_signs": "8u4"}
    IQ1_S = 19, 256, {"d": "f2", "qs": "32u1", "qh": "8u2"}
    IQ4_NL = 20, 32, {"d": "f2", "qs": "16u1"}
    IQ3_S = 21, 256, {"d": "f2", "qs": "64u1", "qh": "8u1", "signs": "32u1", "scales": "4u1"}
    IQ2_S = 22, 256, {"d": "f2", "qs": "64u1", "qh": "8u1", "scales": "8u1"}
    IQ4_XS = 23, 256, {"d": "f2", "scales_h": "u2", "scales_l": "4u1", "qs": "128u1"}
    # `scales` is declared as eight bytes. The top four bits of its words make up the block's `d`.
    IQ1_M = 29, 256, {"qs": "32u1", "qh": "16u1", "scales": "4u2"}
    TQ1_0 = 34, 256, {"qs": "48u1", "qh": "4u1", "d": "f2"}
    TQ2_0 = 35, 256, {"qs": "64u1", "d": "f2"}
    MXFP4 = 39, 32, {"e": "u1", "qs": "16u1"}
    NVFP4 = 40, 64, {"d": "4u1", "qs": "32u1"}
    Q1_0 = 41, 128, {"d": "f2", "qs": "16u1"}
    Q2_0 = 42, 64, {"d": "f2", "qs": "16u1"}

    def __new__(
        cls, ggml_id: int, block_size: int = 0, fields: dict[str, Any] | None = None
    ) -> "BlockType":
        member = object.__new__(cls)
        member._value_ = ggml_id
        member.block_size = block_size
        member.dtype = np.dtype(list((fields or {}).items()))
        return member

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        """Always `block`, to match `ElementType.kind`."""
        return "block"

    @property
    def bits(self) -> float:
        """The stored bits for each value, including its share of the scales."""
        return 8 * self.dtype.itemsize / self.block_size

    @property
    def swap_width(self) -> int:
        """The size in bytes of the widest field. It is 1 if byte order does not matter."""
        return _widest(self.dtype)

    def nbytes(self, count: int) -> int:
        """Return the size in bytes of `count` values, which must fill whole blocks."""
        return count // self.block_size * self.dtype.itemsize


StoredType: TypeAlias = ElementType | BlockType


def item_bytes(kind: StoredType) -> int:
    """Return the item size of an array of `kind`, without importing ml_dtypes."""
    is_plain = isinstance(kind, ElementType) and kind is not ElementType.STRING
    return kind.nbytes(1) if is_plain else kind.dtype.itemsize


def _widest(dtype: np.dtype[Any]) -> int:
    if dtype.names is None:
        return dtype.itemsize
    return max(_widest(dtype[name].base) for name in dtype.names)
