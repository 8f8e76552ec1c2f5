"""The table of formats, and the detection of a file's format from its content."""

import io
import os
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from endian.core.codec import Buffer
from endian.core.errors import MalformedError, UnsupportedError, located
from endian.serialization.files.folders import snapshot
from endian.serialization.files.mapped import Mapped
from endian.serialization.gguf import model as gguf
from endian.serialization.npy import model as npy
from endian.serialization.onnx import model as onnx
from endian.serialization.ort import model as ort
from endian.serialization.other_formats import describe_other
from endian.serialization.record import FormatRecord
from endian.serialization.safetensors import model as safetensors


class Format(Enum):
    """A file format that endian reads. If a file resembles several, the first one counts."""

    record: FormatRecord

    ONNX = "ONNX model", onnx.MODEL
    TENSOR = "ONNX tensor", onnx.TENSOR
    ORT = "ORT model", ort.MODEL
    CHECKPOINT = "ORT checkpoint", ort.CHECKPOINT
    ADAPTER = "ORT adapter", ort.ADAPTER
    GGUF = "GGUF model", gguf.MODEL
    SAFETENSORS = "safetensors model", safetensors.MODEL
    NPY = "NumPy array", npy.ARRAY
    NPZ = "NumPy archive", npy.ARCHIVE

    def __new__(cls, title: str, record: Any = None) -> "Format":
        member = object.__new__(cls)
        member._value_, member.record = title, record
        return member

    @property
    def noun(self) -> str:
        """The format's name with its article, such as "an ONNX model"."""
        return f"{'an' if self.value[0] in 'AEIOU' else 'a'} {self.value}"


_NAMES_SHOWN = 4

Source: TypeAlias = str | os.PathLike[str] | BinaryIO | Buffer


def map_source(source: Source) -> Mapped:
    """Map a file or the one model in a folder, or wrap a buffer."""
    if hasattr(source, "readable"):
        return _map_open_file(source)
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Mapped) else Mapped(source)
    path = Path(source)
    if path.is_dir():
        with located(str(path)):
            path = model_in(snapshot(path))
    return Mapped.open(path)


def _map_open_file(file: Any) -> Mapped:
    if isinstance(file, io.TextIOBase) or file.closed or not file.readable():
        raise MalformedError("the file must be open for reading bytes, as with the mode 'rb'")
    # Only a plain file holds the bytes at its path. One from gzip.open, for example, does not.
    is_plain = isinstance(getattr(file, "raw", file), io.FileIO) and isinstance(file.name, str)
    if is_plain and file.seekable() and file.tell() == 0:
        path = Path(file.name)
        if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
            return Mapped.open(path)
    return Mapped(file.read())


def model_in(folder: Path) -> Path:
    def models(folder: Path) -> list[Path]:
        return [path for each in Format for path in each.record.find_in(folder)]

    if len(found := models(folder)) == 1:
        return found[0]
    # A pipeline keeps each of its models in a folder of its own.
    found = found or [path for inner in sorted(folder.glob("[!.]*/")) for path in models(inner)]
    if not found:
        raise MalformedError("this directory holds no safetensors or GGUF model: name a file")
    names = [str(path.relative_to(folder)) for path in found]
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    raise MalformedError(
        f"say which model in this directory: {', '.join(names[:_NAMES_SHOWN])}{more}"
    )


def format_named(path: Path) -> Format:
    """Return the format that a suffix stands for, to onnxruntime and in files that we write."""
    return Format.ORT if path.suffix.lower() == ".ort" else Format.ONNX


def describe(file: Mapped) -> str:
    return "<buffer>" if file.path is None else str(file.path)


def detect(file: Mapped) -> Format:
    """Return the format of `file`, or raise an error that says what the file is instead."""
    if not len(file):
        raise MalformedError("the file is empty")
    signed = (each for each in Format if each.record.has_signature(file))
    alike = (each for each in Format if each.record.resembles(file))
    if found := next(signed, None) or next(alike, None):
        return found
    if what := describe_other(file):
        raise UnsupportedError(f"this is {what}")
    if ort.predates_identifier(file):
        raise UnsupportedError(
            "this ORT model predates the ORTM identifier, which onnxruntime demands: "
            "convert the original .onnx again"
        )
    raise MalformedError(
        f"this is not a whole ONNX, ORT, GGUF, safetensors or NumPy file: {onnx.why_not(file)}"
    )
