"""Infers from the host's files which system libraries and programs a project uses."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from endian.qemu.elf import LIBRARY, library_stem, linked_libraries
from endian.qemu.environment.discovery.host_packages import HostPackages
from endian.qemu.environment.discovery.imports import loaded_libraries, started_programs
from endian.qemu.environment.discovery.tree import is_test
from endian.qemu.environment.discovery.wants import SystemNeed

# These come with a compiler or with Python.
_TOOLCHAIN_LIBRARY = re.compile(
    r"lib(c|m|mvec|dl|rt|util|pthread|resolv|z|gcc_s|stdc\+\+|c\+\+\w*|gomp|omp|atomic|gfortran"
    r"|quadmath|[a-z]+san|python[\d.]+\w*)"
)
# auditwheel puts a hash in the name of each library that it copies into a wheel.
_HASHED = re.compile(r"(-[0-9a-f]{8})+(?=\.)")
_PROGRAMS = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def has_program(name: str) -> bool:
    return shutil.which(name, path=_PROGRAMS) is not None


def host_links(name: str, root: Path, files: Sequence[str], host: HostPackages) -> list[SystemNeed]:
    """Return the system libraries that the host's build of the project `name` links."""
    paths = [root / path for path in files if path.endswith(".so") and not is_test(path)]
    if (here := host.packages.get(name)) and not here.in_checkout:
        paths += [here.site / p for p in here.files if p.endswith(".so") and not _HASHED.search(p)]
    wants = {}
    for linked in {library for path in paths for library in linked_libraries(path)}:
        plain = _HASHED.sub("", linked)
        if LIBRARY.fullmatch(plain) and not _TOOLCHAIN_LIBRARY.fullmatch(library_stem(plain)):
            # A wheel was built elsewhere, perhaps with more than a build here would use.
            wants[linked] = SystemNeed("library to link", plain, guess=plain != linked)
    if not wants:
        return []
    shipped = [*files, *(path for package in host.packages.values() for path in package.files)]
    own = {path.rpartition("/")[2] for path in shipped if not _HASHED.search(path)}
    return sorted(want for linked, want in wants.items() if linked not in own)


class HostLibraries:
    """Finds the libraries and programs that code names, and that the host has."""

    def __init__(self, prefix: str) -> None:
        self._folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), f"{prefix}/lib"]

    def used_by(
        self, root: Path, files: Iterable[str], shipped: Iterable[str] = ()
    ) -> list[SystemNeed]:
        """Return what the code in `files` uses. `shipped` lists the files of the host's copy."""
        names: set[str] = set()
        programs: set[str] = set()
        for name in files:
            if name.endswith(".py"):
                with suppress(OSError):
                    source = (root / name).read_bytes()
                    names |= loaded_libraries(source)
                    if is_test(name):
                        programs |= started_programs(source)
        wants = [SystemNeed("program", name, guess=True) for name in programs if has_program(name)]
        brought = [path.rpartition("/")[2] for path in shipped if ".so" in path]
        for name in names:
            stem = library_stem(name)
            # A bare `.so` is in the -dev package, and code mostly tries it only as a last resort.
            if name == f"{stem}.so" and any(other.startswith(f"{name}.") for other in names):
                continue
            if name.endswith("."):
                versions = sorted((n for n in self._names if n.startswith(name)), key=len)
                if versions or any(re.match(rf"{re.escape(stem)}[._-]", n) for n in brought):
                    wants.append(SystemNeed("library", next(iter(versions), name), guess=True))
            elif name in self._names:
                wants.append(SystemNeed("library", name, guess=True))
        return sorted(wants)

    @cached_property
    def _names(self) -> set[str]:
        names: set[str] = set()
        with suppress(OSError):
            names.update(LIBRARY.findall(Path("/etc/ld.so.cache").read_text("latin-1")))
        for folder in filter(None, self._folders):
            names.update(path.name for path in Path(folder).glob("lib*.so*"))
        return names
