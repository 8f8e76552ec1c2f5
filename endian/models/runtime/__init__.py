"""Running models in onnxruntime: `Session`, the audit of kernels, and runs in a child process."""
