"""Finds what a failed build lacked, from its output and from the paths that it tried."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from endian.qemu.environment.discovery.host_system import has_program
from endian.qemu.environment.discovery.wants import C_COMPILER, Kind, SystemNeed

_NAME = r"([\w+.-]+)"
# The kind of need, the message that reports it, and the format of its name.
_MISSING_IN_OUTPUT: list[tuple[Kind, str, str]] = [
    ("header", r"fatal error: ([\w+./-]+): No such file", "{}"),
    ("header", r"header '([\w+./-]+)' (?:not found|not usable)", "{}"),
    ("pkg-config module", rf"Package '?{_NAME}'?,? (?:was |required by '.*', )?not found", "{}"),
    ("pkg-config module", rf"No package '{_NAME}' found", "{}"),
    ("pkg-config module", rf'Dependency "{_NAME}" not found', "{}"),
    ("CMake package", rf'package configuration file provided by\s+"{_NAME}"', "{}"),
    ("library to link", rf"cannot find -l{_NAME}", "lib{}.so"),
    ("library to link", rf"library '{_NAME}' not found", "lib{}.so"),
    ("library to link", r"\b(lib[\w+.-]+): cannot open shared object", "{}"),
    (
        "program",
        rf"(?m)^(?:\S*sh|make\S*): (?:line )?(?:\d+: )?{_NAME}: (?:command )?not found",
        "{}",
    ),
    ("program", rf"(?m)^make\S*: {_NAME}: No such file", "{}"),
    ("program", rf"(?:command|execute) '{_NAME}'(?: failed)?: No such file", "{}"),
    ("program", rf"ERROR: Program '{_NAME}' not found", "{}"),
]
_TRIED: list[tuple[Kind, re.Pattern[str]]] = [
    ("header", re.compile(r"/usr/include/(?:\w+-linux-gnu/)?(.+\.(?:h|hh|hpp|hxx))")),
    ("pkg-config module", re.compile(r"/usr/.*/pkgconfig/([^/]+)(?<!-uninstalled)\.pc")),
    ("program", re.compile(r"/usr/bin/([^/]+)")),
]
# The toolchain supplies the compilers, and builds work without the other programs here.
_NOT_ADDED = re.compile(
    rf"{C_COMPILER.pattern}|.*-linux-gnu-.*|(python|pypy|clang|llvm|gfortran|flang|rust|cargo).*"
    r"|go|nvcc|s?ccache|distcc|hg|svn|jj|lsb_release|dpkg.*|ld\..*|apt.*|sudo"
)
# These are large, so they are added only if the build's output calls them missing.
_LARGE_COMPILERS = ("cargo", "gfortran", "rustc")
_DESCRIBES_LIBRARIES = re.compile(r".*[-_]config|pkgconf")
_SOURCE_ERROR = re.compile(r"(?m)^\S+:\d+:\d+: error: (?!#error)|^Error compiling Cython")


class FailedBuild:
    """A build's `output`, and the paths that it `tried` in the image whose files are in `root`."""

    def __init__(self, output: bytes, tried: Iterable[str], root: Path) -> None:
        self._text = output.decode(errors="replace")
        self._root = root
        self._tried = sorted(set(map(os.path.normpath, tried)))

    @property
    def faulty_source(self) -> bool:
        """Whether the compiler found every file that it needed, and rejected the code itself."""
        return bool(_SOURCE_ERROR.search(self._text)) and not self.misses_a_header

    @property
    def misses_a_header(self) -> bool:
        return any(want.kind == "header" for want in self.named())

    def named(self) -> list[SystemNeed]:
        """Return the headers, libraries and programs that the build's output calls missing."""
        said = [
            (kind, form.format(name))
            for kind, pattern, form in _MISSING_IN_OUTPUT
            for name in re.findall(pattern, self._text)
        ]
        # Python says the same of a program as of any file.
        files = re.findall(rf"No such file or directory: '{_NAME}'", self._text)
        said += [("program", name) for name in files if f"/usr/bin/{name}" in self._tried]
        return [
            SystemNeed(kind, name, places=self._places(name))
            for kind, name in dict.fromkeys(said)
            if kind != "program" or name in _LARGE_COMPILERS or not _NOT_ADDED.fullmatch(name)
        ]

    def probed(self) -> list[SystemNeed]:
        """Return what the build failed to find, if its output or the host suggests a need."""
        return [
            want
            for want in self._absent()
            if want.kind == "pkg-config module"
            or _DESCRIBES_LIBRARIES.fullmatch(want.name)
            or self._mentions(want.name)
            or (want.kind == "header" and any(map(os.path.exists, want.places)))
        ]

    def hosts_programs(self) -> list[SystemNeed]:
        """Return the programs that the build failed to find, and that the host has."""
        return [w for w in self._absent() if w.kind == "program" and has_program(w.name)]

    def private_folders(self) -> dict[str, str]:
        """Map each missing library to a folder that has it but is not on the search path."""
        found = {}
        for want in self.named():
            if want.kind != "library to link":
                continue
            if paths := sorted(self._root.glob(f"usr/lib/*-linux-gnu/*/**/{want.name}")):
                found[want.name] = f"/{paths[0].parent.relative_to(self._root)}"
        return found

    def looked_for(self, program: str) -> bool:
        return f"/usr/bin/{program}" in self._tried

    def _absent(self) -> Iterator[SystemNeed]:
        names = {
            (kind, found[1])
            for path in self._tried
            for kind, pattern in _TRIED
            if (found := pattern.fullmatch(path))
        }
        held = {Path(p).name for p in self._tried if os.path.lexists(f"{self._root}{p}")}
        for kind, name in sorted(names):
            file = f"{name}.pc" if kind == "pkg-config module" else name
            # git is added elsewhere, since it is useful only in a repository.
            unwanted = kind == "program" and (name == "git" or _NOT_ADDED.fullmatch(name))
            if Path(file).name not in held and not unwanted:
                yield SystemNeed(kind, name, guess=True, places=self._places(file))

    def _places(self, name: str) -> tuple[str, ...]:
        return tuple(path for path in self._tried if path.endswith(f"/{name}"))

    def _mentions(self, name: str) -> bool:
        word = re.escape(re.split(r"[/.]", name)[0])
        return bool(re.search(rf"(?<![\w/.-])(lib)?{word}(?![\w/-])", self._text, re.IGNORECASE))
