"""What a file format must say of itself, for every command to work on it."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from endian.core.byteorder import ByteOrder
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.outline import Outline
from endian.serialization.stored import Entry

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
    is_folder: bool
    """Whether the user named the folder that `file` was found in."""
    spared: Sequence[Path] = ()
    """Other models' files that the copy must not replace."""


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
    write_edited: Callable[[Original, Edits, Path], list[Path]]
    """Write a copy in which tensors' bytes are replaced. Returns the files written."""
    write_reordered: Callable[[Original, ByteOrder, Path], list[Path]] | None = None
    """Write a copy in the given byte order, if the format has two."""
