"""Tensors in ONNX, ORT, GGUF, safetensors and NumPy files, and in KServe v2 messages."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    import endian.serialization.kserve as kserve
    import endian.serialization.ort as ort
    from endian.serialization.formats import Format
    from endian.serialization.onnx.sparse_tensor import from_sparse, to_sparse
    from endian.serialization.onnx.tensor import from_array, to_array
    from endian.serialization.reader import StoredModel, open_model
    from endian.serialization.stored import StoredTensor

__all__ = [
    "Format",
    "StoredModel",
    "StoredTensor",
    "from_array",
    "from_sparse",
    "kserve",
    "open_model",
    "ort",
    "to_array",
    "to_sparse",
]

# Lazy, because importing onnx is slow, and neither `open_model` nor `kserve` needs it.
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        ".formats": ["Format"],
        ".kserve": [],
        ".onnx.sparse_tensor": ["from_sparse", "to_sparse"],
        ".onnx.tensor": ["from_array", "to_array"],
        ".ort": [],
        ".reader": ["StoredModel", "open_model"],
        ".stored": ["StoredTensor"],
    },
)
