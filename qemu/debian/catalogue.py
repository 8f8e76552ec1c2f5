"""A suite's large indexes: which package holds a file, and what a source package is built with.

Each is downloaded on first use, and cached under its hash as the sorted lines that matter here.
"""

import gzip
import io
import lzma
import mmap
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from endian import progress
from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.archive import download_index, fetch_release, refresh_indexes, unpacking
from endian.qemu.debian.control import parse_stanza
from endian.qemu.debian.download import Downloader, MirrorError
from endian.qemu.debian.lock import followed_lock
from endian.qemu.debian.release import parse_release
from endian.qemu.debian.state import cached_release, index_folder
from endian.qemu.debian.suites import GUEST
from endian.settings import Settings

# A function that turns a compressed index into lines of tab-separated fields.
_Condenser = Callable[[bytes], Iterator[bytes]]
_CHUNK = 8 << 20
# Headers, programs, libraries, and what pkg-config and CMake read. Debian 12 still lists /lib.
_USEFUL = re.compile(
    rb"\n(?:usr/)?(include/\S+|s?bin/[^\s/]+"
    rb"|(?:lib/|share/(?=pkgconfig|cmake|[^/\s]+/cmake))\S+\.(?:so[.\d]*|a|pc|cmake)) +(\S+)(?=\n)"
)


class PackagedFile(NamedTuple):
    path: str
    package: str


class SuiteCatalogue:
    """Searches the large indexes. If one cannot be fetched, `troubles` says why."""

    def __init__(self, settings: Settings) -> None:
        self.troubles: list[str] = []
        self.unreachable = False
        """Whether the mirror gave no answer at all, so that a later run should ask again."""
        self._settings = settings
        self._files: dict[str, Path | None] = {}

    def files(self, start: str, architecture: str = GUEST) -> list[PackagedFile]:
        """List the files whose name begins with `start`. Architecture `all` has its own list."""
        lines = self._lines(f"main/Contents-{architecture}.gz", _condense_contents, start)
        return [
            PackagedFile(f"/usr/{folder}/{name}", place.rpartition("/")[2])
            for name, folder, places in lines
            for place in places.split(",")
        ]

    def build_depends(self, name: str) -> str | None:
        """Return Build-Depends of the source package `name`, or of the one that builds `name`."""
        lines = self._lines("main/source/Sources.xz", _condense_sources, f"{name}\t")
        return next((field for _, field in lines), None)

    def _lines(self, index: str, condense: _Condenser, start: str) -> list[list[str]]:
        if index not in self._files:
            try:
                self._files[index] = self._current(index, condense)
            except HostError as error:
                self._files[index] = None
                self.troubles.append(str(error))
                self.unreachable |= isinstance(error, MirrorError) and not error.answered
        path = self._files[index]
        return _starting_with(path, start.encode(errors="replace")) if path else []

    def _current(self, index: str, condense: _Condenser) -> Path:
        settings = self._settings
        locked = followed_lock(settings) is not None
        if cached := cached_release(settings):
            try:
                return self._condensed_index(*cached, index, condense)
            except MirrorError as error:
                # A mirror keeps the indexes of its last few releases only.
                if not (locked or refresh_indexes(settings)):
                    raise HostError(str(error)) from None
            if not locked:
                return self._current(index, condense)
        # A lock has no such index, so the mirror's is used to find the packages' names.
        return self._condensed_index(*fetch_release(settings), index, condense)

    def _condensed_index(
        self, mirror: str, content: bytes, index: str, condense: _Condenser
    ) -> Path:
        release, settings = parse_release(content), self._settings
        if index not in release.files:
            raise HostError(f"the mirror's Debian {settings.image} has no {index}")
        (sha256, size), name = release.files[index], index.rpartition("/")[2]
        path = index_folder(settings, mirror) / sha256
        if not path.exists():
            text = f"reading Debian's {name}, to look up system packages: {size / 1e6:.0f} MB"
            with cache.locked(path.parent), progress.step(text, size) as advance, unpacking(index):
                packed = download_index(settings, Downloader([mirror]), release, index, advance)
                path.parent.mkdir(exist_ok=True)
                # The empty first line is there because an empty file cannot be mapped.
                cache.write_file(path, b"".join([b"\n", *sorted(condense(packed))]))
        return path


def _condense_contents(packed: bytes) -> Iterator[bytes]:
    with gzip.open(io.BytesIO(packed)) as file:
        while chunk := file.read(_CHUNK) + file.readline():
            for path, places in _USEFUL.findall(b"\n" + chunk):
                folder, _, name = path.rpartition(b"/")
                yield b"%s\t%s\t%s\n" % (name, folder, places)


def _condense_sources(packed: bytes) -> Iterator[bytes]:
    for text in lzma.decompress(packed).split(b"\n\n"):
        if b"python3-" in text:
            fields = parse_stanza(text.decode(errors="replace"))
            keys = ("build-depends", "build-depends-arch")
            needs = ", ".join(fields[key] for key in keys if fields.get(key))
            made = re.findall(r"\bpython3-[^\s,]+", fields.get("binary", ""))
            if made and "package" in fields:
                yield from (f"{name}\t{needs}\n".encode() for name in (fields["package"], *made))


def _starting_with(path: Path, start: bytes) -> list[list[str]]:
    """Return the fields of the lines that begin with `start`, found by binary search."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def line_around(position: int) -> bytes:
            return data[data.rfind(b"\n", 0, position) + 1 : data.find(b"\n", position)]

        data.seek(bisect_left(range(len(data)), start, key=line_around))
        found = []
        while (line := data.readline()) and line.startswith(start):
            found.append(line[:-1].decode(errors="replace").split("\t"))
        return found
