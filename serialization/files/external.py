"""Tensor data kept in files beside the model: data files, and shards."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from endian.core.codec import check_length
from endian.core.errors import MalformedError
from endian.core.shapes import Shape
from endian.core.types import Array, ElementType
from endian.serialization.files.folders import allowed_folders
from endian.serialization.files.mapped import Mapped

StrPath: TypeAlias = str | os.PathLike[str]

# Large tensors and joined files start at a multiple of this, so that a runtime can map them.
PAGE = 4096
LFS_POINTER = rb"(\xef\xbb\xbf)?version https://git-lfs"

# Only this many files stay mapped, since a model may have a file for each tensor.
_OPEN_FILES = 8
_DATA = "external data"
# Small enough to stay in the CPU's cache between reading, swapping and writing.
_CHUNK = 1 << 20


def new_sha1() -> "hashlib._Hash":
    return hashlib.sha1(usedforsecurity=False)


def data_path(model_path: Path) -> Path:
    return model_path.parent / f"{model_path.name}.data"


@dataclass(frozen=True)
class Extent:
    """Where a tensor's raw bytes lie."""

    file: Mapped
    start: int
    end: int

    def view(self) -> Array:
        return self.file.view(self.start, self.end)

    def chunks(self, unit: int = 1) -> Iterator[memoryview]:
        """Yield the bytes in bounded pieces of whole `unit`s."""
        step = _CHUNK - _CHUNK % unit
        for start in range(self.start, self.end, step):
            yield self.file.view(start, min(start + step, self.end)).data


class ExternalFiles:
    """The files that one model may refer to.

    `base` is the model's folder, or the model file. Only the file tells where its own symlink
    leads, which is where the Hugging Face cache keeps the data too.
    """

    def __init__(self, base: StrPath | None) -> None:
        self._base = None if base is None else Path(base).absolute()
        self._allowed: list[Path] = []
        self._open: dict[str, Mapped] = {}
        self._digests: dict[str, str] = {}

    def extent(self, entries: Mapping[str, str], element: ElementType, shape: Shape) -> Extent:
        """Find the bytes that a tensor's `external_data` entries describe."""
        if element is ElementType.STRING:
            raise MalformedError("STRING data cannot be external")
        location = entries.get("location", "")
        start = _number(entries, "offset")
        # Without a length, or with 0, onnxruntime reads what the shape needs, whatever follows.
        needed = _number(entries, "length") or element.nbytes(prod(shape))
        file = self.file(location)
        if start + needed > len(file):
            raise MalformedError(
                f"external data {location!r} is too short: {needed:,} bytes are needed "
                f"at offset {start:,}, but the file has {len(file):,}"
            )
        check_length(needed, element, shape)
        return Extent(file, start, start + needed)

    def path(self, location: str, what: str = _DATA) -> Path:
        """Return the path of `location`, which must be a regular file that belongs to the model."""
        if not location or "\0" in location:
            raise MalformedError(f"{what} needs a file name as location, not {location!r}")
        relative = posixpath.normpath(location)
        as_windows = PureWindowsPath(relative)  # Windows' rules cover POSIX's, so hosts agree.
        if as_windows.root or (os.name == "nt" and as_windows.drive) or ".." in as_windows.parts:
            raise MalformedError(f"{what} {location!r} is outside the model's folder")
        if self._base is None:
            raise MalformedError(
                f"the data is in the external file {location!r}, and no folder to look in is "
                "known: pass base_dir, or open the model by its path"
            )
        folder = self._base.parent if self._base.is_file() else self._base
        self._allowed = self._allowed or allowed_folders(self._base)
        path = folder / relative
        try:
            target = Path(os.path.realpath(path, strict=True))
        except (OSError, UnicodeError) as error:
            cause = "is missing from" if isinstance(error, FileNotFoundError) else "is unusable in"
            raise MalformedError(f"{what} {location!r} {cause} {folder}") from error
        if not any(target.is_relative_to(home) for home in self._allowed):
            message = f"{what} {location!r} is a link to {target}, outside the model's folder"
            if folder == self._base:
                message += "; if the model is a link too, pass its path as base_dir"
            raise MalformedError(message)
        if not target.is_file():
            raise MalformedError(f"{what} {location!r} is not a regular file")
        return path

    def sha1(self, location: str) -> str:
        """Return the digest of a whole data file, as a tensor's `checksum` states it."""
        if location not in self._digests:
            with self.path(location).open("rb") as file:
                self._digests[location] = hashlib.file_digest(file, new_sha1).hexdigest()
        return self._digests[location]

    def model_name(self, what: str) -> str:
        """Return the model file's name. `what` says why it is needed."""
        if self._base is None or self._base.is_dir():
            raise MalformedError(f"{what}: open it by its path, or pass that path as base_dir")
        return self._base.name

    def close(self) -> None:
        self._open.clear()

    def file(self, location: str, what: str = _DATA) -> Mapped:
        """Map the file at `location`. Errors refer to it as `what`."""
        if (file := self._open.get(location)) is None:
            path = self.path(location, what)
            try:
                file = Mapped.open(path)
            except OSError as error:
                raise MalformedError(f"{what} {location!r}: {error.strerror}") from error
            if re.match(LFS_POINTER, bytes(file.data[:40])):
                raise MalformedError(f"{what} {location!r} is a Git LFS pointer: run git lfs pull")
            if len(self._open) >= _OPEN_FILES:
                self._open = {}
            self._open[location] = file
        return file


def _number(entries: Mapping[str, str], key: str) -> int:
    text = entries.get(key) or "0"
    if not re.fullmatch(r"\s*\+?[0-9]{1,20}\s*", text, re.ASCII):
        raise MalformedError(f"the external data's {key} must be a whole number >= 0, not {text!r}")
    return int(text)
