"""Writing a model's external data."""

from collections.abc import Iterable
from typing import BinaryIO

from onnx import TensorProto

from endian.core.codec import to_buffer
from endian.core.errors import located
from endian.core.limits import Limits
from endian.serialization.files.external import PAGE, ExternalFiles
from endian.serialization.onnx.tensor import clear_data, external_extent, read_tensor

# Smaller tensors stay in the model: shape inference cannot read external ones.
SMALLEST_EXTERNAL = 1024


class DataFile:
    """The external data of a model that is being written."""

    def __init__(self, file: BinaryIO, location: str) -> None:
        self._file, self._location = file, location

    def store(self, tensor: TensorProto, data: Iterable[memoryview], length: int) -> None:
        """Append the `length` bytes of `data`, and make them `tensor`'s."""
        self._file.write(bytes(-self._file.tell() % (PAGE if length >= PAGE else 64)))
        offset = self._file.tell()
        self._file.writelines(data)
        clear_data(tensor)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", self._location), ("offset", offset), ("length", length):
            tensor.external_data.add(key=key, value=str(value))

    def take(self, tensor: TensorProto, files: ExternalFiles, limits: Limits) -> None:
        """Move `tensor`'s data here from wherever it is, or into the model if it is small."""
        with located(f"tensor {tensor.name!r}"):
            if tensor.data_location == TensorProto.EXTERNAL:
                extent = external_extent(tensor, files, limits)
                chunks, length = extent.chunks(), extent.end - extent.start
            else:
                data = to_buffer(read_tensor(tensor, files, limits))
                chunks, length = iter([data]), len(data)
        if length >= SMALLEST_EXTERNAL:
            self.store(tensor, chunks, length)
        else:
            clear_data(tensor)
            tensor.raw_data = b"".join(chunks)
