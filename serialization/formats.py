"""The table of formats, telling a file's from its content, and naming those that we do not read."""

import os
import re
from enum import Enum
from pathlib import Path
from typing import Any

from endian.core.codec import Buffer
from endian.core.errors import MalformedError, UnsupportedError, located
from endian.serialization.files.external import LFS_POINTER
from endian.serialization.files.folders import snapshot
from endian.serialization.files.mapped import Mapped
from endian.serialization.gguf import records as gguf
from endian.serialization.onnx import records as onnx
from endian.serialization.ort import records as ort
from endian.serialization.record import FormatRecord
from endian.serialization.safetensors import records as safetensors


class Format(Enum):
    """One row a format. Where a file resembles several, the first counts."""

    record: FormatRecord

    ONNX = "ONNX model", onnx.MODEL
    TENSOR = "ONNX tensor", onnx.TENSOR
    ORT = "ORT model", ort.MODEL
    CHECKPOINT = "ORT checkpoint", ort.CHECKPOINT
    ADAPTER = "ORT adapter", ort.ADAPTER
    GGUF = "GGUF model", gguf.MODEL
    SAFETENSORS = "safetensors model", safetensors.MODEL

    def __new__(cls, title: str, record: Any = None) -> "Format":
        member = object.__new__(cls)
        member._value_, member.record = title, record
        return member

    @property
    def noun(self) -> str:
        """The title with its article, for a sentence."""
        return f"{'an' if self.value[0] in 'AEIOU' else 'a'} {self.value}"


_NAMES_SHOWN = 4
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
    (rb"lmgg|fmgg|tjgg", "a GGML model, from before GGUF: convert it to GGUF first"),
    (rb".{4}TFL3", f"a TensorFlow Lite model: {_EXPORT}"),
    (rb"\x89HDF", f"an HDF5 (Keras) file: {_EXPORT}"),
    (rb"\x93NUMPY", "a NumPy .npy array, not a model"),
    (rb"\x80[\x02-\x05]", "a Python pickle (an older PyTorch file is one): save it as safetensors"),
    (rb"(\xef\xbb\xbf)?\s*<", "an HTML or XML page, not a model: did a download fail?"),
    (rb"(\xef\xbb\xbf)?\s*[{\[]", "JSON text: only ONNX's binary form is read"),
    (rb"[\t\r\n -~]{8,}\Z|\xef\xbb\xbf|\xff\xfe", "text: only ONNX's binary form is read"),
]


def map_source(source: "str | os.PathLike[str] | Buffer") -> Mapped:
    """Map a file or the one model in a folder, or wrap a buffer."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Mapped) else Mapped(source)
    path = Path(source)
    if path.is_dir():
        with located(str(path)):
            path = _model_in(snapshot(path))
    return Mapped.open(path)


def _model_in(folder: Path) -> Path:
    def models(folder: Path) -> list[Path]:
        return [path for each in Format for path in each.record.find_in(folder)]

    if len(found := models(folder)) == 1:
        return found[0]
    # A pipeline keeps each of its models in a folder of its own.
    found = found or [path for inner in sorted(folder.glob("[!.]*/")) for path in models(inner)]
    if not found:
        raise MalformedError("this directory holds no safetensors or GGUF model: name a file")
    names = [str(path.relative_to(folder)) for path in found]
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
    raise MalformedError(
        f"say which model in this directory: {', '.join(names[:_NAMES_SHOWN])}{more}"
    )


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
    signed = (each for each in Format if each.record.has_signature(file))
    alike = (each for each in Format if each.record.resembles(file))
    if found := next(signed, None) or next(alike, None):
        return found
    for pattern, what in _OTHERS:
        if re.match(pattern, head, re.DOTALL):
            raise UnsupportedError(f"this is {what}")
    if ort.predates_identifier(file):
        raise UnsupportedError(
            "this ORT model predates the ORTM identifier, which onnxruntime demands: "
            "convert the original .onnx again"
        )
    raise MalformedError(
        f"this is not a whole ONNX or ORT file, nor GGUF or safetensors: {onnx.why_not(file)}"
    )
