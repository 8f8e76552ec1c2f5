"""An independent account of how tensors are stored, in plain Python integers.

A "code" is the bit pattern of one element, or of one half of a complex element.
"""

import random
import struct

import numpy as np

from endian import ElementType

NUMERIC = [element for element in ElementType if element is not ElementType.STRING]


def code_bits(element):
    return element.bits // 2 if element.kind == "complex" else element.bits


def random_codes(element, count, seed=0):
    """Codes for `count` elements. For floats they include NaNs of every sort."""
    generator = random.Random(seed)
    bits = 1 if element is ElementType.BOOL else code_bits(element)
    return [generator.getrandbits(bits) for _ in range(count * element.bits // code_bits(element))]


def array_of(element, codes):
    return np.array(codes, f"=u{max(code_bits(element) // 8, 1)}").view(element.dtype)


def codes_of(array):
    assert array.dtype.isnative
    width = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
    return np.ascontiguousarray(array).reshape(-1).view(f"=u{width}").tolist()


def stored(element, codes, byteorder="little"):
    bits = code_bits(element)
    if bits >= 8:
        return b"".join(code.to_bytes(bits // 8, byteorder) for code in codes)
    digits = "".join(format(code, f"0{bits}b") for code in reversed(codes))
    return int(digits or "0", 2).to_bytes((len(digits) + 7) // 8, "little")


def in_other_order(array):
    """The same values, in an array whose dtype is of the other byte order."""
    width = array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize
    flipped = array.view(np.uint8).reshape(-1, width)[:, ::-1].copy()
    return flipped.reshape(-1).view(array.dtype.newbyteorder()).reshape(array.shape)


def proto_bytes(tensor):
    """The `raw_data` that a TensorProto holds, or would hold in place of its typed field."""
    element = ElementType(tensor.data_type)
    if tensor.HasField("raw_data"):
        return tensor.raw_data
    entries = list(getattr(tensor, element.field))
    if element.field in ("float_data", "double_data"):
        return struct.pack(f"<{len(entries)}{element.field[0]}", *entries)
    if element.per_entry > 1:
        return bytes(entry & 255 for entry in entries)
    return stored(element, [entry % (1 << element.bits) for entry in entries])


def same_values(found, expected):
    """Whether two native arrays agree in type, shape and every bit."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if found.dtype == object:
        return found.tolist() == expected.tolist()
    return found.dtype.isnative and found.tobytes() == expected.tobytes()


def varint(number):
    number %= 1 << 64
    groups = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


def field(number, content):
    """A protobuf field: a varint for an int, and length-delimited for bytes."""
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    return varint(number << 3 | 2) + varint(len(content)) + content
