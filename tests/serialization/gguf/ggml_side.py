"""Has ggml load a GGUF file, dequantize each tensor and multiply it by a vector. Prints JSON.

It runs in an image that has only ggml and Python's standard library.
"""

import json
import sys
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
)
from pathlib import Path

ToFloat = CFUNCTYPE(None, c_char_p, c_void_p, c_int64)
Dot = CFUNCTYPE(None, c_int, c_void_p, c_size_t, c_char_p, c_size_t, c_char_p, c_size_t, c_int)


class Traits(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("values", c_int64),
        ("interleave", c_int64),
        ("size", c_size_t),
        ("is_quantized", c_bool),
        ("to_float", ToFloat),
    )


class CpuTraits(Structure):
    _fields_ = (("from_float", c_void_p), ("dot", Dot), ("partner", c_int))


class Options(Structure):
    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


def tensors(ggml, path):
    ggml.gguf_init_from_file.restype = c_void_p
    ggml.gguf_get_tensor_name.restype = c_char_p
    file = c_void_p(ggml.gguf_init_from_file(bytes(path), Options(True, None)))
    data = path.read_bytes()[ggml.gguf_get_data_offset(file) :]
    for index in map(c_int64, range(ggml.gguf_get_n_tensors(file))):
        held = data[ggml.gguf_get_tensor_offset(file, index) :]
        name, kind = ggml.gguf_get_tensor_name(file, index), ggml.gguf_get_tensor_type(file, index)
        yield name.decode(), (kind, held[: ggml.gguf_get_tensor_size(file, index)])


def main(path):
    ggml = CDLL("libggml-base.so.0")
    plain = (each for each in Path("/usr/lib").glob("*/ggml/*/libggml-cpu*.so"))
    cpu = CDLL(next(each for each in plain if each.stem in ("libggml-cpu", "libggml-cpu-x64")))
    cpu.ggml_cpu_init()
    ggml.ggml_get_type_traits.restype = POINTER(Traits)
    cpu.ggml_get_type_traits_cpu.restype = POINTER(CpuTraits)
    found, results = dict(tensors(ggml, path)), {}
    vectors = {kind: data for name, (kind, data) in found.items() if name.startswith("vector")}
    for name, (kind, data) in found.items():
        traits, fast = ggml.ggml_get_type_traits(kind)[0], cpu.ggml_get_type_traits_cpu(kind)[0]
        count = len(data) // traits.size * traits.values
        values, dot = (c_float * count)(), c_float()
        results[name] = {}
        if to_float := ggml.dequantize_row_q8_K if name == "Q8_K" else traits.to_float:
            to_float(data, values, c_int64(count))
            results[name]["values"] = list(values)
        if fast.dot and fast.partner in vectors:
            fast.dot(count, byref(dot), 0, data, 0, vectors[fast.partner], 0, 1)
            results[name]["dot"] = dot.value
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
