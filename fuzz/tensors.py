"""TensorProto and SparseTensorProto decoding. What decodes must survive being written again."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from onnx import SparseTensorProto, TensorProto

from endian.models.digests import value_digest
from endian.serialization import from_array, from_sparse, to_array, to_sparse
from fuzz.samples import dense_protos, sparse_protos


def seeds() -> Iterator[bytes]:
    """The first byte chooses the message."""
    yield from (b"\0" + proto.SerializeToString() for proto in dense_protos())
    yield from (b"\1" + proto.SerializeToString() for proto in sparse_protos())


def check(data: bytes) -> None:
    kind = SparseTensorProto if data and data[0] & 1 else TensorProto
    try:
        proto = kind.FromString(data[1:])
    except (DecodeError, UnicodeDecodeError):
        return
    if isinstance(proto, TensorProto):
        array = to_array(proto)
        assert array.shape == tuple(proto.dims)
        assert value_digest(to_array(from_array(array))) == value_digest(array)
    else:
        coo = to_sparse(proto)
        again = to_sparse(from_sparse(coo, index_dtype=None))
        assert again.linear_indices().tolist() == sorted(coo.linear_indices().tolist())
        assert coo.to_dense().shape == tuple(proto.dims)
