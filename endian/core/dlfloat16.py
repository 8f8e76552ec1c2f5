"""DLFLOAT16, the one number format of IBM Z's NNPA accelerator.

It has a sign, 6 exponent bits with a bias of 31, and 9 fraction bits. There are no subnormals: only
the pattern with no bit set beside the sign is zero. The pattern with all of them set, NINF, stands
for both NaN and infinity. Patterns are native uint16 here; the hardware stores them big-endian.
"""

import numpy as np
import numpy.typing as npt

from endian.core.byteorder import native
from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType

NINF = 0x7FFF

_SIGN = 0x8000
_DROPPED_BITS = 23 - 9
_REBIAS = (127 - 31) << 9
_FLOAT_INFINITY = 0x7F800000


def encode(values: npt.ArrayLike, *, saturate: bool = False) -> Array:
    """The nearest patterns, with ties away from zero. Doubles go by way of float32.

    What is too large becomes NINF, or with `saturate` the largest number, if it was finite.
    """
    array = native(values)
    if ElementType.of(array.dtype).kind not in ("float", "int", "uint"):
        raise MalformedError(f"DLFLOAT16 holds real numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        bits = array.astype(np.float32).reshape(-1).view(np.uint32)
    magnitude = bits & np.uint32(0x7FFFFFFF)
    # The fraction carries into the exponent by itself.
    rounded = (magnitude + np.uint32(1 << _DROPPED_BITS - 1)) >> np.uint32(_DROPPED_BITS)
    patterns: Array = (np.clip(rounded, _REBIAS, _REBIAS + NINF) - _REBIAS).astype(np.uint16)
    if saturate:
        is_double = array.dtype == np.float64  # It may be finite where its float32 is not.
        finite = np.isfinite(array).reshape(-1) if is_double else magnitude < _FLOAT_INFINITY
        patterns[finite & (patterns == NINF)] = NINF - 1
    patterns |= (bits >> np.uint32(16)).astype(np.uint16) & np.uint16(_SIGN)
    return patterns.reshape(array.shape)


def decode(patterns: npt.ArrayLike) -> Array:
    """The float32 values, which are exact. NINF becomes NaN."""
    array = native(patterns)
    if array.dtype.kind not in "iu" or (array.size and not 0 <= array.min() <= array.max() < 2**16):
        raise MalformedError("DLFLOAT16 patterns are integers from 0 to 0xFFFF")
    bits = array.astype(np.uint32).reshape(-1)
    magnitude = bits & np.uint32(NINF)
    wide = (magnitude + np.uint32(_REBIAS)) << np.uint32(_DROPPED_BITS)
    wide[magnitude == 0] = 0
    wide |= (bits & np.uint32(_SIGN)) << np.uint32(16)
    values = wide.view(np.float32)
    values[magnitude == NINF] = np.nan
    return values.reshape(array.shape)
