"""The `.onnx` format, and TensorProto."""
