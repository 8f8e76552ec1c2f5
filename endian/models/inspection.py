"""List a model's metadata and its tensors, with their types, shapes and digests."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

from endian.core.blocks import StoredType
from endian.core.byteorder import ByteOrder
from endian.core.errors import EndianError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape
from endian.models.digests import stored_digest
from endian.progress import Progress, counted, silent
from endian.serialization.formats import Format, Source
from endian.serialization.model_set import open_models
from endian.serialization.stored import StoredTensor, storage


@dataclass(frozen=True)
class TensorSummary:
    """One tensor of an `Inspection`."""

    name: str
    type: StoredType
    shape: Shape
    storage: str
    sha256: str | None
    error: str | None = None
    """Why the tensor could not be read."""

    def as_json(self) -> dict[str, Any]:
        described = vars(self) | {"type": self.type.name, "shape": list(self.shape)}
        return {key: value for key, value in described.items() if value or key != "error"}


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`."""

    file: str
    format: Format
    """For a folder, this and `byteorder` are those of its main model."""
    byteorder: ByteOrder
    metadata: dict[str, Any]
    tensors: list[TensorSummary]
    unread: dict[str, str]
    """The files of a folder that may hold weights but were not read, each with the reason."""

    @property
    def ok(self) -> bool:
        """Whether every tensor could be read."""
        return not any(tensor.error for tensor in self.tensors)

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "ok": self.ok,
            "format": self.format.value,
            "byteorder": self.byteorder,
            "metadata": finite(self.metadata),
            "tensors": [tensor.as_json() for tensor in self.tensors],
            "unread": self.unread,
        }


def inspect(
    source: Source, *, limits: Limits = DEFAULT_LIMITS, progress: Progress = silent
) -> Inspection:
    """Describe every tensor of a file, a buffer or a whole folder."""
    found = open_models(source, limits)
    tensors = list(map(_summary, counted(found.tensors.values(), "reading tensor", progress)))
    metadata = {
        prefix + key: value
        for prefix, model in found.models.items()
        for key, value in model.metadata.items()
    }
    main, unread = next(iter(found.models.values())), {str(p): w for p, w in found.unread.items()}
    return Inspection(found.name, main.format, main.byteorder, metadata, tensors, unread)


def _summary(tensor: StoredTensor) -> TensorSummary:
    entry = storage(tensor)
    form = "sparse" if entry.is_sparse else entry.values.form
    try:
        return TensorSummary(tensor.name, tensor.type, tensor.shape, form, stored_digest(tensor))
    except EndianError as error:  # The other tensors are still worth listing.
        return TensorSummary(tensor.name, tensor.type, tensor.shape, form, None, str(error))


def finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with text."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [finite(each) for each in value]
    return str(value) if isinstance(value, float) and not isfinite(value) else value
