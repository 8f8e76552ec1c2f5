"""The libraries that Python source loads through ctypes or cffi, and the programs it starts."""

import re

from endian.qemu.elf import LIBRARY

_LOADERS = (b"find_library", b"CDLL", b"LoadLibrary", b"dlopen")
_SHORT_NAME = re.compile(rb"""(?:find_library|dlopen)\(\s*["'](?:lib)?([\w+-]+(?:\.\d+)*)["']""")
_FILE_NAME = re.compile(rb"""["'](%s)["']""" % LIBRARY.pattern.encode())
_STARTED = re.compile(
    rb"""(?:subprocess\.\w+|check_call|check_output|Popen|os\.system|which)"""
    rb"""\(\s*[\[(]?\s*f?["']([a-z][\w+.-]*)["' ]"""
)


def loaded_libraries(source: bytes) -> set[str]:
    """File names. Where the code takes any version, the name ends in `.so.`."""
    if not any(loader in source for loader in _LOADERS):
        return set()
    names = {f"lib{name.decode()}.so." for name in _SHORT_NAME.findall(source)}
    # A name is often put in a variable first, so any in such a file counts.
    return names | {name.decode() for name in _FILE_NAME.findall(source)}


def started_programs(source: bytes) -> set[str]:
    if b"subprocess" not in source and b"os.system" not in source and b"which" not in source:
        return set()
    return {name.decode() for name in _STARTED.findall(source)}
