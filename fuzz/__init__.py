"""Fuzz targets for the parsers that endian wrote itself.

A target is a module with `seeds()`, which gives valid inputs, and `check(data)`, which returns if
`data` gave a right result, and raises `EndianError` if it was refused. Anything else is a fault.
"""

TARGETS = ("onnx_wire", "ort_files", "gguf_files", "safetensors_files", "tensors", "kserve", "lock")
TARGETS += ("npy_files", "debian_indexes", "debian_archives")
