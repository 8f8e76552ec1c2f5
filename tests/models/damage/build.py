"""Small models for the tests. Their bytes are made with NumPy and onnx alone."""

import json

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto, helper

from endian import ElementType
from endian.models import check
from endian.serialization import open_model

FLOATS = [np.float16, bfloat16, np.float32, np.float64]


def weights(count, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).standard_normal(count) * 0.05).astype(dtype)


def little(array):
    width = array.itemsize // (2 if array.dtype.kind == "c" else 1)
    return array.reshape(-1).view(f"u{width}").astype(f"<u{width}").tobytes()


def reverse(data, width):
    whole = len(data) - len(data) % width
    return (
        np.frombuffer(data[:whole], np.uint8).reshape(-1, width)[:, ::-1].tobytes() + data[whole:]
    )


def swapped(array):
    """The values that `array`'s become when each is reversed."""
    return array.view(f"u{array.itemsize}").byteswap().view(array.dtype)


def raw(name, array, width=None):
    """A tensor with `array` in raw_data, reversed at `width` if that is given."""
    data = little(array)
    return TensorProto(
        name=name,
        data_type=int(ElementType.of(array.dtype)),
        dims=array.shape,
        raw_data=reverse(data, width) if width else data,
    )


def typed(name, element, field, entries):
    return TensorProto(name=name, data_type=element, dims=[len(entries)], **{field: entries})


def sparse(values, indices, shape):
    return helper.make_sparse_tensor(values, indices, shape)


def model(initializers=(), nodes=(), inputs=(), sparse=()):
    graph = helper.make_graph(
        list(nodes), "g", list(inputs), [], list(initializers), sparse_initializer=list(sparse)
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def finding(proto, name=None):
    """What `check` says of a lone tensor, or of the one called `name` in a model."""
    findings = check(proto.SerializeToString()).findings
    (found,) = (each for each in findings if name in (None, each.name))
    return found


def tensor_bytes(path):
    with open_model(path) as tensors:
        return {key: little(tensor.numpy()) for key, tensor in tensors.items()}


def entries(result):
    """A command's JSON report, by tensor name."""
    return {entry["name"]: entry for entry in json.loads(result.out)["tensors"]}


def outputs(path, feeds):
    pytest.importorskip("onnxruntime")
    from endian.models.installed_runtime import CPU, load_runtime

    runtime = load_runtime()
    options = runtime.SessionOptions()  # The two formats are optimized differently otherwise.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(str(path), options, providers=[CPU]).run(None, feeds)
