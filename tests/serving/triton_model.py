"""The probe's sums, as a model of Triton's Python backend."""

import ctypes

import numpy as np
import triton_python_backend_utils as backend

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def bits_of(tensor):
    """A writable view. The backend gives BF16 only as a DLTensor, which starts with its data."""
    capsule = tensor.to_dlpack()
    data = ctypes.c_void_p.from_address(capsule_pointer(capsule, b"dltensor")).value
    return np.frombuffer((ctypes.c_uint16 * tensor.shape()[0]).from_address(data), np.uint16)


def add_bf16(first, second):
    a, b = ((bits_of(each).astype(np.uint32) << 16).view(np.float32) for each in (first, second))
    total = (a + b).view(np.uint32)
    bits_of(first)[:] = (total + 0x7FFF + (total >> 16 & 1)) >> 16  # To the nearest, ties to even.
    return backend.Tensor.from_dlpack("OUTPUT", first.to_dlpack())


def add(*tensors):
    first, second = (tensor.as_numpy() for tensor in tensors)
    return backend.Tensor("OUTPUT", first ^ second if first.dtype == bool else first + second)


class TritonPythonModel:
    def initialize(self, arguments):
        self.add = add_bf16 if arguments["model_name"] == "add_bf16" else add

    def execute(self, requests):
        return [
            backend.InferenceResponse(
                [self.add(*(backend.get_input_tensor_by_name(r, f"INPUT{i}") for i in (0, 1)))]
            )
            for r in requests
        ]
