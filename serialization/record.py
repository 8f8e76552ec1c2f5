"""What a file format must say of itself, for every command to work on it."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from endian.core.byteorder import ByteOrder
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.outline import Outline
from endian.serialization.stored import Entry, ExternalData

Edits: TypeAlias = Mapping[Path | None, Sequence[Edit]]
"""By the resolved path of a file beside the model, and under None for the model's own file."""


@dataclass(frozen=True)
class FileIndex:
    """What a file holds, found without reading any tensor's data."""

    entries: dict[str, Entry]
    metadata: Callable[[], dict[str, Any]] = dict
    """Read only when asked for: a vocabulary is most of a header."""
    order: ByteOrder = "little"
    shards: Sequence[str] = ()
    """The names of the files that the model is split over, if it is."""


@dataclass(frozen=True)
class Original:
    """An indexed file, of which a copy is to be written."""

    file: Mapped
    files: ExternalFiles
    index: FileIndex
    limits: Limits
    spared: Sequence[Path] = ()
    """Other models' files that the copy must not replace."""


class DataFileMove(NamedTuple):
    """Where the bytes of one of the original's data files lie in a copy."""

    name: str
    offset: int
    is_last: bool
    checksum: str
    """The SHA-1 of the new file. It is valid only if some tensor states a checksum."""


class CopiedData(NamedTuple):
    """The external data of a copy."""

    arrays: Sequence[ExternalData]
    """What it holds, as the original describes them."""
    moves: Mapping[str, DataFileMove]
    """By old location."""
    read: Callable[[str, int, int], bytes]
    """Gives the new bytes of one tensor, by its old location, start and end."""


Finish: TypeAlias = Callable[[Original, Edits, CopiedData | None], list[Edit]]


def own_edits(original: Original, edits: Edits, data: CopiedData | None) -> list[Edit]:
    return list(edits.get(None, ()))


def _never(file: Mapped) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class FormatRecord:
    has_signature: Callable[[Mapped], bool] = _never
    """Whether the file starts as no other format's can."""
    resembles: Callable[[Mapped], bool] = _never
    """Asked when no signature fits. If the file is broken, `index` says how."""
    find_in: Callable[[Path], Sequence[Path]] = lambda folder: ()
    """The models in a folder, each by the file to open."""
    index: Callable[[Mapped, ExternalFiles, Limits], FileIndex]
    outline: Callable[[Mapped, Set[str], Limits], Outline] = lambda file, operators, limits: []
    """The graphs, with only the nodes of these operators."""
    domains: Callable[[Mapped], Set[str]] = lambda file: frozenset()
    """The opsets that it imports, which can show what saved it."""
    nodes: Callable[[Mapped], dict[str, str]] = lambda file: {}
    """A description of each node, for comparing two files of this format."""
    finish: Finish = own_edits
    """All edits to the model's own file, with the lengths and checksums that follow from them."""
    write_edited: Callable[[Original, Edits, Path], list[Path]]
    """Write a copy in which tensors' bytes are replaced. Returns the files written."""
    write_reordered: Callable[[Original, ByteOrder, Path], list[Path]] | None = None
    """Write a copy in the given byte order, if the format has two."""
