"""Reads the file that a traced build writes, and finds the source line of each event in it.

The format is that of environment/crossbuild/toolchain/trace_runtime.c.
"""

import json
import os
import re
import struct
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_MODULES, _PATH_BYTES, _MOST_EVENTS = 255, 1024, 800_000
_EVENT = "BBHIQQQ"
_CYTHON_MARKER = re.compile(rb'\s*/\* "(.+\.(?:pyx|pxd|pxi|py))":(\d+)\s*$')


class Kind(IntEnum):
    LOAD = 0
    STORE = 1
    COMPARE = 2
    COPY = 3
    ENTER = 4
    CRASH = 5


class SourceLine(NamedTuple):
    """A line of the project's own source. The path is relative to the project's root."""

    path: str
    line: int
    function: str

    @property
    def place(self) -> tuple[str, int]:
        return self.path, self.line

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Instruction(NamedTuple):
    # The same on both CPUs: the file's name, the line, the column and the function.
    position: tuple[str, int, int, str]
    # None in a library or a standard header, unless that was inlined into the project's code.
    own: SourceLine | None
    offset: int


class Event(NamedTuple):
    kind: int
    at: Instruction
    size: int
    address: int
    # For a copy, this is the address of its source. For a frame of a crash, it is the depth.
    value: int
    frame: int = 0
    # For the start of a function, the instruction that called it.
    caller: Instruction | None = None


class TraceReader:
    """Reads traces. `symbolize` runs llvm-symbolizer, and `generated` holds Cython's output."""

    def __init__(
        self, root: Path, checkout: Path, symbolize: Callable[[bytes], bytes], generated: Path
    ) -> None:
        self._root, self._checkout = root, checkout
        self._symbolize, self._generated = symbolize, generated
        self._known: dict[tuple[str, int], Instruction] = {}
        self._in_checkout = cache(self._find_in_checkout)
        self._markers = cache(self._read_markers)

    def read(self, file: Path, *, big_endian: bool) -> list[Event]:
        order, start = ">" if big_endian else "<", 8 + _MODULES * _PATH_BYTES
        with file.open("rb") as stream:
            if not (header := stream.read(start)):
                return []
            count = min(struct.unpack_from(f"{order}I", header)[0], _MOST_EVENTS)
            rows = list(
                struct.iter_unpack(order + _EVENT, stream.read(count * struct.calcsize(_EVENT)))
            )
        names = (header[at : at + _PATH_BYTES] for at in range(8, start, _PATH_BYTES))
        modules = [os.fsdecode(name.rstrip(b"\0")) for name in names]
        calls = {(modules[row[1]], row[5]) for row in rows if row[0] == Kind.ENTER}
        self._look_up({(modules[row[1]], row[3]) for row in rows} | calls)
        known, events = self._known, []
        for kind, number, size, offset, address, value, frame in rows:
            module = modules[number]
            caller = known[module, value] if kind == Kind.ENTER and value else None
            events.append(Event(kind, known[module, offset], size, address, value, frame, caller))
        return events

    def _look_up(self, instructions: Iterable[tuple[str, int]]) -> None:
        if not (new := sorted(set(instructions).difference(self._known))):
            return
        request = "".join(f'CODE "{module}" {offset:#x}\n' for module, offset in new)
        answers = self._symbolize(os.fsencode(request)).splitlines()
        for key, answer in zip(new, map(json.loads, answers), strict=True):
            # Where code was inlined there are several frames, and the innermost comes first.
            frames = answer.get("Symbol") or [{"FileName": "", "Line": 0, "Column": 0}]
            first, own = frames[0], next(filter(None, map(self._own_line, frames)), None)
            name = first["FileName"].rpartition("/")[2]
            position = name, first["Line"], first["Column"], first.get("FunctionName", "")
            self._known[key] = Instruction(position, own, key[1])

    def _own_line(self, frame: dict[str, Any]) -> SourceLine | None:
        path, line, function = frame["FileName"], frame["Line"], frame.get("FunctionName", "")
        if not line:  # The code that stores a function's arguments has no line of its own.
            path, line = frame.get("StartFileName", ""), frame.get("StartLine", 0)
        if markers := self._markers(path.rpartition("/")[2]):
            # Cython's helper functions start with __Pyx, and come from no line of the source.
            at = bisect(markers, (line,))
            if not at or not function.startswith("__pyx_"):
                return None
            _, name, line = markers[at - 1]
            beside = (self._in_checkout(str(folder / name)) for folder in Path(path).parents)
            found = next(filter(None, beside), None)
            return SourceLine(found, line, _cython_name(function)) if found else None
        found = self._in_checkout(path) if line else None
        return SourceLine(found, line, function.partition("<")[0] or function) if found else None

    def _find_in_checkout(self, path: str) -> str | None:
        """Return a source file's path from the root, even if the build worked on a copy of it."""
        _, found, name = os.path.normpath(path).rpartition(f"{self._checkout}/")
        file = self._checkout / name
        is_own = found and "site-packages" not in file.parts and file.is_file()
        return os.path.relpath(file, self._root) if is_own else None

    def _read_markers(self, name: str) -> Sequence[tuple[int, str, int]]:
        """List the comments in Cython's output, each as its line and the place that it names."""
        file = self._generated / name
        lines = enumerate(file.read_bytes().split(b"\n") if file.is_file() else (), 1)
        found = ((number, _CYTHON_MARKER.match(text)) for number, text in lines)
        return [(number, os.fsdecode(each[1]), int(each[2])) for number, each in found if each]


def _cython_name(function: str) -> str:
    """Strip the module and the class, which Cython puts before a name with their lengths."""
    rest = re.sub(r"^__pyx_(fuse_[\d_]+__pyx_)?[a-z]+_", "", function)
    while found := re.match(r"\d+", rest):
        end = found.end() + int(found[0])
        if rest[end : end + 1] != "_" or end + 1 == len(rest):
            return rest[found.end() :]
        rest = rest[end + 1 :]
    return rest
