"""Open a file of any supported format as a read-only mapping of its tensors."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from endian.core.byteorder import ByteOrder
from endian.core.errors import UnsupportedError, following_subgraphs, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.formats import Format, Source, describe, detect, map_source
from endian.serialization.record import IndexedFile, Outline
from endian.serialization.stored import StoredTensor


class StoredModel(Mapping[str, StoredTensor]):
    """A read-only mapping of a file's tensors. Tensors and arrays stay usable after `close`."""

    format: Format
    path: Path | None

    def __init__(
        self, source: Source, base_dir: StrPath | None, limits: Limits, *, lists: bool = False
    ) -> None:
        """Index `source`. With `lists`, lists of numbers in ONNX-ML attributes count as tensors."""
        file = map_source(source)
        self.path = file.path
        files = ExternalFiles(file.path if base_dir is None else base_dir)
        self._origin, self._limits = describe(file), limits
        with located(self._origin):
            self.format = detect(file)
            with following_subgraphs():
                index = self.format.record.index(file, files, limits)
        file.release()
        if not lists:
            entries = {key: entry for key, entry in index.entries.items() if not entry.is_list}
            index = replace(index, entries=entries)
        self._original: IndexedFile | None = IndexedFile(file, files, index, limits)

    @property
    def byteorder(self) -> ByteOrder:
        """The order that the file is stored in. Only GGUF and NumPy files can be big-endian."""
        return self._open().index.order

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The file's own keys and values, as Python's text, numbers and lists."""
        with located(self._origin), following_subgraphs():
            self._open().file.check_size()
            return self._open().index.metadata()

    def close(self) -> None:
        """Release the file. It is unmapped once no tensor or array refers to it."""
        if self._original:
            self._original.files.close()
        self._original = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, key: str) -> StoredTensor:
        return StoredTensor(key, self._open().index.entries[key], self._origin, self._limits)

    def __iter__(self) -> Iterator[str]:
        return iter(self._open().index.entries)

    def __len__(self) -> int:
        return len(self._open().index.entries)

    def _open(self) -> IndexedFile:
        if self._original is None:
            raise ValueError("the model is closed")
        return self._original


def open_model(
    path_or_buffer: Source,
    *,
    base_dir: StrPath | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> StoredModel:
    """Index a model of any format, or the one in a folder, without reading weights.

    It takes a path, a buffer or an open binary file, which is read from its current position.
    External data and shards are looked for beside the file. For a buffer, `base_dir` gives that
    folder, or the path that the buffer was read from.
    """
    return StoredModel(path_or_buffer, base_dir, limits)


# The rest is for endian's own tools, which work on the file behind a model.


def read_graphs(model: StoredModel, operators: Set[str]) -> Outline:
    """Return an outline of the model's graphs, with only the nodes of the standard `operators`."""
    return model.format.record.outline(model._open().file, operators, model._limits)


def read_domains(model: StoredModel) -> Set[str]:
    with located(model._origin):
        return model.format.record.domains(model._open().file)


def indexed_file(model: StoredModel) -> IndexedFile:
    return model._open()


def write_reordered(model: StoredModel, order: ByteOrder, out: Path) -> list[Path]:
    """Write a copy for hosts of the byte order `order`, and return the files written."""
    if (write := model.format.record.write_reordered) is None:
        is_numpy = model.format in (Format.NPY, Format.NPZ)
        why = "states its byte order to" if is_numpy else "is little-endian on"
        raise UnsupportedError(
            f"{model._origin}: {model.format.noun} {why} every host, and needs no converting"
        )
    return write(model._open(), order, out)
