"""The interface that each file format implements, so that every command works on every format."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from endian.core.byteorder import ByteOrder
from endian.core.limits import Limits
from endian.serialization.files.external import ExternalFiles
from endian.serialization.files.mapped import Mapped
from endian.serialization.files.splicing import Edit
from endian.serialization.stored import Entry, ExternalData


@dataclass(slots=True)
class Node:
    """A node in the outline of a graph, which has the same form in every format."""

    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    axis: int = 0
    to: int = 0
    """The type that a Cast in an `.onnx` file gives."""
    subgraphs: list[tuple[str, "Graph"]] = field(default_factory=list)
    """Each subgraph, with the name of the attribute that holds it."""


@dataclass(slots=True)
class Graph:
    inputs: dict[str, list[int]]
    """The dimensions of each input, with 0 for any that is not fixed."""
    nodes: Iterator[Node]


Outline: TypeAlias = list[tuple[str | None, Graph]]
"""The main graph and the functions, each with the prefix of its tensors' keys."""


def describe_node(operator: str, inputs: Sequence[str], attributes: Sequence[bytes]) -> str:
    """Describe a node for `diff`. The order of its encoded `attributes` makes no difference."""
    text = f"{operator}({', '.join(inputs)})"
    if attributes:
        text += f", attributes {hashlib.sha256(b''.join(sorted(attributes))).hexdigest()[:12]}"
    return text


Edits: TypeAlias = Mapping[Path | None, Sequence[Edit]]
"""Edits by the resolved path of a data file or shard. None stands for the model's own file."""


@dataclass(frozen=True)
class FileIndex:
    """What a file holds, found without reading any tensor's data."""

    entries: dict[str, Entry]
    metadata: Callable[[], dict[str, Any]] = dict
    """Reads the metadata. It is read on demand, because a vocabulary is most of a header."""
    order: ByteOrder = "little"
    shards: Sequence[str] = ()
    """The names of the files that the model is split over, if it is."""


@dataclass(frozen=True)
class IndexedFile:
    """An open file with its index, from which an edited copy can be written."""

    file: Mapped
    files: ExternalFiles
    index: FileIndex
    limits: Limits
    protected: Sequence[Path] = ()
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
    """The external arrays, as the original model describes them."""
    moves: Mapping[str, DataFileMove]
    """Where each data file went, by its old location."""
    read: Callable[[str, int, int], bytes]
    """Returns the new bytes of one tensor, given its old location, start and end."""


def _own_edits(original: IndexedFile, edits: Edits, data: CopiedData | None) -> list[Edit]:
    return list(edits.get(None, ()))


@dataclass(frozen=True, kw_only=True)
class FormatRecord:
    """The functions with which endian recognises, indexes and rewrites one format."""

    has_signature: Callable[[Mapped], bool] = lambda file: False
    """Tells whether the file starts as no other format's file can."""
    resembles: Callable[[Mapped], bool] = lambda file: False
    """Tells whether a file with no known signature may be of this format, even if it is broken."""
    find_in: Callable[[Path], Sequence[Path]] = lambda folder: ()
    """Lists the models in a folder, each by the file to open."""
    index: Callable[[Mapped, ExternalFiles, Limits], FileIndex]
    outline: Callable[[Mapped, Set[str], Limits], Outline] = lambda file, operators, limits: []
    """Reads the graphs, with only the nodes of the given operators."""
    domains: Callable[[Mapped], Set[str]] = lambda file: frozenset()
    """Lists the opsets that the model imports, which can show what program saved it."""
    describe: Callable[[Mapped, Limits], dict[str, str]] = lambda file, limits: {}
    """Describes the graphs, so that two files of this format can be compared."""
    finish: Callable[[IndexedFile, Edits, CopiedData | None], list[Edit]] = _own_edits
    """Returns all edits to the model's own file, with the new lengths and checksums."""
    write_shards: Callable[[IndexedFile, Edits, Path], list[Path]] | None = None
    """Writes an edited copy of a model that is split over shards, and returns the new files."""
    write_reordered: Callable[[IndexedFile, ByteOrder, Path], list[Path]] | None = None
    """Writes a copy in the given byte order, if the format has two."""
