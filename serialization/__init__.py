"""Tensors in ONNX protobufs, ORT flatbuffers and KServe v2 messages."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    import endian.serialization.kserve as kserve
    import endian.serialization.ort as ort
    from endian.serialization.reader import open_model
    from endian.serialization.sparse_tensor import from_sparse, to_sparse
    from endian.serialization.stored import StoredTensor
    from endian.serialization.tensor import from_array, to_array

__all__ = [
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
        "StoredTensor": ".stored",
        "from_array": ".tensor",
        "from_sparse": ".sparse_tensor",
        "kserve": ".kserve",
        "open_model": ".reader",
        "ort": ".ort",
        "to_array": ".tensor",
        "to_sparse": ".sparse_tensor",
    },
)
