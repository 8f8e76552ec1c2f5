"""Whole models between files and ModelProto, for the tools that rewrite or run them."""

from math import prod
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from endian.core.codec import Buffer, to_buffer
from endian.core.errors import LimitError, MalformedError, UnsupportedError, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import checked_shape
from endian.core.types import ElementType
from endian.serialization.external import Extent, ExternalFiles, StrPath
from endian.serialization.formats import Format, describe, detect, map_source
from endian.serialization.onnx_index import index_model
from endian.serialization.ort.export import build_model
from endian.serialization.ort.recover import read_model
from endian.serialization.output import atomic_outputs
from endian.serialization.tensor import (
    PROTOBUF_MAX_BYTES,
    clear_data,
    external_entries,
    read_tensor,
)
from endian.serialization.traversal import all_tensors, attribute_tensors, graphs_under

# Smaller tensors stay in the model: shape inference cannot read external ones.
_SMALLEST_EXTERNAL = 1024
_PAGE = 4096


def load_model(source: "StrPath | Buffer", *, limits: Limits = DEFAULT_LIMITS) -> ModelProto:
    """Parse an `.onnx` or `.ort` model. External data stays where it is, unread."""
    file = map_source(source)
    with located(describe(file)):
        found = detect(file)
        if found is Format.ORT:
            return read_model(file, limits)
        if found is not Format.ONNX:
            raise UnsupportedError(f"this is an {found.value}, which has no graph")
        try:
            index_model(file, ExternalFiles(None), limits)  # For its limits and clear errors.
            return ModelProto.FromString(bytes(file.data[:]))
        except (DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise MalformedError(f"protobuf cannot parse this model: {error}") from None


def external_tensors(model: ModelProto, limits: Limits = DEFAULT_LIMITS) -> list[TensorProto]:
    tensors = all_tensors(model, limits)
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def source_files(model: ModelProto, source: StrPath, limits: Limits = DEFAULT_LIMITS) -> list[Path]:
    """`source`, and the external files that the model loaded from it refers to."""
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
        data = _extent(tensor, files, limits).view().tobytes()
        clear_data(tensor)
        tensor.raw_data = data


def save_model(
    model: ModelProto,
    path: StrPath,
    *,
    source: StrPath | None = None,
    inputs: list[Path] | None = None,
    to: Format | None = None,
    external: bool | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> list[Path]:
    """Write `model` atomically, and return the files written. `model` is used up.

    `source` is the file that its external data is relative to. Neither those files nor `inputs`
    (what `source_files` gave before the model was changed) are overwritten. `to` defaults to what
    the suffix says. Weights go to `PATH.data` if `external` is set: by default, if some were
    external already or protobuf cannot hold them.
    """
    path = Path(path)
    inputs = [*(inputs or ()), *([] if source is None else source_files(model, source, limits))]
    if to is Format.ORT or (to is None and path.suffix.lower() == ".ort"):
        if external:
            raise UnsupportedError("an ORT model cannot have external data: only checkpoints can")
        with atomic_outputs([path], inputs=inputs) as (file,):
            file.write(build_model(model, source, limits))
        return [path]

    size = sum(_nbytes(tensor, limits) for tensor in all_tensors(model, limits))
    if external is None:
        # The margin is for the graph itself.
        external = bool(external_tensors(model, limits)) or size > PROTOBUF_MAX_BYTES * 0.9
    elif not external and size > PROTOBUF_MAX_BYTES:
        raise LimitError(f"the weights take {size:,} bytes, but protobuf holds 2 GiB")
    moving = _movable(model, limits) if external else []
    paths = [path, path.with_name(f"{path.name}.data")] if moving else [path]
    with atomic_outputs(paths, inputs=inputs) as outputs:
        files = ExternalFiles(source)
        placed = [_move_out(tensor, outputs[1], files, limits) for tensor in moving]
        inline_external(model, source, limits=limits)
        for tensor, (offset, length) in zip(moving, placed, strict=True):
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in ("location", paths[1].name), ("offset", offset), ("length", length):
                tensor.external_data.add(key=key, value=str(value))
        outputs[0].write(model.SerializeToString())
    return paths


def _movable(model: ModelProto, limits: Limits) -> list[TensorProto]:
    """The large tensors in places where onnx's own loader looks for external data."""
    tensors: list[TensorProto] = []
    for graph in graphs_under(model.graph, limits):
        tensors.extend(graph.initializer)
        tensors.extend(attribute_tensors(each for node in graph.node for each in node.attribute))
    return [tensor for tensor in tensors if _nbytes(tensor, limits) >= _SMALLEST_EXTERNAL]


def _move_out(
    tensor: TensorProto, out: BinaryIO, files: ExternalFiles, limits: Limits
) -> tuple[int, int]:
    """Append `tensor`'s bytes to `out`, and clear them. Returns their offset and length."""
    length = _nbytes(tensor, limits)
    out.write(bytes(-out.tell() % (_PAGE if length >= _PAGE else 64)))
    offset = out.tell()
    if tensor.data_location == TensorProto.EXTERNAL:
        out.writelines(_extent(tensor, files, limits).chunks())
    else:
        with located(f"tensor {tensor.name!r}"):
            out.write(to_buffer(read_tensor(tensor, files, limits)))
    clear_data(tensor)
    return offset, length


def _extent(tensor: TensorProto, files: ExternalFiles, limits: Limits) -> Extent:
    with located(f"tensor {tensor.name!r}"):
        element = ElementType.of(tensor.data_type)
        shape = checked_shape(tensor.dims, element, limits)
        return files.extent(external_entries(tensor), element, shape)


def _nbytes(tensor: TensorProto, limits: Limits) -> int:
    with located(f"tensor {tensor.name!r}"):
        element = ElementType.of(tensor.data_type)
        return element.nbytes(prod(checked_shape(tensor.dims, element, limits)))
