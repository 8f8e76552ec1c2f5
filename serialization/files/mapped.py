"""Files mapped read-only, whose pages do not pile up in memory as they are visited."""

import mmap
import os
import stat
import weakref
from pathlib import Path
from typing import TypeAlias

from endian.core.codec import Buffer, as_bytes, frozen
from endian.core.errors import MalformedError
from endian.core.types import Array

Bytes: TypeAlias = bytes | memoryview | mmap.mmap

# A mapping holds a file descriptor, and a model may keep each tensor in a file of its own.
_MOST_MAPPINGS = 200
_SMALLEST_MAPPED = 1 << 16
# The largest models have hundreds of shards, of gigabytes each.
_ALWAYS_MAPPED = 1 << 28
_RESIDENT_BYTES = 2 << 20
# Linux maps this much around any one byte that is read.
_FAULT_AROUND = 1 << 16

_live: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Mapped:
    """The bytes of a file or a buffer. Views keep them alive, so there is nothing to close."""

    def __init__(self, buffer: Buffer, path: Path | None = None) -> None:
        self.path = path
        self._array = frozen(as_bytes(buffer))
        self.data: Bytes = buffer if isinstance(buffer, bytes | mmap.mmap) else self._array.data
        self._touched = 0

    @classmethod
    def open(cls, path: Path) -> "Mapped":
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            worthwhile = stat.S_ISREG(status.st_mode) and status.st_size >= _SMALLEST_MAPPED
            if not worthwhile or (len(_live) >= _MOST_MAPPINGS and status.st_size < _ALWAYS_MAPPED):
                return cls(file.read(), path)
            try:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError:  # Some file systems cannot map.
                return cls(file.read(), path)
        _live.add(mapping)
        return cls(mapping, path)

    def __len__(self) -> int:
        return self._array.size

    def view(self, start: int, end: int) -> Array:
        """Return the bytes from `start` to `end`, which the caller is about to read."""
        self.check_size()
        self.touch(end - start + mmap.PAGESIZE)
        return self._array[start:end]

    def check_size(self) -> None:
        """Refuse a mapped file that has shrunk: reading past its end would kill the process."""
        if isinstance(self.data, mmap.mmap) and self.path and self.data.size() < len(self):
            raise MalformedError("the file was cut short or rewritten while it was open")

    def touch(self, size: int = _FAULT_AROUND) -> None:
        """Note that `size` bytes are about to be read, and release the pages if many were read."""
        if self._touched > _RESIDENT_BYTES:
            self.release()
        self._touched += size

    def release(self) -> None:
        """Release the pages that were read. Views stay valid, because pages are read in again."""
        self._touched = 0
        # Only our own mappings: on a caller's private one, this would discard their changes.
        data = self.data
        if isinstance(data, mmap.mmap) and data in _live and hasattr(mmap, "MADV_DONTNEED"):
            data.madvise(mmap.MADV_DONTNEED)
