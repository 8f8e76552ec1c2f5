"""All use of onnxruntime: `Session`, the audit of its kernels, and runs in a child process."""
