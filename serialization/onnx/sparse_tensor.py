"""SparseTensorProto to and from `Coo`."""

import numpy as np
from onnx import SparseTensorProto

from endian.core.errors import check_argument, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.types import DTypeLike
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.onnx.tensor import read_tensor, write_tensor
from endian.sparse import Coo
from endian.sparse.layouts import SparseTensor


def to_sparse(
    sparse_proto: SparseTensorProto,
    base_dir: StrPath | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
) -> Coo:
    """The sparse tensor, with its indices at the width and in the order that it stores them."""
    check_argument(sparse_proto, SparseTensorProto)
    with located(f"sparse tensor {sparse_proto.values.name!r}"):
        return read_sparse(sparse_proto, ExternalFiles(base_dir), limits)


def read_sparse(proto: SparseTensorProto, files: ExternalFiles, limits: Limits) -> Coo:
    """`to_sparse`, for callers that name the tensor themselves and share open files."""
    with located("values"):
        values = read_tensor(proto.values, files, limits)
    with located("indices"):
        # ONNX lets a tensor that stores nothing leave its indices out.
        stored = proto.HasField("indices")
        indices = read_tensor(proto.indices, files, limits) if stored else np.empty(0, np.int64)
    return Coo(values, indices, proto.dims, limits=limits)


def from_sparse(
    coo: SparseTensor,
    name: str = "",
    *,
    index_dtype: "DTypeLike | None" = np.int64,
    raw: bool = True,
) -> SparseTensorProto:
    """A SparseTensorProto with ascending indices, linear or coordinates as in `coo`.

    `onnx.checker` demands the default INT64; onnxruntime also reads narrower signed indices, and
    `index_dtype=None` picks the narrowest.
    """
    check_argument(coo, SparseTensor)
    proto = SparseTensorProto()
    with located(f"sparse tensor {name!r}"):
        given = coo.to_coo()
        ordered = given.sorted(index_dtype=index_dtype, linear=given.indices.ndim == 1)
        write_tensor(proto.values, ordered.values, raw=raw)
        write_tensor(proto.indices, ordered.indices, raw=raw)
    proto.dims[:] = ordered.shape
    if name:
        proto.values.name = name
    return proto
