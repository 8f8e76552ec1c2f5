"""The headers, libraries and programs that a build or a test needs from the system."""

import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "header",
    "pkg-config module",
    "CMake package",
    "library",  # A file to load. A name that ends in `.so.` stands for any version.
    "library to link",
    "program",
    "external library",  # This and the next come from [external], and name an upstream project.
    "external dependency",
    "package",  # A Debian package.
]

# The native programs of these names would make code for the wrong CPU.
C_COMPILER = re.compile(r"(\w+-linux-gnu-)?(cc|c\+\+|cpp|gcc|g\+\+|as|ld)(-\d+)?")


@dataclass(frozen=True, order=True)
class SystemNeed:
    kind: Kind
    name: str
    guess: bool = field(default=False, compare=False)
    """Nothing has shown that it is needed, so it is not worth a large download."""
    places: tuple[str, ...] = field(default=(), compare=False)
    """The paths at which it was looked for."""

    def __str__(self) -> str:
        return f"the {self.kind.removesuffix(' to link')} {self.name.removesuffix('.')}"
