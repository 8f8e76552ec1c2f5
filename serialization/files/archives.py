"""Zip archives, which hold NumPy's arrays and most of PyTorch's models."""

import io
import mmap
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from endian.core.errors import EndianError, MalformedError
from endian.serialization.files.mapped import Mapped


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Report any error as damage to `what`. zipfile and NumPy raise a dozen classes of error."""
    try:
        yield
    except (EndianError, MemoryError):
        raise
    except Exception as error:
        raise MalformedError(f"{what} is damaged: {error}") from None


def open_archive(file: Mapped) -> zipfile.ZipFile:
    with parsing("the zip archive"):
        is_on_disk = file.path is not None and isinstance(file.data, mmap.mmap)
        return zipfile.ZipFile(str(file.path) if is_on_disk else io.BytesIO(file.data))


def member_names(file: Mapped) -> list[str]:
    """List the members of a zip archive. The list is empty if `file` is not a whole archive."""
    if file.data[:2] != b"PK":
        return []
    try:
        with open_archive(file) as archive:
            return archive.namelist()
    except MalformedError:
        return []
