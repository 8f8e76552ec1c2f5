"""Probes of torch and XGBoost."""

import io
import struct
import zipfile
from importlib import import_module

from endian.models.library_faults.probe import VALUES, WIRE, Library, Probe, expect


def _torchscript() -> None:  # endian: host-order
    """Save a module, make its file what a little-endian host writes, and load that."""
    torch = import_module("torch")
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight.data = torch.tensor([VALUES])
    saved, little = io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.trace(layer, torch.zeros(1, 2)), saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(little, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if data == struct.pack("=2f", *VALUES):
                data = WIRE
            new.writestr(name, b"little" if name.endswith("/byteorder") else data)
    expect(torch.jit.load(io.BytesIO(little.getvalue())).weight.tolist(), [VALUES])


def _xgboost_inputs() -> None:
    import numpy as np

    matrix = import_module("xgboost").DMatrix(np.frombuffer(WIRE, "<f4").reshape(1, 2))
    expect(matrix.get_data().data.tolist(), VALUES)


TORCH = Library(
    "torch",
    "torch",
    (
        Probe(
            "torch-script",
            "loads the weights of a TorchScript file from a little-endian host reversed",
            "move a state dict from torch.save, or safetensors, or export the model to ONNX",
            _torchscript,
        ),
    ),
)
XGBOOST = Library(
    "xgboost",
    "xgboost",
    (
        Probe(
            "xgboost-inputs",
            "ignores the byte order of input arrays, such as one from a little-endian .npy file",
            "pass each input through endian.native",
            _xgboost_inputs,
        ),
    ),
)
