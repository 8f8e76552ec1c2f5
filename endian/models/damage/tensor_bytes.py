"""Read a stored array's little-endian bytes, either all in bounded pieces or as a sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from endian.core.byteorder import reordered
from endian.core.codec import as_bytes, check_length
from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType
from endian.models.damage.bit_patterns import patterns, stored
from endian.models.damage.kinds import Entries, Reversed
from endian.serialization.onnx import typed_fields
from endian.serialization.onnx.typed_fields import TypedData
from endian.serialization.protobuf.varints import count_varints, decode_varints
from endian.serialization.stored import DenseData

# A multiple of the 16 bytes that damage spans, and of the three that hold four 6-bit elements.
_CHUNK = 3 << 19
WINDOWS = 8
_WINDOW = 32
_SAMPLE = WINDOWS * _WINDOW
# With fewer distinct values than this in the windows, the rest of the tensor is searched too.
_ENOUGH = 48


@dataclass(frozen=True)
class Sample:
    ordered: Array
    """The bytes of a small tensor, or of evenly spread windows of a larger one."""
    distinct: Array
    """The bytes of the different non-zero values. Repeats of a value add no evidence."""


class TensorBytes:
    """Reads an array that is not of a block type. The constructor checks its length."""

    def __init__(self, data: DenseData) -> None:
        assert isinstance(data.element, ElementType)
        self.element, self.shape, self._order = data.element, data.shape, data.order
        self.count = prod(data.shape)
        self.size = self.element.nbytes(self.count)
        self.entries: Entries | None = None
        """Set if the array is in a typed field, and can be read only by reversing its entries."""
        self._extent = data.extent()
        if self._extent is None:
            self._decoded = stored(self._decode(data))
            check_length(self._decoded.size, self.element, self.shape)

    def read(self, start: int, end: int) -> Array:
        return reordered(self._as_stored(start, end), self.element, self._order, "little")

    def _as_stored(self, start: int, end: int) -> Array:
        if self._extent is None:
            return self._decoded[start:end]
        base = self._extent.start
        return self._extent.file.view(base + start, base + min(end, self.size))

    def chunks(self) -> Iterator[Array]:
        return (self.read(start, start + _CHUNK) for start in range(0, self.size, _CHUNK))

    def is_constant(self) -> bool:
        first = patterns(self.read(0, self.element.swap_width), self.element.swap_width)
        return all((patterns(chunk, first.itemsize) == first).all() for chunk in self.chunks())

    def sample(self, row: int = 1) -> Sample:
        """Return a sample whose windows hold whole rows of `row` elements."""
        width = self.element.swap_width
        ordered = self._as_stored(0, self.size)  # Only the pages of the windows are touched.
        step = row * self.element.bits // 8
        length = max(_WINDOW * width // step, 1) * step
        is_whole = self.size <= WINDOWS * length
        if not is_whole:
            last = (self.size - length) // step
            starts = (last * index // (WINDOWS - 1) * step for index in range(WINDOWS))
            ordered = np.concatenate([ordered[start : start + length] for start in starts])
        ordered = reordered(ordered, self.element, self._order, "little")
        found = distinct(patterns(ordered, width))
        if not is_whole and found.size < _ENOUGH:
            found = self._search(found)
        return Sample(ordered, stored(found))

    def _search(self, found: Array) -> Array:
        """Add the values that windows miss in a tensor that is mostly zero, or mostly one value."""
        for chunk in self.chunks():
            rest = patterns(chunk, self.element.swap_width)
            rest = rest[rest != 0]
            for common in found[:2]:
                rest = rest[rest != common]
            # An odd stride does not keep hitting one column.
            found = distinct(np.concatenate([found, rest[:: rest.size // _SAMPLE | 1]]))
            if found.size >= _ENOUGH:
                break
        return found

    def _decode(self, data: DenseData) -> Array:
        try:
            return data.read(False)
        except MalformedError as error:
            entry = typed_fields.entry_type(self.element)
            if not isinstance(data, TypedData) or entry.bits <= self.element.bits:
                raise
            pieces = as_bytes(b"".join(data.file.data[start:end] for start, end in data.spans))
            reversal = Reversed(entry.swap_width)
            chunks = (
                patterns(reversal.undo(stored(chunk.astype(entry.dtype)), entry), reversal.width)
                for chunk in decode_varints(pieces)
            )
            try:
                array = typed_fields.from_integers(
                    (chunk.view(entry.dtype) for chunk in chunks),
                    count_varints(pieces),
                    self.element,
                    self.shape,
                )
            except MalformedError:
                raise error from None
            self.entries = Entries(entry.swap_width)
            return array


def distinct(values: Array) -> Array:
    """Return the different non-zero `values`. On so few, this is much faster than `np.unique`."""
    ordered = np.sort(values)
    keep = ordered != 0
    keep[1:] &= ordered[1:] != ordered[:-1]
    kept: Array = ordered[keep]
    return kept
