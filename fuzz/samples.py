"""Small valid protos for the targets to start from."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, SparseTensorProto, TensorProto, helper

from endian import ElementType
from endian.models.verification.sample import sample_values
from endian.serialization import from_array, from_sparse
from endian.sparse import Coo


def dense_protos() -> Iterator[TensorProto]:
    for element in ElementType:
        for raw in True, False:
            yield from_array(sample_values(element), "w", raw=raw)
    external = TensorProto(name="w", data_type=1, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in ("location", "w.bin"), ("offset", "16"), ("length", "8"):
        external.external_data.add(key=key, value=value)
    yield external


def sparse_protos() -> Iterator[SparseTensorProto]:
    for element in ElementType.BFLOAT16, ElementType.STRING:
        for indices, index_dtype in ([1, 4, 11], np.int8), ([[0, 1], [1, 0], [2, 3]], np.int64):
            coo = Coo(sample_values(element), indices, (3, 4))
            yield from_sparse(coo, "s", index_dtype=index_dtype, raw=index_dtype is np.int8)


def nested_model() -> ModelProto:
    """A model with subgraphs, attributes of several types, and dense and sparse weights."""
    weights = [
        from_array(sample_values(element), element.name, raw=False)
        for element in (ElementType.FLOAT, ElementType.INT16, ElementType.STRING)
    ]
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [3, "n", None])
    inner = helper.make_node("Elu", ["FLOAT"], ["y"], alpha=0.5)
    branch = helper.make_graph([inner], "branch", [], [y], weights[:1])
    nodes = [
        helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
        helper.make_node("ConstantOfShape", ["size"], ["z"], value=from_array(np.int16([258]))),
        helper.make_node("Constant", [], ["size"], value_ints=[1, 2]),
    ]
    inputs = [
        helper.make_tensor_value_info("flag", TensorProto.BOOL, []),
        helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, [1]),
    ]
    sparse = [next(sparse_protos())]
    graph = helper.make_graph(nodes, "g", inputs, [y], weights[1:], sparse_initializer=sparse)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
