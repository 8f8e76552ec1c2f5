"""Probes of onnxruntime, onnx and onnx-ir."""

import struct
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

from endian.models import tiny_models
from endian.models.library_faults.probing import VALUES, WIRE, Fault, Library, expect
from endian.models.tiny_models import FLOAT, FLOAT16, INT16, INT64, lookup, raw_tensor

ONNXRUNTIME = Library("onnxruntime")
ONNX = Library("onnx")
ONNX_IR = Library("onnx-ir")
LIBRARIES = (ONNXRUNTIME, ONNX, ONNX_IR)

_SAVE_ELSEWHERE = "save models on a little-endian host, or with `endian convert`"

# Smaller tensors take another path through the runtime.
_COUNT = 128
_FLOATS = struct.pack(f"<{_COUNT}f", *(index + 0.1 for index in range(_COUNT)))
_HALVES = struct.pack(f"<{_COUNT}e", *(index + 0.1 for index in range(_COUNT)))


def _session(model: bytes, options: Any = None) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _expect_saved(model: bytes, name: str, wanted: bytes, *, external: bool = False) -> None:
    """Have the runtime save `model` as `name`, and look for `wanted` in what it wrote."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if external:
        prefix = "session.optimized_model_external_initializers"
        options.add_session_config_entry(f"{prefix}_file_name", "weights")
        options.add_session_config_entry(f"{prefix}_min_size_in_bytes", "0")
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, name))
        _session(model, options)
        saved = Path(folder, "weights" if external else name).read_bytes()
    if wanted not in saved:
        raise Fault(f"the saved file lacks the weights {wanted[:8].hex(' ')} ...")


@ONNXRUNTIME.probe(
    "onnxruntime-sparse",
    "loads the values of sparse tensors reversed",
    "use endian.models.Session, or `endian convert IN OUT --densify`",
)
def _sparse() -> None:
    import numpy as np

    indices = raw_tensor("", INT64, 2, struct.pack("<2q", 1, 4))
    model = tiny_models.add_sparse(raw_tensor("w", FLOAT, 2, WIRE), indices, 5)
    (y,) = _session(model).run(None, {"x": np.zeros(5, np.float32)})
    expect(y.tolist(), [0.0, 1.5, 0.0, 0.0, -2.0])


@ONNXRUNTIME.probe(
    "onnxruntime-save-ort",
    "saves big-endian weights in .ort files",
    f"{_SAVE_ELSEWHERE}; `endian repair` fixes saved ones",
)
def _save_ort() -> None:
    _expect_saved(lookup(FLOAT, raw_tensor("w", FLOAT, _COUNT, _FLOATS)), "m.ort", _FLOATS)


@ONNXRUNTIME.probe(
    "onnxruntime-save-external",
    "saves big-endian weights in external data",
    f"{_SAVE_ELSEWHERE}; `endian repair` fixes saved ones",
)
def _save_external() -> None:
    model = lookup(FLOAT, raw_tensor("w", FLOAT, _COUNT, _FLOATS))
    _expect_saved(model, "m.onnx", _FLOATS, external=True)


@ONNXRUNTIME.probe(
    "onnxruntime-save-16-bit",
    "saves 16-bit weights with neighbours exchanged",
    f"{_SAVE_ELSEWHERE}; `endian repair --suspect neighbours` fixes saved ones",
)
def _save_halves() -> None:
    _expect_saved(lookup(FLOAT16, raw_tensor("w", FLOAT16, _COUNT, _HALVES)), "m.onnx", _HALVES)


@ONNXRUNTIME.probe(
    "onnxruntime-save-typed",
    "saves small INT16 tensors from int32_data as zeros",
    f"{_SAVE_ELSEWHERE}; the values in saved ones are lost",
)
def _save_typed() -> None:
    values = [1, 258, 772, 1286]
    model = lookup(INT16, tiny_models.typed_tensor("w", INT16, values))
    _expect_saved(model, "m.ort", struct.pack("<4h", *values))


@ONNXRUNTIME.probe(
    "onnxruntime-inputs",
    "ignores the byte order of input arrays",
    "pass each input through endian.native, or use endian.models.Session",
)
def _inputs() -> None:
    import numpy as np

    (y,) = _session(tiny_models.negate()).run(None, {"x": np.frombuffer(WIRE, "<f4")})
    expect((-y).tolist(), VALUES)


@ONNXRUNTIME.probe(
    "onnxruntime-folding",
    "corrupts the 16-bit and UINT32 constants that its optimizer folds",
    "use endian.models.Session, or set graph_optimization_level to ORT_DISABLE_ALL",
)
def _folding() -> None:
    (y,) = _session(tiny_models.cast_constant()).run(None, {})
    expect(y.tolist(), [1, 2])


@ONNXRUNTIME.probe(
    "onnxruntime-kernel-list",
    "cannot list its kernels with get_all_opkernel_def",
    "find out whether an operator has a kernel by loading a model that uses it",
)
def _kernel_list() -> None:
    from onnxruntime.capi import _pybind_state

    expect(any(kernel.op_name == "Add" for kernel in _pybind_state.get_all_opkernel_def()), True)


_USE_RAW = "first move such tensors to raw_data, with endian.serialization.to_array and from_array"


@ONNX.probe(
    "onnx-to-array",
    "to_array swaps the proto in place, so a second read is wrong",
    "use endian.serialization.to_array",
)
def _second_read() -> None:
    from onnx import TensorProto, numpy_helper

    tensor = TensorProto(dims=[2], data_type=TensorProto.FLOAT, raw_data=WIRE)
    for _ in range(2):
        expect(numpy_helper.to_array(tensor).tolist(), VALUES)


@ONNX.probe(
    "onnx-make-tensor",
    "make_tensor(..., array.tobytes(), raw=True) stores this host's byte order",
    "pass endian.to_bytes(array), or use endian.serialization.from_array",
)
def _make_tensor() -> None:  # endian: host-order
    import numpy as np
    from onnx import TensorProto, helper

    data = np.array(VALUES, np.float32).tobytes()
    expect(helper.make_tensor("w", TensorProto.FLOAT, [2], data, raw=True).raw_data, WIRE)


def _in_ir(proto: object) -> Any:
    return import_module("onnx_ir").serde.deserialize_tensor(proto)


@ONNX_IR.probe("onnx-ir-typed", "serializes INT32 from int32_data big-endian", _USE_RAW)
def _typed_int32() -> None:
    from onnx import TensorProto

    proto = TensorProto(dims=[2], data_type=TensorProto.INT32, int32_data=[258, -2])
    expect(_in_ir(proto).tobytes(), bytes.fromhex("02010000 feffffff"))


@ONNX_IR.probe("onnx-ir-complex", "misreads complex typed fields", _USE_RAW)
def _typed_complex() -> None:
    from onnx import TensorProto

    proto = TensorProto(dims=[1], data_type=TensorProto.COMPLEX64, float_data=[1, 2])
    expect(_in_ir(proto).numpy().tolist(), [1 + 2j])
