"""What the native run used, put together from the reports of its processes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from endian.qemu.elf import LIBRARY, library_stem, linked_libraries
from endian.qemu.plugin.protocol import Used

_SYSTEM_PROGRAM = re.compile(r"(/usr(/local)?)?/s?bin/(?!python|pypy)([^/]+)")
# Other libraries lie in a Python package, or are another library's plugins.
_SYSTEM_FOLDER = re.compile(r"(?!.*-packages/).*/lib(64)?(/\w+-linux-gnu)?")
_OF_GLIBC = ("libnss_", "libgcc_s", "libthread_db")


class UsedPackage(NamedTuple):
    version: str
    # Its top-level modules that were imported.
    modules: list[str]


def packages(processes: Iterable[Used]) -> dict[str, UsedPackage]:
    """The distributions, by their normalised names."""
    found: dict[str, UsedPackage] = {}
    for process in processes:
        for name, (version, modules) in process.distributions.items():
            found.setdefault(name, UsedPackage(version, [])).modules.extend(modules)
    return found


def of_the_system(processes: Iterable[Used], root: Path) -> Iterator[str]:
    """Yield `program:NAME` and `library:NAME` for what was started, or loaded by name."""
    for process in processes:
        programs = filter(None, map(_SYSTEM_PROGRAM.fullmatch, process.programs))
        yield from (f"program:{found[3]}" for found in programs)
        yield from (f"library:{name}" for name in _loaded_by_name(process, root))


def _loaded_by_name(process: Used, root: Path) -> set[str]:
    """Return the libraries that are mapped but that nothing links, as cffi opens them."""
    names = {
        path.name
        for path in map(Path, set(process.libraries).difference(process.libraries_before))
        if LIBRARY.fullmatch(path.name) and not path.name.startswith(_OF_GLIBC)
        if _SYSTEM_FOLDER.fullmatch(str(path.parent)) and not path.is_relative_to(root)
    }
    if not names:
        return set()
    linked = {library_stem(name) for path in process.libraries for name in linked_libraries(path)}
    # A file's name may go on from the linked one, as libopenblasp-r0.3.21.so does.
    is_linked = re.compile("|".join(rf"{re.escape(stem)}(\.so|p?-)" for stem in linked) or "^$")
    opened = (name for name in names if not is_linked.match(name))
    return {re.sub(r"(\.so\.\d+)\..*", r"\1", name) for name in opened}
