"""Run by Triton's client in its own environment: `python -m ... PROTOCOL HOST:PORT`."""

import importlib
import json
import sys

import numpy as np
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from endian.serving import Client
from tests.serving.sums import check, check_all

protocol, address = sys.argv[1:]
triton = importlib.import_module(f"tritonclient.{protocol}")
client = triton.InferenceServerClient(address)
as_json = {"as_json": True} if protocol == "grpc" else {}


def infer(model, inputs, binary, **options):
    # Over gRPC it has raw contents only, so the second round differs just in naming its output.
    form = {"binary_data": binary} if protocol == "http" else {}
    tensors = []
    for name, array in inputs.items():
        tensors.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        tensors[-1].set_data_from_numpy(array, **form)
    outputs = None if binary else [triton.InferRequestedOutput("OUTPUT", **form)]
    found = client.infer(model, tensors, outputs=outputs, **options).as_numpy("OUTPUT")
    if found.dtype == object and form and not binary:
        found = np.array([each.encode() for each in found], object)
    return {"OUTPUT": found}


def compressed(algorithm):
    option = "request_compression_algorithm" if protocol == "http" else "compression_algorithm"
    return lambda *arguments, binary: infer(*arguments, binary, **{option: algorithm})


try:
    infer("add_bf16", {"INPUT0": np.float32([1]), "INPUT1": np.float32([1])}, True)
    error = None
except InferenceServerException as refused:
    error = refused.message()

with Client(f"{protocol}://{address}") as ours:
    in_one_process = check(ours.infer, "BF16", True)

config = client.get_model_config("add_bf16", **as_json)
index = client.get_model_repository_index(**as_json)
report = {
    "sums": check_all(infer),
    "compressed": [check(compressed(each), "BF16", True) for each in ("gzip", "deflate")],
    "health": [
        client.is_server_live(),
        client.is_server_ready(),
        client.is_model_ready("add_bf16", "1"),
        client.is_model_ready("absent"),
    ],
    "server": client.get_server_metadata(**as_json)["name"],
    "output": client.get_model_metadata("add_bf16", **as_json)["outputs"][0],
    "input": config.get("config", config)["input"][1],
    "error": error,
    "index": (index["models"] if as_json else index)[0],
    "statistics": client.get_inference_statistics("add_bf16", **as_json)["model_stats"][0],
    "in_one_process": in_one_process,
}
print(json.dumps(report))
