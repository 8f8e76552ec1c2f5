"""Probes of ml_dtypes, safetensors and tritonclient."""

import json
import pickle
import struct
from importlib import import_module
from typing import Any

from endian.models.library_faults.probe import VALUES, WIRE, Library, Probe, expect

_BFLOAT16 = bytes.fromhex("c03f 00c0")
# A pickle of protocol 0 is text, in which the byte order is a line of its own.
_ORDER_LINES = b"\nV>\n", b"\nV<\n"


def _little_bfloat16() -> Any:
    import ml_dtypes
    import numpy as np

    return np.dtype(ml_dtypes.bfloat16).newbyteorder("<")


def _bfloat16_read() -> None:
    import numpy as np

    array = np.frombuffer(_BFLOAT16, _little_bfloat16())
    expect([float(value) for value in array.tolist()], VALUES)
    expect(float(array.item(0)), VALUES[0])


def _bfloat16_assign() -> None:
    import numpy as np

    array = np.zeros(2, _little_bfloat16())
    array[0], array[1] = VALUES
    expect(array.tobytes(), _BFLOAT16)


def _bfloat16_pickle() -> None:
    """An array that exists already must keep its values when a little-endian dtype is unpickled."""
    import ml_dtypes
    import numpy as np

    array = np.array(VALUES, np.float32).astype(ml_dtypes.bfloat16)
    pickle.loads(pickle.dumps(array.dtype, protocol=0).replace(*_ORDER_LINES))
    expect(array.astype(np.float32).tolist(), VALUES)


def _safetensors_load() -> None:
    load = import_module("safetensors.numpy").load
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    expect(load(struct.pack("<Q", len(header)) + header + WIRE)["w"].tolist(), VALUES)


def _triton_client() -> Any:
    """Either transport will do: each comes with an extra, and neither is connected to anything."""
    try:
        return import_module("tritonclient.http")
    except (ImportError, RuntimeError):
        return import_module("tritonclient.grpc")


def _triton_send() -> None:
    import numpy as np

    client = _triton_client()
    given = client.InferInput("x", [2], "FP32")
    given.set_data_from_numpy(np.array(VALUES, np.float32))
    is_grpc = hasattr(client, "service_pb2")
    expect(given._get_content() if is_grpc else given._get_binary_data(), WIRE)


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


_CONVERT_FIRST = "convert with endian.native, endian.from_bytes and endian.to_bytes"
_OTHER_CLIENT = "use endian.serving.Client, or send and ask for JSON (binary_data=False)"

ML_DTYPES = Library(
    "ml_dtypes",
    "ml_dtypes",
    (
        Probe(
            "ml-dtypes-read",
            "tolist and item ignore the byte order of a bfloat16 dtype",
            _CONVERT_FIRST,
            _bfloat16_read,
        ),
        Probe(
            "ml-dtypes-assign",
            "assignment ignores the byte order of a bfloat16 dtype",
            _CONVERT_FIRST,
            _bfloat16_assign,
        ),
        Probe(
            "ml-dtypes-pickle",
            "unpickling the other byte order's bfloat16 corrupts the dtype for the whole process",
            "never pickle arrays between hosts: use endian.to_bytes and endian.from_bytes",
            _bfloat16_pickle,
        ),
    ),
)
SAFETENSORS = Library(
    "safetensors",
    "safetensors",
    (
        Probe(
            "safetensors-load",
            "numpy.load(bytes) does not swap",
            "use safetensors.numpy.load_file",
            _safetensors_load,
        ),
    ),
)
TRITON = Library(
    "tritonclient",
    "tritonclient",
    (
        Probe("tritonclient-send", "sends tensors in host order", _OTHER_CLIENT, _triton_send),
        Probe("tritonclient-read", "reads tensors in host order", _OTHER_CLIENT, _triton_read),
    ),
)
