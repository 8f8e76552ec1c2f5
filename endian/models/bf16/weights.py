"""Find a model's weights, and convert the bfloat16 ones to the type that it is lowered to."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto

from endian.core.codec import from_bytes, to_buffer
from endian.core.errors import UnsupportedError, located
from endian.core.limits import Limits
from endian.core.shapes import Shape, checked_shape
from endian.core.types import Array, ElementType
from endian.models.bf16.value_types import BFLOAT16
from endian.serialization.files.external import ExternalFiles
from endian.serialization.model_files import SMALLEST_EXTERNAL, DataFile
from endian.serialization.onnx.tensor import external_extent, read_tensor, write_tensor
from endian.serialization.onnx.traversal import first_output


def widened(array: Array) -> Array:
    """Convert native bfloat16 to float32 by shifting bits, so that NaNs keep their payloads."""
    bits = array.view(np.uint16).astype(np.uint32)
    bits <<= np.uint32(16)
    return bits.view(np.float32)


def narrowed(array: Array) -> Array:
    """Round native float32 to bfloat16. The result of `widened` comes back bit for bit."""
    bits = array.reshape(-1).view(np.uint32)
    if (bits & np.uint32(0xFFFF)).any():
        with np.errstate(all="ignore"):
            return array.astype(ElementType.BFLOAT16.dtype)
    high = (bits >> np.uint32(16)).astype(np.uint16)
    return high.view(ElementType.BFLOAT16.dtype).reshape(array.shape)


_PIECE = 1 << 20


class Weight(NamedTuple):
    name: str
    tensor: TensorProto
    """The tensor, or the values of a sparse one."""
    dense_shape: Shape | None = None

    @classmethod
    def of_sparse(cls, name: str, sparse: SparseTensorProto) -> "Weight":
        return cls(name, sparse.values, tuple(sparse.dims))

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.dims) if self.dense_shape is None else self.dense_shape


def graph_weights(graph: GraphProto) -> Iterator[Weight]:
    for tensor in graph.initializer:
        yield Weight(tensor.name, tensor)
    for sparse in graph.sparse_initializer:
        yield Weight.of_sparse(sparse.values.name, sparse)


def attribute_weights(node: NodeProto) -> Iterator[Weight]:
    """Yield the tensors in `node`'s attributes, under the keys that `open_model` gives them."""
    for attribute in node.attribute:
        name = f"{first_output(node)}::{attribute.name}"
        if attribute.HasField("t"):
            yield Weight(name, attribute.t)
        if attribute.HasField("sparse_tensor"):
            yield Weight.of_sparse(name, attribute.sparse_tensor)
        for index, tensor in enumerate(attribute.tensors):
            yield Weight(f"{name}[{index}]", tensor)
        for index, sparse in enumerate(attribute.sparse_tensors):
            yield Weight.of_sparse(f"{name}[{index}]", sparse)


def pieces(tensor: TensorProto, files: ExternalFiles, limits: Limits) -> Iterator[Array]:
    """Yield the values of a float tensor in flat pieces of bounded size."""
    element = ElementType.of(tensor.data_type)
    if tensor.data_location == TensorProto.EXTERNAL:
        for data in external_extent(tensor, files, limits).chunks():
            yield from_bytes(data, element)
    else:
        values = read_tensor(tensor, files, limits).reshape(-1)
        for start in range(0, values.size, _PIECE):
            yield values[start : start + _PIECE]


_FLOAT16_MAX = 65504.0
_MOST_NAMES = 10


class WeightConverter:
    """Converts bfloat16 weights in place. Large ones go to `data_file`, if there is one."""

    def __init__(
        self, to: ElementType, files: ExternalFiles, limits: Limits, data_file: DataFile | None
    ) -> None:
        self._to, self._files, self._limits, self._data_file = to, files, limits, data_file
        self._too_large: dict[str, float] = {}
        self.flushed = Counter[str]()
        """For each weight, how many of its values became zero."""

    def convert(self, weight: Weight) -> None:
        tensor = weight.tensor
        if tensor.data_type != BFLOAT16:
            return
        with located(f"tensor {weight.name!r}"):
            shape = checked_shape(tensor.dims, self._to, self._limits)
            length = self._to.nbytes(prod(shape))
            if self._data_file and length >= SMALLEST_EXTERNAL:
                self._data_file.store(tensor, map(to_buffer, self._converted(weight)), length)
                tensor.data_type = int(self._to)
            else:
                parts = [np.empty(0, self._to.dtype), *self._converted(weight)]
                write_tensor(tensor, np.concatenate(parts).reshape(shape))

    def check(self, weight: Weight) -> None:
        """Check the range of a weight that stays bfloat16, and is cast as the model runs."""
        if weight.tensor.data_type == BFLOAT16 and self._to is ElementType.FLOAT16:
            with located(f"tensor {weight.name!r}"):
                for _ in self._converted(weight):
                    pass

    @contextmanager
    def inline(self) -> Iterator[None]:
        """Keep weights in the model. onnx's loader misses some external data in functions."""
        data_file, self._data_file = self._data_file, None
        try:
            yield
        finally:
            self._data_file = data_file

    def finish(self) -> None:
        """Refuse the weights that did not fit, all in one message."""
        if not self._too_large:
            return
        listed = [f"{name!r} (up to {top:.4g})" for name, top in self._too_large.items()]
        if len(listed) > _MOST_NAMES:
            listed[_MOST_NAMES:] = [f"and {len(listed) - _MOST_NAMES:,} more"]
        raise UnsupportedError(
            f"float16 ends at {_FLOAT16_MAX:.0f}, and these weights go beyond: "
            f"{', '.join(listed)}. Lower to float32, or clamp them"
        )

    def _converted(self, weight: Weight) -> Iterator[Array]:
        for piece in pieces(weight.tensor, self._files, self._limits):
            values = widened(piece)
            if self._to is ElementType.FLOAT16:
                with np.errstate(all="ignore"):
                    top = float(np.abs(values).max(where=np.isfinite(values), initial=0))
                    was_zero, values = values == 0, values.astype(np.float16)
                    if lost := int(np.count_nonzero((values == 0) & ~was_zero)):
                        self.flushed[weight.name] += lost
                if top > self._too_large.get(weight.name, _FLOAT16_MAX):
                    self._too_large[weight.name] = top
            yield values
