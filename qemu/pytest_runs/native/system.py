"""The system's libraries that the native run loaded by name, and the programs that it started."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import pytest

from endian.qemu.elf import LIBRARY, library_stem, linked_libraries

_SYSTEM_PROGRAM = re.compile(r"(/usr(/local)?)?/s?bin/(?!python|pypy)([^/]+)")
# Others lie in a package, or are another library's plugins.
_SYSTEM_FOLDER = re.compile(r"(?!.*-packages/).*/lib(64)?(/\w+-linux-gnu)?")
_OF_GLIBC = ("libnss_", "libgcc_s", "libthread_db")
# These try programs in turn, and do without them.
_PROBING = ("ctypes.util", "platform", "uuid")


class SystemUsage:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        self._before = _mapped()
        self._commands: set[str] = set()
        # An audit hook would see more, but slows every call of `id` and cannot be removed.
        start = subprocess.Popen.__init__

        @wraps(start)
        def watched(process: "subprocess.Popen[Any]", *arguments: Any, **options: Any) -> None:
            __tracebackhide__ = True
            start(process, *arguments, **options)
            with suppress(AttributeError, IndexError, TypeError):
                self._started(process.args, shell=options.get("shell", False))

        subprocess.Popen.__init__ = watched  # type: ignore[method-assign, assignment]
        config.add_cleanup(lambda: setattr(subprocess.Popen, "__init__", start))

    def here(self) -> set[str]:
        """`library:NAME` and `program:NAME`."""
        paths = filter(None, map(shutil.which, self._commands))
        programs = filter(None, map(_SYSTEM_PROGRAM.fullmatch, paths))
        libraries = {f"library:{name}" for name in self._loaded()}
        return libraries | {f"program:{found[3]}" for found in programs}

    def _started(self, command: Any, *, shell: bool) -> None:
        frame: Any = sys._getframe(2)
        while frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if frame.f_globals.get("__name__") not in _PROBING:
            first = os.fsdecode(command[0] if isinstance(command, list | tuple) else command)
            parts = re.split(r"[|;&]+", first) if shell else ()
            self._commands.update([word for p in parts for word in p.split()[:1]] or [first])

    def _loaded(self) -> set[str]:
        """cffi tells no one what it opens, but that is what is mapped and linked by nothing."""
        mapped = _mapped()
        names = {
            path.name
            for path in map(Path, mapped - self._before)
            if LIBRARY.fullmatch(path.name) and not path.name.startswith(_OF_GLIBC)
            if _SYSTEM_FOLDER.fullmatch(str(path.parent)) and not path.is_relative_to(self._root)
        }
        linked = {library_stem(n) for path in mapped if names for n in linked_libraries(path)}
        # A file's name may go on from the linked one, as libopenblasp-r0.3.21.so does.
        opened = (name for name in names if not name.startswith(tuple(linked - {"libc", "libm"})))
        return {re.sub(r"(\.so\.\d+)\..*", r"\1", name) for name in opened}


def _mapped() -> set[str]:
    try:
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes())
    except OSError:
        return set()
    return set(re.findall(r" (/.*\.so[.\d]*)$", lines, re.MULTILINE))
