"""Probes of onnx and onnx-ir."""

from importlib import import_module
from typing import Any

from endian.models.library_faults.probe import VALUES, WIRE, Library, Probe, expect


def _second_read() -> None:
    from onnx import TensorProto, numpy_helper

    tensor = TensorProto(dims=[2], data_type=TensorProto.FLOAT, raw_data=WIRE)
    for _ in range(2):
        expect(numpy_helper.to_array(tensor).tolist(), VALUES)


def _make_tensor() -> None:  # endian: host-order
    import numpy as np
    from onnx import TensorProto, helper

    data = np.array(VALUES, np.float32).tobytes()
    expect(helper.make_tensor("w", TensorProto.FLOAT, [2], data, raw=True).raw_data, WIRE)


def _in_ir(proto: object) -> Any:
    return import_module("onnx_ir").serde.deserialize_tensor(proto)


def _typed_int32() -> None:
    from onnx import TensorProto

    proto = TensorProto(dims=[2], data_type=TensorProto.INT32, int32_data=[258, -2])
    expect(_in_ir(proto).tobytes(), bytes.fromhex("02010000 feffffff"))


def _typed_complex() -> None:
    from onnx import TensorProto

    proto = TensorProto(dims=[1], data_type=TensorProto.COMPLEX64, float_data=[1, 2])
    expect(_in_ir(proto).numpy().tolist(), [1 + 2j])


_USE_RAW = "first move such tensors to raw_data, with endian.serialization.to_array and from_array"

ONNX = Library(
    "onnx",
    "onnx",
    (
        Probe(
            "onnx-to-array",
            "to_array swaps the proto in place, so a second read is wrong",
            "use endian.serialization.to_array",
            _second_read,
        ),
        Probe(
            "onnx-make-tensor",
            "make_tensor(..., array.tobytes(), raw=True) stores this host's byte order",
            "pass endian.to_bytes(array), or use endian.serialization.from_array",
            _make_tensor,
        ),
    ),
)
ONNX_IR = Library(
    "onnx-ir",
    "onnx_ir",
    (
        Probe(
            "onnx-ir-typed", "serializes INT32 from int32_data big-endian", _USE_RAW, _typed_int32
        ),
        Probe("onnx-ir-complex", "misreads complex typed fields", _USE_RAW, _typed_complex),
    ),
)
