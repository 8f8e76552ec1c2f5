"""Make the edits to a file that undo one array's damage, however the array is stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endian.core.blocks import BlockType
from endian.core.byteorder import reordered
from endian.core.types import Array
from endian.models.damage.bit_patterns import numbers
from endian.models.damage.kinds import Damage, Entries, Widened, undone
from endian.models.damage.tensor_bytes import TensorBytes
from endian.serialization.files.splicing import Edit
from endian.serialization.onnx import typed_fields
from endian.serialization.onnx.typed_fields import TypedData
from endian.serialization.protobuf.varints import count_varints, encode_varints
from endian.serialization.stored import DenseData


class Place(NamedTuple):
    """Where an array's bytes lie. `file` is None for the model's own file."""

    file: Path | None
    start: int
    end: int


def place(data: DenseData) -> Place | None:
    """Return where an array lies, or None for a typed field that is not one plain run of bytes."""
    if (extent := data.extent()) is None:
        return None
    path = extent.file.path if data.is_in_other_file else None
    return Place(path.resolve() if path else None, extent.start, extent.end)


def changes_anything(data: DenseData, damage: Damage) -> bool:
    """Return whether undoing `damage` changes the array. Raise if the values rule it out."""
    changed = (not np.array_equal(*pair) for pair in _before_and_after(data, damage))
    if isinstance(damage, Widened):  # Any one value may rule it out.
        return sum(changed) > 0
    if isinstance(damage, Entries):
        return TensorBytes(data).entries is not None
    return any(changed)


def _before_and_after(data: DenseData, damage: Damage) -> Iterator[tuple[Array, Array]]:
    chunks = data.chunks() if isinstance(data.element, BlockType) else TensorBytes(data).chunks()
    return ((chunk, undone(damage, chunk, data.element)) for chunk in chunks)


def edits(data: DenseData, damage: Damage) -> list[Edit]:
    def repaired() -> Iterator[memoryview]:
        for _, chunk in _before_and_after(data, damage):
            yield reordered(chunk, data.element, "little", data.order).data

    if where := place(data):
        return [Edit(where.start, where.end, where.end - where.start, repaired)]
    assert isinstance(data, TypedData)
    return list(_typed_edits(data, np.concatenate([np.asarray(piece) for piece in repaired()])))


def _typed_edits(data: TypedData, repaired: Array) -> Iterator[Edit]:
    """Yield the edits to a typed field. Each run of the field keeps its number of entries."""
    is_float = typed_fields.entry_type(data.element).kind == "float"
    entries = (
        repaired
        if is_float
        else typed_fields.to_integers(numbers(repaired, data.element), data.element)
    )
    done = 0
    for start, end in data.spans:
        count = end - start if is_float else count_varints(data.file.view(start, end))
        if count:
            run = entries[done : done + count]
            yield Edit.of(start, end, run.tobytes() if is_float else encode_varints(run))
        done += count
