"""A stored array whose values are in one of TensorProto's typed fields."""

from collections.abc import Iterator
from dataclasses import dataclass

from endian.core.codec import as_bytes, decode, frozen
from endian.core.errors import MalformedError
from endian.core.strings import decode_strings
from endian.core.types import Array, ElementType
from endian.serialization.files.external import Extent
from endian.serialization.files.mapped import Mapped
from endian.serialization.onnx import typed
from endian.serialization.protobuf import wire
from endian.serialization.protobuf.varints import count_varints, decode_varints
from endian.serialization.stored import DenseData


@dataclass(slots=True)
class TypedData(DenseData):
    """A typed field. A span is a string, a packed run of numbers, or one unpacked number."""

    form = "typed"
    element: ElementType
    file: Mapped
    spans: list[wire.Span]

    def extent(self) -> Extent | None:
        if typed.entry_type(self.element).kind != "float" or len(self.spans) != 1:
            return None
        self._check_floats(self.spans[0][1] - self.spans[0][0])
        return Extent(self.file, *self.spans[0])

    def read(self, copy: bool) -> Array:
        entry = typed.entry_type(self.element)
        if entry is ElementType.STRING:
            array = decode_strings(self._pieces(), self.shape)
        elif entry.kind == "float":
            data = self._joined()
            self._check_floats(data.size)
            return decode(data, self.element, self.shape, "little", copy)
        else:
            data = self._joined()
            count = count_varints(data)
            array = typed.from_integers(_integers(data, entry), count, self.element, self.shape)
        return array if copy else frozen(array)

    def _check_floats(self, size: int) -> None:
        count, rest = divmod(size, self.element.swap_width)
        if rest:
            raise MalformedError(f"the last entry of {self.element.field} is cut short")
        typed.check_entry_count(count, self.element, self.shape)

    def _pieces(self) -> list[bytes]:
        data = self.file.data
        return [bytes(data[start:end]) for start, end in self.spans]

    def _joined(self) -> Array:
        if len(self.spans) == 1:
            return self.file.view(*self.spans[0])
        return as_bytes(b"".join(self._pieces()))


def _integers(data: Array, entry: ElementType) -> Iterator[Array]:
    # Protobuf keeps the low bits of a varint, in two's complement.
    return (chunk.astype(entry.dtype, copy=False) for chunk in decode_varints(data))
