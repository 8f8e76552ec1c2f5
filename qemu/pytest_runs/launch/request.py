"""What the project's interpreter asks of endian's, and the answer. Both travel as JSON."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The socket of the server that compiles for a guest, in that guest's scratch folder.
COMPILER = "compiler"


class GuestRequest(NamedTuple):
    rootpath: str
    image: str | None
    backend: str | None
    twin: bool
    # The fields of the project's `Interpreter`.
    host: tuple[str, str, Sequence[str]]
    # What the native run used, as for `prepare`.
    used: Sequence[str]


class Description(NamedTuple):
    """A guest that is ready to run."""

    suite: str
    python_version: str
    backend: str
    versions: Mapping[str, str]
    debian_versions: Mapping[str, str]
    absent: Mapping[str, str]
    caveats: Sequence[str]
    foreign_plugins: Sequence[str] = ()
    used: Sequence[str] = ()
