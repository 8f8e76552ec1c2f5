"""The shared libraries that an ELF file links, and how libraries are named."""

import mmap
import re
import struct
from pathlib import Path

LIBRARY = re.compile(r"lib[\w+.-]+?\.so(?:\.\d+)*")
_PT_LOAD, _PT_DYNAMIC, _DT_NEEDED, _DT_STRTAB = 1, 2, 1, 5
_ORDERS = {b"\x7fELF\x02\x01": "<", b"\x7fELF\x02\x02": ">"}


def linked_libraries(path: str | Path) -> list[str]:
    """Return the file names of the libraries that a 64-bit ELF file links; others link none."""
    try:
        with (
            Path(path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return _needed(data, _ORDERS[data[:6]])
    except (OSError, ValueError, KeyError, OverflowError, struct.error):
        return []


def library_stem(name: str) -> str:
    """Return a library's name without its suffixes: `libyaml-0` for `libyaml-0.so.2`."""
    return name.partition(".so")[0]


def _needed(data: mmap.mmap, order: str) -> list[str]:
    table, entry_size, count = struct.unpack_from(f"{order}32xQ14xHH", data)
    # Each segment's type, offset in the file, address and size in the file.
    layout = struct.Struct(f"{order}I4xQQ8xQ")
    segments = [layout.unpack_from(data, table + n * entry_size) for n in range(count)]
    entries = [
        entry
        for kind, offset, _, size in segments
        if kind == _PT_DYNAMIC
        for entry in struct.iter_unpack(f"{order}qQ", data[offset : offset + size])
    ]
    strings = dict(entries)[_DT_STRTAB]
    starts = (
        strings - address + offset + value
        for kind, offset, address, size in segments
        if kind == _PT_LOAD and address <= strings < address + size
        for tag, value in entries
        if tag == _DT_NEEDED
    )
    # A library that has no soname is recorded by its whole path.
    return [Path(data[start : data.find(b"\0", start)].decode()).name for start in starts]
