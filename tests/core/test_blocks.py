import hashlib

import numpy as np
import pytest

from endian import BlockType, Limits, MalformedError
from endian.core.byteorder import reordered
from endian.core.codec import as_bytes, decode
from endian.core.shapes import checked_shape
from endian.models.digests import value_digest

# From ggml's structs and dequantizers: id, values, bytes, and each wider word as (offset, width).
KNOWN = {
    "Q4_0": (2, 32, 18, [(0, 2)]),
    "Q4_1": (3, 32, 20, [(0, 2), (2, 2)]),
    "Q5_0": (6, 32, 22, [(0, 2), (2, 4)]),
    "Q5_1": (7, 32, 24, [(0, 2), (2, 2), (4, 4)]),
    "Q8_0": (8, 32, 34, [(0, 2)]),
    "Q8_1": (9, 32, 36, [(0, 2), (2, 2)]),
    "Q2_K": (10, 256, 84, [(80, 2), (82, 2)]),
    "Q3_K": (11, 256, 110, [(108, 2)]),
    "Q4_K": (12, 256, 144, [(0, 2), (2, 2)]),
    "Q5_K": (13, 256, 176, [(0, 2), (2, 2)]),
    "Q6_K": (14, 256, 210, [(208, 2)]),
    "Q8_K": (15, 256, 292, [(0, 4), *((at, 2) for at in range(260, 292, 2))]),
    "IQ2_XXS": (16, 256, 66, [(0, 2), *((at, 4) for at in range(6, 66, 8))]),
    "IQ2_XS": (17, 256, 74, [(at, 2) for at in range(0, 66, 2)]),
    "IQ3_XXS": (18, 256, 98, [(0, 2), *((at, 4) for at in range(66, 98, 4))]),
    "IQ1_S": (19, 256, 50, [(0, 2), *((at, 2) for at in range(34, 50, 2))]),
    "IQ4_NL": (20, 32, 18, [(0, 2)]),
    "IQ3_S": (21, 256, 110, [(0, 2)]),
    "IQ2_S": (22, 256, 82, [(0, 2)]),
    "IQ4_XS": (23, 256, 136, [(0, 2), (2, 2)]),
    "IQ1_M": (29, 256, 56, [(at, 2) for at in range(48, 56, 2)]),
    "TQ1_0": (34, 256, 54, [(52, 2)]),
    "TQ2_0": (35, 256, 66, [(64, 2)]),
    "MXFP4": (39, 32, 17, []),
    "NVFP4": (40, 64, 36, []),
    "Q1_0": (41, 128, 18, [(0, 2)]),
    "Q2_0": (42, 64, 18, [(0, 2)]),
}


def big_endian(name, little):
    """Blocks in the other order, by `KNOWN` alone."""
    _, _, size, words = KNOWN[name]
    data = bytearray(little)
    for start in (block + at for block in range(0, len(data), size) for at, _ in words):
        width = dict(words)[start % size]
        data[start : start + width] = data[start : start + width][::-1]
    return bytes(data)


@pytest.mark.parametrize("block", BlockType, ids=str)
def test_each_field_is_swapped_at_its_own_width(block):
    number, values, size, _ = KNOWN[block.name]
    assert (block.value, block.block_size, block.nbytes(values)) == (number, values, size)
    little = np.random.default_rng(number).bytes(6 * size)
    big = big_endian(block.name, little)
    assert reordered(as_bytes(little), block, "little", "big").tobytes() == big
    assert reordered(as_bytes(big), block, "big", "little").tobytes() == little
    for data, order in (little, "little"), (big, "big"):
        array = decode(as_bytes(data), block, (2, 3 * values), order, False)
        assert array.shape == (2, 3) and array.dtype.isnative and not array.flags.writeable
        assert value_digest(array, block) == hashlib.sha256(little).hexdigest()


@pytest.mark.parametrize(("order", "head"), [("little", "003e 04030201"), ("big", "3e00 01020304")])
def test_fields_are_native_values(order, head):
    data = bytes.fromhex(head) + bytes(range(16))
    array = decode(as_bytes(data), BlockType.Q5_0, (32,), order, True)
    assert (array["d"].tolist(), array["qh"].tolist()) == ([1.5], [0x01020304])
    assert array["qs"].tolist() == [list(range(16))] and array.flags.writeable


@pytest.mark.parametrize("shape", [(), (32, 48)])
def test_a_row_is_whole_blocks(shape):
    with pytest.raises(MalformedError, match="Q8_0 comes in blocks of 32"):
        checked_shape(shape, BlockType.Q8_0, Limits())
