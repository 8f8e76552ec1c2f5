"""Probes of onnxruntime."""

import struct
import tempfile
from pathlib import Path
from typing import Any

from endian.models.library_faults import tiny_models
from endian.models.library_faults.probe import VALUES, WIRE, Fault, Library, Probe, expect
from endian.models.library_faults.tiny_models import (
    FLOAT,
    FLOAT16,
    INT16,
    INT64,
    lookup,
    raw_tensor,
)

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


def _sparse() -> None:
    import numpy as np

    indices = raw_tensor("", INT64, 2, struct.pack("<2q", 1, 4))
    model = tiny_models.add_sparse(raw_tensor("w", FLOAT, 2, WIRE), indices, 5)
    (y,) = _session(model).run(None, {"x": np.zeros(5, np.float32)})
    expect(y.tolist(), [0.0, 1.5, 0.0, 0.0, -2.0])


def _save_ort() -> None:
    _expect_saved(lookup(FLOAT, raw_tensor("w", FLOAT, _COUNT, _FLOATS)), "m.ort", _FLOATS)


def _save_external() -> None:
    model = lookup(FLOAT, raw_tensor("w", FLOAT, _COUNT, _FLOATS))
    _expect_saved(model, "m.onnx", _FLOATS, external=True)


def _save_halves() -> None:
    _expect_saved(lookup(FLOAT16, raw_tensor("w", FLOAT16, _COUNT, _HALVES)), "m.onnx", _HALVES)


def _save_typed() -> None:
    values = [1, 258, 772, 1286]
    model = lookup(INT16, tiny_models.typed_tensor("w", INT16, values))
    _expect_saved(model, "m.ort", struct.pack("<4h", *values))


def _inputs() -> None:
    import numpy as np

    (y,) = _session(tiny_models.negate()).run(None, {"x": np.frombuffer(WIRE, "<f4")})
    expect((-y).tolist(), VALUES)


def _folding() -> None:
    import numpy as np

    model = tiny_models.cast_constant(raw_tensor("w", FLOAT, 2, struct.pack("<2f", 1, 2)), INT16)
    (y,) = _session(model).run(None, {"x": np.zeros(1, np.float32)})
    expect(y.tolist(), [1, 2])


def _kernel_list() -> None:
    from onnxruntime.capi import _pybind_state

    expect(any(kernel.op_name == "Add" for kernel in _pybind_state.get_all_opkernel_def()), True)


_SAVE_ELSEWHERE = "save models on a little-endian host, or with `endian convert`"

LIBRARY = Library(
    "onnxruntime",
    "onnxruntime",
    (
        Probe(
            "onnxruntime-sparse",
            "loads the values of sparse tensors reversed",
            "use endian.models.Session, or `endian convert IN OUT --densify`",
            _sparse,
        ),
        Probe(
            "onnxruntime-save-ort",
            "saves big-endian weights in .ort files",
            f"{_SAVE_ELSEWHERE}; `endian repair` fixes saved ones",
            _save_ort,
        ),
        Probe(
            "onnxruntime-save-external",
            "saves big-endian weights in external data",
            f"{_SAVE_ELSEWHERE}; `endian repair` fixes saved ones",
            _save_external,
        ),
        Probe(
            "onnxruntime-save-16-bit",
            "saves 16-bit weights with neighbours exchanged",
            f"{_SAVE_ELSEWHERE}; `endian repair --suspect neighbours` fixes saved ones",
            _save_halves,
        ),
        Probe(
            "onnxruntime-save-typed",
            "saves small INT16 tensors from int32_data as zeros",
            f"{_SAVE_ELSEWHERE}; the values in saved ones are lost",
            _save_typed,
        ),
        Probe(
            "onnxruntime-inputs",
            "ignores the byte order of input arrays",
            "pass each input through endian.native, or use endian.models.Session",
            _inputs,
        ),
        Probe(
            "onnxruntime-folding",
            "corrupts the 16-bit and UINT32 constants that its optimizer folds",
            "use endian.models.Session, or set graph_optimization_level to ORT_DISABLE_ALL",
            _folding,
        ),
        Probe(
            "onnxruntime-kernel-list",
            "cannot list its kernels with get_all_opkernel_def",
            "find out whether an operator has a kernel by loading a model that uses it",
            _kernel_list,
        ),
    ),
)
