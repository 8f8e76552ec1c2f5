"""`open_model`: any supported file as a read-only mapping of its tensors, and its graphs."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Self

from endian.core.codec import Buffer
from endian.core.errors import following_subgraphs, located
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.serialization.files.external import ExternalFiles, StrPath
from endian.serialization.files.mapped import Mapped
from endian.serialization.formats import Format, describe, detect, map_source
from endian.serialization.onnx.index import index_model, index_tensor
from endian.serialization.onnx.outline import Graph, outline_model
from endian.serialization.ort.index import index_checkpoint, index_ort
from endian.serialization.ort.outline import outline_ort
from endian.serialization.stored import Entry, StoredTensor

_INDEXERS = {
    Format.ONNX: index_model,
    Format.TENSOR: index_tensor,
    Format.ORT: index_ort,
    Format.CHECKPOINT: index_checkpoint,
}


class StoredModel(Mapping[str, StoredTensor]):
    """A file's tensors by key. Tensors and arrays taken from it outlive `close`."""

    format: Format
    path: Path | None

    def __init__(self, file: Mapped, base_dir: StrPath | None, limits: Limits) -> None:
        self.path = file.path
        self._files = ExternalFiles(file.path if base_dir is None else base_dir)
        self._origin, self._limits = describe(file), limits
        with located(self._origin):
            self.format = detect(file)
            with following_subgraphs():
                entries = _INDEXERS[self.format](file, self._files, limits)
        file.release()
        self._entries: dict[str, Entry] | None = entries

    def close(self) -> None:
        """Let go of the file. It is unmapped once no tensor or array refers to it."""
        self._entries = None
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, key: str) -> StoredTensor:
        return StoredTensor(key, self._open()[key], self._origin, self._limits)

    def __iter__(self) -> Iterator[str]:
        return iter(self._open())

    def __len__(self) -> int:
        return len(self._open())

    def _open(self) -> dict[str, Entry]:
        if self._entries is None:
            raise ValueError("the model is closed")
        return self._entries


def open_model(
    path_or_buffer: "StrPath | Buffer",
    *,
    base_dir: StrPath | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> StoredModel:
    """Index an `.onnx`, `.ort`, checkpoint or single-tensor `.pb` file, without reading weights.

    External data is looked for beside the file. For a buffer, `base_dir` gives that folder, or
    the path that the buffer was read from.
    """
    return StoredModel(map_source(path_or_buffer), base_dir, limits)


def read_graphs(
    file: Mapped, found: Format, operators: Set[str], limits: Limits
) -> list[tuple[str | None, Graph]]:
    """The main graph and the functions, each with the start of its keys.

    Nodes other than these standard `operators` are passed over. `file` must have been indexed,
    which shows that its nesting is within the limits.
    """
    if found is Format.ORT:
        return outline_ort(file, operators, limits)
    return outline_model(file, operators) if found is Format.ONNX else []
