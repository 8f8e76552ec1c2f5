"""The ONNX wire walker. Where protobuf accepts a file too, the two must find the same tensors."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper

from endian import EndianError, Limits, to_bytes
from endian.serialization import from_array, open_model, to_array, to_sparse
from endian.serialization.formats import Format
from endian.serialization.onnx.traversal import dense_tensors, sparse_tensors
from endian.sparse import Coo
from fuzz.samples import dense_protos, nested_model, sparse_protos


def seeds() -> Iterator[bytes]:
    model = nested_model()
    yield model.SerializeToString()
    model.training_info.add(algorithm=model.graph)
    model.functions.add(name="F", node=model.graph.node[1:])
    lists = {"dense": list(dense_protos())[:3], "sparse": list(sparse_protos())}
    model.graph.node.append(helper.make_node("Op", [], ["many"], **lists))
    yield model.SerializeToString()
    # Parts that repeat, which the walker knows by their bytes.
    twins = ModelProto()
    for name in "ab":
        twins.graph.initializer.append(from_array(np.int16([1, 258]), name))
        twins.graph.node.append(helper.make_node("Op", [], [name], axis=1, mode="*\x02*\x00"))
    yield twins.SerializeToString()
    yield from (tensor.SerializeToString() for tensor in dense_protos())


def check(data: bytes) -> None:
    with open_model(data) as opened:
        ours = Counter(
            _content(lambda t=tensor: t.sparse() or t.numpy()) for tensor in opened.values()
        )
        kind = {Format.ONNX: ModelProto, Format.TENSOR: TensorProto}.get(opened.format)
    try:
        proto = kind.FromString(data) if kind else None
    except (DecodeError, UnicodeDecodeError):
        return
    if isinstance(proto, TensorProto):
        readers = [partial(to_array, proto)]
    elif proto is not None:
        readers = [partial(to_array, each) for each in dense_tensors(proto, Limits())]
        readers += [partial(to_sparse, each) for each in sparse_tensors(proto, Limits())]
    else:
        return
    theirs = Counter(map(_content, readers))
    assert ours == theirs, (ours - theirs, theirs - ours)


def _content(read: Callable[[], np.ndarray | Coo]) -> object:
    try:
        found = read()
    except EndianError:
        return "refused"
    if isinstance(found, Coo):
        return found.shape, _comparable(found.values), _comparable(found.indices)
    return _comparable(found)


def _comparable(array: np.ndarray) -> object:
    # As text for the types whose NaNs protobuf may alter.
    as_text = array.dtype.char in "OfdFD"
    return (
        array.dtype.name,
        array.shape,
        str(array.ravel().tolist()) if as_text else to_bytes(array),
    )
