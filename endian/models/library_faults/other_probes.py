"""Probes of ml_dtypes, tritonclient, safetensors, gguf, torch and XGBoost."""

import io
import json
import pickle
import struct
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from endian.models.library_faults.probing import VALUES, WIRE, Library, expect

ML_DTYPES = Library("ml_dtypes")
TRITON = Library("tritonclient")
SAFETENSORS = Library("safetensors")
GGUF = Library("gguf")
TORCH = Library("torch")
XGBOOST = Library("xgboost")
LIBRARIES = (ML_DTYPES, TRITON, SAFETENSORS, GGUF, TORCH, XGBOOST)

_CONVERT_FIRST = "convert with endian.native, endian.from_bytes and endian.to_bytes"
_OTHER_CLIENT = "use endian.serving.Client, or send and ask for JSON (binary_data=False)"

_BFLOAT16 = bytes.fromhex("c03f 00c0")
# A pickle of protocol 0 is text, in which the byte order is a line of its own.
_ORDER_LINES = b"\nV>\n", b"\nV<\n"


def _little_bfloat16() -> Any:
    import ml_dtypes
    import numpy as np

    return np.dtype(ml_dtypes.bfloat16).newbyteorder("<")


@ML_DTYPES.probe(
    "ml-dtypes-read", "tolist and item ignore the byte order of a bfloat16 dtype", _CONVERT_FIRST
)
def _bfloat16_read() -> None:
    import numpy as np

    array = np.frombuffer(_BFLOAT16, _little_bfloat16())
    expect([float(value) for value in array.tolist()], VALUES)
    expect(float(array.item(0)), VALUES[0])


@ML_DTYPES.probe(
    "ml-dtypes-assign", "assignment ignores the byte order of a bfloat16 dtype", _CONVERT_FIRST
)
def _bfloat16_assign() -> None:
    import numpy as np

    array = np.zeros(2, _little_bfloat16())
    array[0], array[1] = VALUES
    expect(array.tobytes(), _BFLOAT16)


@ML_DTYPES.probe(
    "ml-dtypes-pickle",
    "unpickling the other byte order's bfloat16 corrupts the dtype for the whole process",
    "never pickle arrays between hosts: use endian.to_bytes and endian.from_bytes",
)
def _bfloat16_pickle() -> None:
    """Check that an existing array keeps its values when a little-endian dtype is unpickled."""
    import ml_dtypes
    import numpy as np

    array = np.array(VALUES, np.float32).astype(ml_dtypes.bfloat16)
    pickle.loads(pickle.dumps(array.dtype, protocol=0).replace(*_ORDER_LINES))
    expect(array.astype(np.float32).tolist(), VALUES)


@SAFETENSORS.probe(
    "safetensors-load", "numpy.load(bytes) does not swap", "use safetensors.numpy.load_file"
)
def _safetensors_load() -> None:
    load = import_module("safetensors.numpy").load
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    expect(load(struct.pack("<Q", len(header)) + header + WIRE)["w"].tolist(), VALUES)


def _triton_client() -> Any:
    """Import either transport, since each comes with an extra. Neither connects to anything."""
    try:
        return import_module("tritonclient.http")
    except (ImportError, RuntimeError):
        return import_module("tritonclient.grpc")


@TRITON.probe("tritonclient-send", "sends tensors in host order", _OTHER_CLIENT)
def _triton_send() -> None:
    import numpy as np

    client = _triton_client()
    given = client.InferInput("x", [2], "FP32")
    given.set_data_from_numpy(np.array(VALUES, np.float32))
    is_grpc = hasattr(client, "service_pb2")
    expect(given._get_content() if is_grpc else given._get_binary_data(), WIRE)


@TRITON.probe("tritonclient-read", "reads tensors in host order", _OTHER_CLIENT)
def _triton_read() -> None:
    client = _triton_client()
    output = {"name": "y", "datatype": "FP32", "shape": [2]}
    if messages := getattr(client, "service_pb2", None):
        response = messages.ModelInferResponse(outputs=[output], raw_output_contents=[WIRE])
        result = client.InferResult(response)
    else:
        header = json.dumps({"outputs": [{**output, "parameters": {"binary_data_size": 8}}]})
        body = header.encode() + WIRE
        result = client.InferResult.from_response_body(body, header_length=len(header))
    expect(result.as_numpy("y").tolist(), VALUES)


@GGUF.probe(
    "gguf-dequantize",
    "dequantize reads the blocks of a little-endian file in this host's byte order",
    "first convert the file, with `endian convert IN OUT --byteorder big`",
)
def _dequantize() -> None:
    import numpy as np

    gguf = import_module("gguf")
    block = np.frombuffer(bytes.fromhex("003e") + b"\2" * 32, np.uint8)  # Its scale is 1.5.
    expect(float(gguf.dequantize(block, gguf.GGMLQuantizationType.Q8_0)[0]), 3.0)


@GGUF.probe(
    "gguf-write",
    "writes big-endian quantized and BF16 data under a little-endian header",
    "pass endianess=GGUFEndian.BIG, or fix the file with `endian repair`",
)
def _write() -> None:
    import numpy as np

    gguf = import_module("gguf")
    kind = gguf.GGMLQuantizationType.BF16
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(path := Path(folder, "m.gguf"), "llama")
        writer.add_tensor("w", gguf.quantize(np.array(VALUES, np.float32), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        # The tensor is padded to 32 bytes.
        expect(path.read_bytes()[-32:-28], bytes.fromhex("c03f 00c0"))


@TORCH.probe(
    "torch-script",
    "loads the weights of a TorchScript file from a little-endian host reversed",
    "move a state dict from torch.save, or safetensors, or export the model to ONNX",
)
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


@XGBOOST.probe(
    "xgboost-inputs",
    "ignores the byte order of input arrays, such as one from a little-endian .npy file",
    "pass each input through endian.native",
)
def _xgboost_inputs() -> None:
    import numpy as np

    matrix = import_module("xgboost").DMatrix(np.frombuffer(WIRE, "<f4").reshape(1, 2))
    expect(matrix.get_data().data.tolist(), VALUES)
