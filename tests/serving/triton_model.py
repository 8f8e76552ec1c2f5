"""The probe's sums, as a model of Triton's Python backend."""

import ctypes

import numpy as np
import triton_python_backend_utils as backend

DLPACK_UINT, DLPACK_BFLOAT = 1, 4
TYPE_CODE_OFFSET = 20  # In a DLTensor: after its data pointer, its device and its rank.

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def retyped(capsule, code):
    """The backend passes BF16 only through DLPack, and NumPy can hold just its bits."""
    address = capsule_pointer(capsule, b"dltensor") + TYPE_CODE_OFFSET
    ctypes.c_uint8.from_address(address).value = code
    return capsule


class Bits:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return retyped(self.tensor.to_dlpack(), DLPACK_UINT)


def add_bf16(*tensors):
    first, second = ((np.from_dlpack(Bits(t)).astype(np.uint32) << 16) for t in tensors)
    bits = (first.view(np.float32) + second.view(np.float32)).view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    return backend.Tensor.from_dlpack("OUTPUT", retyped(rounded.__dlpack__(), DLPACK_BFLOAT))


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
