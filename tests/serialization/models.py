"""Small protos built from plain values, without the code under test."""

import numpy as np
import pytest
from onnx import SparseTensorProto, TensorProto, helper

from endian import ElementType
from tests.oracle import field


def raw(name, element, dims, data):
    data = bytes.fromhex(data) if isinstance(data, str) else data
    return TensorProto(name=name, data_type=int(element), dims=dims, raw_data=data)


def int16(name, value=258):
    return raw(name, ElementType.INT16, [1], value.to_bytes(2, "little"))


def external(name, element, dims, **entries):
    tensor = TensorProto(name=name, data_type=int(element), dims=dims)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def sparse(values, indices, dims, width=8):
    """`values` at `indices`, which are positions, or lists of coordinates."""
    numbers = np.array(indices).reshape(-1).tolist()
    data = b"".join(number.to_bytes(width, "little", signed=True) for number in numbers)
    stored = raw("", ElementType[f"INT{8 * width}"], np.shape(indices), data)
    stored.ClearField("name")
    return SparseTensorProto(values=values, indices=stored, dims=dims)


def value(name, element, shape=None):
    return helper.make_tensor_value_info(name, int(element), shape)


def model_of(nodes=(), inputs=(), outputs=(), dense=(), sparse=(), opset=17):
    """Opset 17 and IR 8 are the newest that Debian 12's onnx knows."""
    graph = helper.make_graph(nodes, "g", inputs, outputs, dense, sparse_initializer=sparse)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


def nested_ifs(depth):
    """The bytes of a model whose subgraphs nest `depth` deep, past what protobuf would build."""
    graph = field(5, int16("w").SerializeToString())
    for _ in range(depth):
        graph = field(1, field(2, b"y") + field(5, field(1, b"g") + field(6, graph)))
    return field(7, graph)


def runtime_session(model):
    """A bare onnxruntime session, which changes the graph as little as it can."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
