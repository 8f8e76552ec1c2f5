"""GGUF files in either byte order, written with `struct` and no code of endian's."""

import struct

import numpy as np

from tests.core.test_blocks import KNOWN, big_endian

PLAIN = {0: "f4", 1: "f2", 24: "i1", 25: "i2", 26: "i4", 27: "i8", 28: "f8", 30: "u2"}
BLOCKS = {row[0]: name for name, row in KNOWN.items()}
TEXT, ARRAY = 8, 9
_CODES = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))

# Each is a type and a value. An array's value is its items' type and its items.
METADATA = {
    "u8": (0, 200),
    "i8": (1, -2),
    "u16": (2, 258),
    "i16": (3, -258),
    "u32": (4, 0x01020304),
    "i32": (5, -0x01020304),
    "f32": (6, 1.5),
    "bool": (7, True),
    "text": (TEXT, "énd"),
    "u64": (10, 2**63 + 258),
    "i64": (11, -258),
    "f64": (12, 0.1),
    "tokens": (ARRAY, (TEXT, ["a", "", "é" * 200])),
    "scores": (ARRAY, (6, [1.5, -2.0])),
    "none": (ARRAY, (11, [])),
    "nested": (ARRAY, (ARRAY, [(2, [1, 258]), (TEXT, ["x"])])),
}


def plain_value(kind, value):
    return [plain_value(value[0], item) for item in value[1]] if kind == ARRAY else value


def _value(mark, kind, value):
    if kind == TEXT:
        data = value.encode("utf-8", "surrogateescape")
        return struct.pack(f"{mark}Q", len(data)) + data
    if kind == ARRAY:
        items = b"".join(_value(mark, value[0], item) for item in value[1])
        return struct.pack(f"{mark}IQ", value[0], len(value[1])) + items
    return struct.pack(mark + _CODES[kind], value)


def swapped(kind, data):
    if kind in BLOCKS:
        return big_endian(BLOCKS[kind], data)
    return np.frombuffer(data, f"u{PLAIN[kind][1]}").byteswap().tobytes()


def gguf_bytes(tensors, metadata=None, order="little", *, version=3, wrong=(), offsets=None):
    """`tensors` maps a name to a type's id, a shape and little-endian bytes.

    Those named in `wrong` are stored in the order that the header does not state.
    """
    mark, metadata = {"little": "<", "big": ">"}[order], metadata or {}
    alignment = metadata.get("general.alignment", (4, 32))[1] or 32
    head = b"GGUF" + struct.pack(f"{mark}IQQ", version, len(tensors), len(metadata))
    for key, (kind, value) in metadata.items():
        head += _value(mark, TEXT, key) + _value(mark, 4, kind) + _value(mark, kind, value)
    body = b""
    for name, (kind, shape, data) in tensors.items():
        offset = (offsets or {}).get(name, len(body))
        head += _value(mark, TEXT, name)
        head += struct.pack(f"{mark}I{len(shape)}QIQ", len(shape), *shape[::-1], kind, offset)
        body += swapped(kind, data) if (order == "big") != (name in wrong) else data
        body += bytes(-len(body) % alignment)
    return head + bytes(-len(head) % alignment * bool(tensors)) + body


def write_split(folder, shards, orders=("little",) * 9, wrong=()):
    """Write each of `shards` as llama.cpp's splitter does, and return the paths."""
    paths, count = [], len(shards)
    for number, tensors in enumerate(shards):
        metadata = {"general.name": (TEXT, "m")} if number == 0 else {}
        metadata |= {"split.no": (2, number), "split.count": (2, count)}
        metadata |= {"split.tensors.count": (5, sum(map(len, shards)))}
        paths.append(folder / f"modèle a-{number + 1:05}-of-{count:05}.gguf")
        paths[-1].write_bytes(gguf_bytes(tensors, metadata, orders[number], wrong=wrong))
    return paths


def blocks(name, count, scale=0.004, seed=0):
    """A tensor of `count` rows of one block: random bits, under scales around `scale`."""
    kind, values, size, words = KNOWN[name]
    random = np.random.default_rng([kind, seed])
    rows = random.integers(0, 256, (count, size), np.uint8)

    def scales(dtype):
        return (scale * random.lognormal(0, 0.3, (count, 1))).astype(dtype)

    if name == "IQ1_M":
        digits = scales("<f2").view("<u2") >> np.uint16([0, 4, 8, 12]) & 15
        rows[:, 49::2] = rows[:, 49::2] & 15 | digits << 4
    elif name == "MXFP4":
        rows[:, 0] = random.integers(118, 124, count)
    elif name == "NVFP4":
        rows[:, :4] = random.integers(16, 64, (count, 4))
    has_two = name in ("Q4_1", "Q5_1", "Q8_1", "Q2_K", "Q4_K", "Q5_K")
    for at, width in words[: 0 if name == "IQ1_M" else 1 + has_two]:
        rows[:, at : at + width] = scales(f"<f{width}").view(np.uint8)
    return kind, (count, values), rows.tobytes()


def weights(kind, shape=(4, 64)):
    values = np.random.default_rng(kind).normal(0, 0.05, shape)
    if kind == 30:
        return kind, shape, (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    values = values * 1000 if PLAIN[kind][0] == "i" else values
    return kind, shape, values.clip(-100, 100).astype(f"<{PLAIN[kind]}").tobytes()


def every_type(count=3):
    tensors = {f"plain{kind}": weights(kind) for kind in PLAIN}
    return tensors | {name: blocks(name, count) for name in KNOWN}
