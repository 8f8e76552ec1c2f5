"""Run in an image with ggml: quantize a file of float32 rows to the types whose ids follow."""

import sys
from ctypes import CDLL, c_float, c_int64, create_string_buffer
from pathlib import Path

ROW = 256

ggml, source = CDLL("libggml-base.so.0"), Path(sys.argv[1])
floats = source.read_bytes()
importance = (c_float * ROW)(*[1.0] * ROW)  # The smallest types refuse to work without.
for kind in map(int, sys.argv[2:]):
    out, sizes = create_string_buffer(len(floats)), (0, len(floats) // 4 // ROW, ROW)
    needed = importance if ggml.ggml_quantize_requires_imatrix(kind) & 1 else None
    size = ggml.ggml_quantize_chunk(kind, floats, out, *map(c_int64, sizes), needed)
    source.with_name(f"{source.name}.{kind}").write_bytes(out.raw[:size])
