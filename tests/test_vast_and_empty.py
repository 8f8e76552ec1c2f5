"""A tensor with no elements may have any other dimension, and overflow when its type widens."""

from contextlib import suppress

import numpy as np
import pytest
from onnx import SparseTensorProto, helper

from endian import ElementType, EndianError, MalformedError
from endian.serialization import from_sparse, kserve, open_model, to_array, to_sparse
from tests.serialization.models import model_of, raw, value
from tests.support import save

ELEMENTS = [ElementType[name] for name in ("BOOL", "INT4", "INT8", "INT16", "BFLOAT16", "FLOAT")]
COMMANDS = [
    "inspect m.onnx",
    "check m.onnx",
    "diff m.onnx other.onnx",
    "repair m.onnx -o out.onnx --tensor *=reversed --no-load",
    "convert m.onnx out.ort",
    "convert m.onnx out.onnx --densify",
    "bf16 audit m.onnx --target nnpa-z17",
    "bf16 lower m.onnx -o out.onnx",
]


def vast(element, order=1):
    """The largest such tensor that NumPy holds."""
    return raw("w", element, [2**62 // element.dtype.itemsize, 0][::order], b"")


def as_sparse(tensor):
    values = raw("s", tensor.data_type, [0], b"")
    return SparseTensorProto(values=values, indices=raw("", 7, [0], b""), dims=tensor.dims)


def test_as_indices():
    proto = as_sparse(vast(ElementType.INT8))
    proto.indices.CopyFrom(vast(ElementType.BOOL))
    with pytest.raises(MalformedError, match="need indices of shape"):
        to_sparse(proto)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_in_the_library(element, order):
    tensor = vast(element, order)
    array, coo = to_array(tensor), to_sparse(as_sparse(tensor))
    assert array.shape == coo.to_dense().shape == tuple(tensor.dims)
    assert to_sparse(from_sparse(coo.sorted(linear=False))).shape == array.shape
    assert open_model(tensor.SerializeToString())["w"].numpy(copy=True).shape == array.shape
    for binary in True, False:
        with suppress(EndianError):
            message = kserve.encode_http(kserve.Request({"w": array}), binary=binary)
            assert kserve.decode_http_request(*message).inputs["w"].shape == array.shape
        with suppress(EndianError):
            data = kserve.encode_grpc(kserve.Request({"w": array}), raw=binary)
            assert kserve.decode_grpc_request(data).inputs["w"].shape == array.shape
    for convert in coo.to_csr, lambda: coo.to_block((1, 1)):
        with suppress(EndianError):
            assert np.shape(convert().to_dense()) == array.shape


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_in_every_command(element, cli, cases):
    other = ElementType.UINT8 if element.dtype.itemsize == 1 else element
    for name, tensor in ("m.onnx", vast(element)), ("other.onnx", vast(other)):
        node = helper.make_node("Identity", ["w"], ["y"])
        outputs = [value("y", tensor.data_type)]
        save(cases / name, model_of([node], [], outputs, [tensor], [as_sparse(tensor)]))
    results = {command: cli(*command.split()) for command in COMMANDS}
    assert results["inspect m.onnx"].code == results["check m.onnx"].code == 0
    for result in results.values():
        assert result.code in (0, 1) or result.err.startswith("endian: error: ")
