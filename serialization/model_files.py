"""Load and save whole models as ModelProto, for the tools that rewrite or run them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from endian.core.codec import Buffer, to_buffer
from endian.core.errors import LimitError, MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.files.external import PAGE, ExternalFiles, StrPath, data_path
from endian.serialization.files.output import atomic_outputs
from endian.serialization.formats import Format, describe, detect, format_named, map_source
from endian.serialization.onnx.index import index_model
from endian.serialization.onnx.tensor import (
    clear_data,
    external_entries,
    external_extent,
    raw_size,
    read_tensor,
)
from endian.serialization.onnx.traversal import all_tensors, attribute_tensors, graphs_under
from endian.serialization.ort.float16_casts import cast_around_float16
from endian.serialization.ort.onnx_to_ort import build_model
from endian.serialization.ort.ort_to_onnx import read_model
from endian.serialization.protobuf.wire import LARGEST_MESSAGE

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


# The margin is for the graph itself.
MOST_INLINE = int(LARGEST_MESSAGE * 0.9)


def load_model(source: "StrPath | Buffer", *, limits: Limits = DEFAULT_LIMITS) -> ModelProto:
    """Parse an `.onnx` or `.ort` model. External data stays where it is, unread."""
    file = map_source(source)
    with located(describe(file)):
        found = detect(file)
        if found is Format.ORT:
            return read_model(file, limits)
        if found is not Format.ONNX:
            raise UnsupportedError(f"this is {found.noun}, which has no graph")
        try:
            index_model(file, ExternalFiles(None), limits)  # This checks the limits.
            return ModelProto.FromString(bytes(file.data[:]))
        except (DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise MalformedError(f"protobuf cannot parse this model: {error}") from None


def external_tensors(model: ModelProto, limits: Limits = DEFAULT_LIMITS) -> list[TensorProto]:
    tensors = all_tensors(model, limits)
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def source_files(model: ModelProto, source: StrPath | None, limits: Limits) -> list[Path]:
    """Return `source`, and the external files that the model loaded from it refers to."""
    if source is None:
        return []
    files = ExternalFiles(source)
    users = {external_entries(t).get("location", ""): t for t in external_tensors(model, limits)}
    paths = [Path(source)]
    for location, tensor in users.items():
        with located(f"{source}: tensor {tensor.name!r}"):
            paths.append(files.path(location))
    return paths


def inline_external(
    model: ModelProto, source: StrPath | None, *, limits: Limits = DEFAULT_LIMITS
) -> None:
    """Move all external data into `model`, in place. `source` is its file or folder."""
    files = ExternalFiles(source)
    for tensor in external_tensors(model, limits):
        _inline(tensor, files, limits)


def save_model(
    model: ModelProto,
    path: StrPath,
    *,
    source: StrPath | None = None,
    inputs: Sequence[Path] = (),
    to: Format | None = None,
    external: bool | None = None,
    casts: bool = True,
    limits: Limits = DEFAULT_LIMITS,
) -> list[Path]:
    """Write `model` atomically, and return the files written. `model` is used up.

    `source` is the file that its external data is relative to. Neither those files nor `inputs`
    (what `source_files` gave before the model was changed) are overwritten. `to` defaults to what
    the suffix says. Weights go to `PATH.data` if `external` is set: by default, if some were
    external already or protobuf cannot hold them. `casts` is as in `ort.from_onnx`.
    """
    path = Path(path)
    inputs = [*inputs, *source_files(model, source, limits)]
    if (to or format_named(path)) is Format.ORT:
        if external:
            raise UnsupportedError("an ORT model cannot have external data: only checkpoints can")
        if casts:
            cast_around_float16(model, limits)
        with atomic_outputs([path], inputs=inputs) as (file,):
            file.write(build_model(model, source, limits))
        return [path]

    size = sum(raw_size(tensor, limits) for tensor in all_tensors(model, limits))
    if external is None:
        external = bool(external_tensors(model, limits)) or size > MOST_INLINE
    elif not external and size > LARGEST_MESSAGE:
        raise LimitError(f"the weights take {size:,} bytes, but protobuf holds 2 GiB")
    moving = _movable(model, limits) if external else []
    paths = [path, data_path(path)] if moving else [path]
    with atomic_outputs(paths, inputs=inputs) as outputs:
        files, moved = ExternalFiles(source), set(map(id, moving))
        for tensor in external_tensors(model, limits):
            if id(tensor) not in moved:
                _inline(tensor, files, limits)
        for tensor in moving:
            DataFile(outputs[1], paths[1].name).take(tensor, files, limits)
        outputs[0].write(model.SerializeToString())
    return paths


def _movable(model: ModelProto, limits: Limits) -> list[TensorProto]:
    """Return the large tensors in places where onnx's own loader looks for external data."""
    tensors: list[TensorProto] = []
    for graph in graphs_under(model.graph, limits):
        tensors.extend(graph.initializer)
        tensors.extend(attribute_tensors(each for node in graph.node for each in node.attribute))
    return [tensor for tensor in tensors if raw_size(tensor, limits) >= SMALLEST_EXTERNAL]


def _inline(tensor: TensorProto, files: ExternalFiles, limits: Limits) -> None:
    with located(f"tensor {tensor.name!r}"):
        data = external_extent(tensor, files, limits).view().tobytes()
    clear_data(tensor)
    tensor.raw_data = data
