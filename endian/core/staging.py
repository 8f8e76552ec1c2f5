"""Write a file atomically. This module does not import NumPy, because `endian.qemu` uses it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_DESCRIPTORS = "/proc/self/fd"


class StagedFile:
    """A temporary file that replaces `target` if `publish` is called, and is otherwise removed."""

    def __init__(self, target: Path) -> None:
        self._target = target
        # The name does not include the target's, which may already be as long as a name can be.
        self._temporary = target.with_name(f".endian-{os.urandom(8).hex()}.part")
        nameless = _open_nameless(target.parent)
        self._is_nameless = nameless is not None
        self.file: BinaryIO = nameless or self._temporary.open("x+b")

    def __enter__(self) -> "StagedFile":
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # Closing flushes, and so fails again on a full disk.
            self.file.close()
        self._temporary.unlink(missing_ok=True)

    def finish(self) -> None:
        """Do all that can fail on a full disk, so that several files can be published together."""
        if self._is_nameless:
            self.file.flush()
            _link(self.file, self._temporary)
            self._is_nameless = False
        self.file.close()

    def publish(self) -> None:
        self.finish()
        self._temporary.replace(self._target)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """Open a file with no name, which leaves nothing behind even if the process is killed."""
    if hasattr(os, "O_TMPFILE") and Path(_DESCRIPTORS).is_dir():
        with suppress(OSError):  # Not every file system has O_TMPFILE.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


def _link(file: BinaryIO, name: Path) -> None:
    # Python asks the kernel to follow the link in /proc only when it is given a folder.
    folder = os.open(_DESCRIPTORS, os.O_RDONLY)
    try:
        os.link(str(file.fileno()), name, src_dir_fd=folder, follow_symlinks=True)
    finally:
        os.close(folder)
