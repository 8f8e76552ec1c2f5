"""onnxruntime's flatbuffer formats: `.ort` models and training checkpoints."""

from typing import TYPE_CHECKING

from endian._lazy import lazy_names

if TYPE_CHECKING:
    from endian.serialization.ort.checkpoint import write_checkpoint
    from endian.serialization.ort.export import from_onnx
    from endian.serialization.ort.recover import to_onnx

__all__ = ["from_onnx", "to_onnx", "write_checkpoint"]

__getattr__, __dir__ = lazy_names(
    __name__, {"from_onnx": ".export", "to_onnx": ".recover", "write_checkpoint": ".checkpoint"}
)
