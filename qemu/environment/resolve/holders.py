"""The Debian packages that hold a header, a library or a program.

The guest's catalogue serves every CPU, since packages have the same names on all.
"""

import posixpath
import re
from collections.abc import Iterator

from endian.qemu.debian.catalogue import SuiteCatalogue
from endian.qemu.debian.index import DebianIndex
from endian.qemu.debian.suites import GUEST, HOSTS
from endian.qemu.elf import library_stem
from endian.qemu.environment.discovery.wants import SystemNeed

_TRIPLET = HOSTS[GUEST].triplet
_LIBRARIES = (f"/usr/lib/{_TRIPLET}", "/usr/lib")
_FOLDERS = {
    "header": ("/usr/include", f"/usr/include/{_TRIPLET}"),
    "pkg-config module": (*(f"{f}/pkgconfig" for f in _LIBRARIES), "/usr/share/pkgconfig"),
    "program": ("/usr/bin", "/usr/sbin"),
}
# No catalogue lists most of these, since they are links that a package's install script makes.
_PROGRAMS = {
    "awk": "mawk",
    "convert": "imagemagick",
    "git": "git",
    "java": "default-jre-headless",
    "lex": "flex",
    "magick": "imagemagick",
    "mpicc": "mpi-default-dev",
    "mpiexec": "mpi-default-bin",
    "mpirun": "mpi-default-bin",
    "pkg-config": "pkgconf",
    "which": "debianutils",
    "yacc": "bison",
}


class PackageFinder:
    def __init__(self, index: DebianIndex, catalogue: SuiteCatalogue) -> None:
        self._index, self._catalogue = index, catalogue

    def of(self, want: SystemNeed) -> list[str]:
        """Return the packages that would each meet `want`. Cheap look-ups come first."""
        for found in self._attempts(want):
            if found:
                return sorted(set(found))
        return self._by_name(want) if self._catalogue.troubles else []

    def _attempts(self, want: SystemNeed) -> Iterator[list[str]]:
        name, bare = want.name, want.name.removeprefix("lib")
        match want.kind:
            case "package":
                yield [name]
            case "library" if not name.endswith(".so"):
                yield self._named_by_policy(name)
                yield self._library(name)
                yield self._library(f"{library_stem(name)}.so.")
            case "library" | "library to link":
                stem = library_stem(name)
                yield self._headers_for(self._named_by_policy(name))
                yield self._library(f"{stem}.so")
                yield self._headers_for(self._library(f"{stem}.so."))
                yield self._library(f"{stem}.a")
            case "external library":
                yield self._known(f"lib{bare}-dev", f"{name}-dev", f"{name}-default-dev")
                yield self._file(SystemNeed("pkg-config module", name), GUEST)
                yield self._library(f"lib{bare}.so")
            case "external dependency":
                yield from self._attempts(SystemNeed("program", name, guess=True))
                yield self._library(f"lib{bare}.so.")
                yield self._known(name) or self.of(SystemNeed("external library", name))
            case _:
                if want.kind == "program" and name in _PROGRAMS:
                    yield [_PROGRAMS[name]]
                yield self._file(want, GUEST)
                if not want.guess:  # This catalogue is three times as large, and mostly documents.
                    yield self._file(want, "all")

    def _file(self, want: SystemNeed, architecture: str) -> list[str]:
        """Find packages with the file on a search path. Others have private files of its name."""
        if want.kind == "CMake package":
            names = (f"{want.name}Config.cmake\t", f"{want.name.lower()}-config.cmake\t")
            return [held.package for n in names for held in self._catalogue.files(n, architecture)]
        name = f"{want.name}.pc" if want.kind == "pkg-config module" else want.name
        places = {re.sub(r"\w+-linux-gnu", _TRIPLET, place) for place in want.places}
        places.update(f"{folder}/{name}" for folder in _FOLDERS[want.kind])
        found = self._catalogue.files(f"{posixpath.basename(name)}\t", architecture)
        return [held.package for held in found if held.path in places]

    def _library(self, name: str) -> list[str]:
        found = self._catalogue.files(name if name.endswith(".") else f"{name}\t")
        if public := [held.package for held in found if posixpath.dirname(held.path) in _LIBRARIES]:
            return public
        # Rival builds of one library, such as BLAS, each have a folder. So do plugins.
        stem = re.sub(r"\.(so|a)\b.*", "", name).lower()
        rivals = [held.package for held in found if held.package.startswith(stem)]
        return [package for package in rivals if package.endswith("-dev") != (".so." in name)]

    def _named_by_policy(self, soname: str) -> list[str]:
        """Debian Policy 8.1 names a library's package after its soname."""
        stem, _, version = soname.lower().replace("_", "-").partition(".so.")
        name = f"{stem}{'-' if stem[-1].isdigit() else ''}{version.partition('.')[0]}"
        return self._known(name, f"{name}t64") if version else []

    def _headers_for(self, packages: list[str]) -> list[str]:
        """Return the `-dev` packages, each of which depends on an exact version of its library."""
        return [
            name
            for package in packages
            for name in self._index.names()
            if name.endswith("-dev") and name[:5] == package[:5]
            if f" {package} (= " in f" {self._index.versions(name)[0].depends}"
        ]

    def _by_name(self, want: SystemNeed) -> list[str]:
        """Guess the package from its usual name, for a mirror that has no catalogue."""
        if want.kind == "program" and not want.name.endswith("-config"):
            return self._known(want.name)
        word = re.split(r"[/.]|-config", want.name.lower())[0].removeprefix("lib")
        return self._known(f"lib{word}-dev")

    def _known(self, *names: str) -> list[str]:
        return [name for name in names if name in self._index][:1]
