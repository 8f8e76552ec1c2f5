"""GGUF's numbers for the types of tensors, and of metadata."""

from endian.core.blocks import BlockType, StoredType
from endian.core.errors import UnsupportedError
from endian.core.types import ElementType

TENSOR_TYPES: dict[int, StoredType] = {
    0: ElementType.FLOAT,
    1: ElementType.FLOAT16,
    24: ElementType.INT8,
    25: ElementType.INT16,
    26: ElementType.INT32,
    27: ElementType.INT64,
    28: ElementType.DOUBLE,
    30: ElementType.BFLOAT16,
    **{block.value: block for block in BlockType},
}
_RETIRED = {
    4: "Q4_2",
    5: "Q4_3",
    31: "Q4_0_4_4",
    32: "Q4_0_4_8",
    33: "Q4_0_8_8",
    36: "IQ4_NL_4_4",
    37: "IQ4_NL_4_8",
    38: "IQ4_NL_8_8",
}

BOOL, STRING, ARRAY = 7, 8, 9
NUMBER_TYPES = {
    0: ElementType.UINT8,
    1: ElementType.INT8,
    2: ElementType.UINT16,
    3: ElementType.INT16,
    4: ElementType.UINT32,
    5: ElementType.INT32,
    6: ElementType.FLOAT,
    BOOL: ElementType.UINT8,  # ggml takes any byte but zero for true.
    10: ElementType.UINT64,
    11: ElementType.INT64,
    12: ElementType.DOUBLE,
}


def tensor_type(number: int) -> StoredType:
    if number in TENSOR_TYPES:
        return TENSOR_TYPES[number]
    if number in _RETIRED:
        raise UnsupportedError(
            f"its type is {_RETIRED[number]} ({number}), which ggml has dropped: "
            "quantize the model again"
        )
    raise UnsupportedError(
        f"its type {number} is unknown: the last of ggml's that endian knows is "
        f"{TENSOR_TYPES[max(TENSOR_TYPES)]} ({max(TENSOR_TYPES)})"
    )
