"""Telling a file's format from its content, and naming the formats that we do not read."""

import os
import re
from enum import Enum
from pathlib import Path

from endian.core.codec import Buffer
from endian.core.errors import EndianError, MalformedError, UnsupportedError
from endian.core.limits import DEFAULT_LIMITS
from endian.serialization.files.external import LFS_POINTER
from endian.serialization.files.mapped import Mapped
from endian.serialization.onnx.tags import MODEL_GRAPH, TENSOR_DATA_TYPE
from endian.serialization.ort.reading import Flatbuffer
from endian.serialization.protobuf import wire


class Format(Enum):
    ONNX = "ONNX model"
    TENSOR = "ONNX tensor"
    ORT = "ORT model"
    CHECKPOINT = "ORT checkpoint"


_IDENTIFIERS = {b"ORTM": Format.ORT, b"ODTC": Format.CHECKPOINT}

_EXPORT = "export it to ONNX first"
_UNPACK = "unpack it first"
# Tried only on a file that is none of ours, so a loose pattern cannot refuse a good model.
_OTHERS = [
    (LFS_POINTER, "a Git LFS pointer: run git lfs pull"),
    (rb"PK\x03\x04", "a zip archive (a PyTorch, Keras or .npz file is one): unpack or export it"),
    (rb"\x1f\x8b", f"a gzip archive: {_UNPACK}"),
    (rb"BZh[1-9]", f"a bzip2 archive: {_UNPACK}"),
    (rb"\xfd7zXZ", f"an xz archive: {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", f"a zstd archive: {_UNPACK}"),
    (rb"7z\xbc\xaf", f"a 7z archive: {_UNPACK}"),
    (rb".{257}ustar", f"a tar archive: {_UNPACK}"),
    (rb"GGUF", f"a GGUF model: {_EXPORT}"),
    (rb".{4}TFL3", f"a TensorFlow Lite model: {_EXPORT}"),
    (rb"\x89HDF", f"an HDF5 (Keras) file: {_EXPORT}"),
    (rb".{4}\0{4}\{", f"a safetensors file: {_EXPORT}"),
    (rb"\x93NUMPY", "a NumPy .npy array, not a model"),
    (rb"\x80[\x02-\x05]", f"a Python pickle (an older PyTorch file is one): {_EXPORT}"),
    (rb"(\xef\xbb\xbf)?\s*<", "an HTML or XML page, not a model: did a download fail?"),
    (rb"(\xef\xbb\xbf)?\s*[{\[]", "JSON text: only ONNX's binary form is read"),
    (rb"[\t\r\n -~]{8,}\Z|\xef\xbb\xbf|\xff\xfe", "text: only ONNX's binary form is read"),
]


def map_source(source: "str | os.PathLike[str] | Buffer") -> Mapped:
    """Map a path, or wrap a buffer."""
    if isinstance(source, str | os.PathLike):
        return Mapped.open(Path(source))
    return Mapped(source)


def format_named(path: Path) -> Format:
    """The format that a suffix stands for, to onnxruntime and in files that we write."""
    return Format.ORT if path.suffix.lower() == ".ort" else Format.ONNX


def describe(file: Mapped) -> str:
    return "<buffer>" if file.path is None else str(file.path)


def detect(file: Mapped) -> Format:
    """`file`'s format, or an error that says what it is instead."""
    head = bytes(file.data[:512])
    if not head:
        raise MalformedError("the file is empty")
    # A flatbuffer starts with a small offset; a protobuf's name could put these letters here too.
    if head[4:8] in _IDENTIFIERS and int.from_bytes(head[:4], "little") % 4 == 0:
        flat = _IDENTIFIERS[head[4:8]]
        if head[3] == 0 or not _is_protobuf(file):
            return flat
    try:
        return _protobuf_format(file)
    except MalformedError as error:
        for pattern, what in _OTHERS:
            if re.match(pattern, head, re.DOTALL):
                raise UnsupportedError(f"this is {what}") from None
        if _is_early_ort(file):
            raise UnsupportedError(
                "this ORT model predates the ORTM identifier, which onnxruntime demands: "
                "convert the original .onnx again"
            ) from None
        raise MalformedError(f"this is not a whole ONNX or ORT file: {error}") from None


def _protobuf_format(file: Mapped) -> Format:
    tags = {key for key, _, _ in wire.fields(file.data, 0, len(file))}
    if TENSOR_DATA_TYPE in tags:  # In a model, field 2 is text.
        return Format.TENSOR
    if MODEL_GRAPH in tags:
        return Format.ONNX
    raise MalformedError("it parses as protobuf, but has neither a graph nor a tensor's type")


def _is_protobuf(file: Mapped) -> bool:
    try:
        _protobuf_format(file)
    except MalformedError:
        return False
    return True


def _is_early_ort(file: Mapped) -> bool:
    try:
        return Flatbuffer(file, DEFAULT_LIMITS).root("Session")["version"] in ("1", "1.4.0")
    except EndianError:
        return False
