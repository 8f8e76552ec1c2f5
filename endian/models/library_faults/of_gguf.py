"""Probes of the gguf package."""

import tempfile
from importlib import import_module
from pathlib import Path

from endian.models.library_faults.probe import VALUES, Library, Probe, expect


def _dequantize() -> None:
    import numpy as np

    gguf = import_module("gguf")
    block = np.frombuffer(bytes.fromhex("003e") + b"\2" * 32, np.uint8)  # Its scale is 1.5.
    expect(float(gguf.dequantize(block, gguf.GGMLQuantizationType.Q8_0)[0]), 3.0)


def _write() -> None:
    import numpy as np

    gguf = import_module("gguf")
    kind = gguf.GGMLQuantizationType.BF16
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(path := Path(folder, "m.gguf"), "llama")
        writer.add_tensor("w", gguf.quantize(np.array(VALUES, np.float32), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        # The tensor is padded to 32 bytes.
        expect(path.read_bytes()[-32:-28], bytes.fromhex("c03f 00c0"))


LIBRARY = Library(
    "gguf",
    "gguf",
    (
        Probe(
            "gguf-dequantize",
            "dequantize reads the blocks of a little-endian file in this host's byte order",
            "first convert the file, with `endian convert IN OUT --byteorder big`",
            _dequantize,
        ),
        Probe(
            "gguf-write",
            "writes big-endian quantized and BF16 data under a little-endian header",
            "pass endianess=GGUFEndian.BIG, or fix the file with `endian repair`",
            _write,
        ),
    ),
)
