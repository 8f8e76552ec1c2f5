"""Tensors that stay in their file until they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy as copied
from dataclasses import dataclass, field
from math import prod
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from endian.core.blocks import BlockType, StoredType, item_bytes
from endian.core.byteorder import ByteOrder, reordered
from endian.core.codec import as_bytes, check_length, decode, frozen, to_buffer
from endian.core.errors import EndianError, MalformedError, locate, located
from endian.core.limits import Limits
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.serialization.files.external import Extent, ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.selecting import select_sparse, select_stored
from endian.sparse import Coo

SHARD = "the shard"


@dataclass(slots=True)
class DenseData(ABC):
    """How one dense array is stored."""

    form: ClassVar[str]
    is_in_other_file: ClassVar[bool] = False
    element: StoredType
    shape: Shape
    order: ByteOrder = field(default="little", kw_only=True)

    def extent(self) -> Extent | None:
        """Return where the array's bytes lie, or None unless they are one row-major run."""
        return None

    def chunks(self, order: ByteOrder = "little") -> Iterator[Array]:
        """Yield the array's raw bytes in `order`, in bounded pieces of whole elements or blocks."""
        extent, unit = self.extent(), item_bytes(self.element)
        pieces = extent.chunks(unit) if extent else [to_buffer(self.read(False))]
        return (reordered(as_bytes(piece), self.element, self.order, order) for piece in pieces)

    @abstractmethod
    def read(self, copy: bool) -> Array: ...


@dataclass(slots=True)
class ContiguousData(DenseData):
    @abstractmethod
    def extent(self) -> Extent: ...

    def read(self, copy: bool) -> Array:
        return decode(self.extent().view(), self.element, self.shape, self.order, copy)


@dataclass(slots=True)
class RawData(ContiguousData):
    form = "raw"
    file: Mapped
    span: tuple[int, int]

    def extent(self) -> Extent:
        if self.element is ElementType.STRING:
            raise MalformedError("STRING data belongs in string_data, but found raw_data")
        check_length(self.span[1] - self.span[0], self.element, self.shape)
        return Extent(self.file, *self.span)


@dataclass(slots=True)
class ExternalData(ContiguousData):
    form = "external"
    is_in_other_file = True
    element: ElementType
    files: ExternalFiles
    entries: dict[str, str]
    message: Sequence[tuple[int, int]] = ()
    """Where the tensor's TensorProto lies in an `.onnx` file. Protobuf lets it come in pieces."""

    def extent(self) -> Extent:
        return self.files.extent(self.entries, self.element, self.shape)

    def fails_checksum(self) -> bool:
        """Return whether the tensor states a SHA-1 that its data file does not have."""
        stated = self.entries.get("checksum", "").strip().lower()
        return bool(stated) and stated != self.files.sha1(self.entries.get("location", ""))


@dataclass(slots=True)
class ShardData(ContiguousData):
    """An array in a shard. A shard is mapped only while it is read, since there may be hundreds."""

    form = "shard"
    is_in_other_file = True
    files: ExternalFiles
    shard: str
    span: tuple[int, int]

    def extent(self) -> Extent:
        file, (start, end) = self.files.file(self.shard, SHARD), self.span
        check_length(max(min(end, len(file)) - start, 0), self.element, self.shape)
        return Extent(file, start, end)


@dataclass(slots=True)
class Entry:
    """A tensor that a file's index found, before it has its final key."""

    path: str
    shape: Shape
    values: DenseData
    is_sparse: bool = False
    indices: DenseData | None = None
    is_list: bool = False
    """Whether this is a list of numbers in an attribute, which is how ONNX-ML stores weights."""

    def coo(self, limits: Limits) -> Coo:
        with located("values"):
            values = self.values.read(True)
        with located("indices"):
            indices = np.empty(0, np.int64) if self.indices is None else self.indices.read(True)
        return Coo(frozen(values), frozen(indices), self.shape, limits=limits)


class StoredTensor:
    """One tensor of an open model. It stays readable after the model is closed."""

    __slots__ = ("_entry", "_limits", "_origin", "name", "shape", "type")

    def __init__(self, name: str, entry: Entry, origin: str, limits: Limits) -> None:
        self.name = name
        self.type = entry.values.element
        self.shape = entry.shape
        self._entry, self._origin, self._limits = entry, origin, limits

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the array that `numpy` returns."""
        return self.type.dtype

    @property
    def nbytes(self) -> int:
        """The size in bytes of the array that `numpy` returns."""
        count = prod(self.shape)
        if isinstance(self.type, BlockType):
            return self.type.nbytes(count)
        return count * item_bytes(self.type)

    def numpy(self, *, copy: bool | None = None) -> Array:
        """Return the dense values as a native, read-only array that does not depend on the file.

        `copy=True` makes the array writable. `copy=False` gives a view of the file where possible,
        which must not be used once the file is rewritten. A block type gives a structured array of
        its blocks' fields, so the last axis is shorter than in `shape`.
        """
        try:
            if self._entry.is_sparse:
                array = self._entry.coo(self._limits).to_dense(limits=self._limits)
            else:
                array = self._entry.values.read(copy is not False)
            return array if copy else frozen(array)
        except EndianError as error:
            locate(error, self._where())
            raise

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy(copy=copy)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __getitem__(self, key: Any) -> Array:
        """Return `self.numpy()[key]` as a read-only array, reading only the chosen rows.

        Strings, and integers in ONNX's typed fields, have no fixed width and are decoded whole.
        """
        entry, data = self._entry, self._entry.values
        with located(self._where()):
            if entry.is_sparse:
                part = select_sparse(entry.coo(self._limits), self._limits, key)
            elif extent := data.extent():
                part = select_stored(extent, data.element, data.shape, data.order, key)
            else:
                part = data.read(False)[key]
        result: Array = frozen(part.copy()) if isinstance(part, np.ndarray) else copied(part)
        return result

    def sparse(self) -> Coo | None:
        """Return the sparse form, or None for a tensor that is stored dense."""
        with located(self._where()):
            return self._entry.coo(self._limits) if self._entry.is_sparse else None

    def __repr__(self) -> str:
        return f"<StoredTensor {self.name!r} {self.type} {list(self.shape)}>"

    def _where(self) -> str:
        return f"{self._origin}: tensor {self.name!r}"


def storage(tensor: StoredTensor) -> Entry:
    """Return how `tensor` is stored, for endian's own tools that work on the file's bytes."""
    return tensor._entry
