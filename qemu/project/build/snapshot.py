"""The copy of a source tree that a build works on, and which of its files the result depends on."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from endian.qemu.project.survey.tree import SOURCE, is_machine_code, is_test

_DATA_BYTES = 20_000_000
_PROSE = (".md", ".rst")


class Snapshot:
    """`files` of `root`, less what was compiled for the host, copied to `folder`."""

    def __init__(self, root: Path, files: Sequence[str], folder: Path) -> None:
        self._folder = folder
        self._hashes: dict[str, str] = {}
        for name in files:
            source, copy = root / name, folder / name
            if is_machine_code(source) or not os.access(source, os.R_OK):
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            found = source.stat()
            if found.st_size > _DATA_BYTES and not SOURCE.search(name):
                copy.symlink_to(source)
                continue
            shutil.copyfile(source, copy)
            copy.chmod(found.st_mode | 0o200)
            self._hashes[name] = content_hash(copy)
            # An access time in the past is updated by the first read, even under relatime.
            # A wheel cannot hold a date before 1980.
            os.utime(copy, (0, max(found.st_mtime, 315_619_200)))

    def inputs(self, in_place: Iterable[str]) -> dict[str, str]:
        """After the build: the hashes of the sources, and of any other file that it read."""
        read = {name for name in self._hashes if self._was_read(name)}
        if not read:  # The file system keeps no access times.
            read = {name for name in self._hashes if name.endswith(".py") and not is_test(name)}
        names = read.union(sources(self._hashes)).difference(in_place)
        return {name: self._hashes[name] for name in sorted(names) if not name.endswith(_PROSE)}

    def _was_read(self, name: str) -> bool:
        path = self._folder / name
        return path.exists() and path.stat().st_atime > 0


def sources(files: Iterable[str], *, with_python: bool = False) -> list[str]:
    """The files whose coming or going calls for a new build."""
    return [
        name
        for name in files
        if not is_test(name) and (SOURCE.search(name) or (with_python and name.endswith(".py")))
    ]


def matches(root: Path, inputs: Mapping[str, str]) -> bool:
    """Whether the files of `root` still have the hashes that a build recorded."""
    try:
        return all(content_hash(root / name) == known for name, known in inputs.items())
    except OSError:
        return False


def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
