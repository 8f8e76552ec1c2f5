"""bfloat16 to float32 and back, with every NaN's payload kept."""

import numpy as np

from endian.core.types import Array, ElementType


def widened(array: Array) -> Array:
    """Native bfloat16 as float32. Done on the bits, so that NaNs keep theirs."""
    bits = array.view(np.uint16).astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def narrowed(array: Array) -> Array:
    """Native float32 as bfloat16, rounded. What `widened` made comes back bit for bit."""
    bits = array.reshape(-1).view(np.uint32)
    if (bits & np.uint32(0xFFFF)).any():
        with np.errstate(all="ignore"):
            return array.astype(ElementType.BFLOAT16.dtype)
    high = (bits >> np.uint32(16)).astype(np.uint16)
    return high.view(ElementType.BFLOAT16.dtype).reshape(array.shape)
