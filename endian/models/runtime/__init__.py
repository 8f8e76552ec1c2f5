"""Run models in onnxruntime: `Session`, the audit of kernels, and runs in a worker process."""
