"""onnxruntime's flatbuffer formats: `.ort` models and training checkpoints."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.serialization.ort.checkpoint import write_checkpoint
    from endian.serialization.ort.onnx_to_ort import from_onnx
    from endian.serialization.ort.ort_to_onnx import to_onnx

__all__ = ["from_onnx", "to_onnx", "write_checkpoint"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        ".checkpoint": ["write_checkpoint"],
        ".onnx_to_ort": ["from_onnx"],
        ".ort_to_onnx": ["to_onnx"],
    },
)
