"""What is valid in a file, but keeps a library from reading it rightly, mostly on s390x."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from endian.core.blocks import BlockType
from endian.core.types import ElementType
from endian.serialization.onnx.typed_data import TypedData
from endian.serialization.reader import StoredModel
from endian.serialization.stored import Entry, storage

# ggml keeps these types' tables as 32- and 64-bit numbers, and reads them byte by byte. No order of
# a file's bytes makes up for that.
GRID_TYPES = (
    BlockType.IQ1_S,
    BlockType.IQ1_M,
    BlockType.IQ2_XXS,
    BlockType.IQ2_XS,
    BlockType.IQ2_S,
    BlockType.IQ3_XXS,
    BlockType.IQ3_S,
)


@dataclass(frozen=True)
class Hazard:
    fault: str
    """Its name. If `doctor --libraries` can probe an installation for it, the probe has it too."""
    tensors: tuple[str, ...]
    text: str
    way_round: str

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"tensors": list(self.tensors)}


def _is_sparse(entry: Entry) -> bool:
    return entry.is_sparse and entry.values.element.swap_width > 1 and 0 not in entry.values.shape


def _is_typed(entry: Entry) -> bool:
    element = entry.values.element
    at_risk = element is ElementType.INT32 or element.kind == "complex"
    return at_risk and isinstance(entry.values, TypedData) and bool(entry.values.spans)


def _has_grid(entry: Entry) -> bool:
    return entry.values.order == "big" and entry.values.element in GRID_TYPES


_KNOWN: list[tuple[Callable[[Entry], bool], str, str, str]] = [
    (
        _is_sparse,
        "onnxruntime-sparse",
        "onnxruntime 1.23 on s390x loads the values of sparse tensors reversed",
        "store them dense with `endian convert IN OUT --densify`, or run the model with "
        "endian.models.Session",
    ),
    (
        _is_typed,
        "onnx-ir-typed",
        "onnx-ir 1.2 on s390x corrupts INT32 and complex tensors that are kept in typed fields",
        "edit the model on a little-endian host, or first move them to raw_data with "
        "endian.serialization.from_array",
    ),
    (
        _has_grid,
        "ggml-grids",
        "ggml 0.27 on s390x computes wrong values, however the file is converted, for the types "
        + ", ".join(map(str, GRID_TYPES)),
        "use the model in another quantization, such as Q4_K_M, Q3_K_M or IQ4_XS",
    ),
]


def hazards(model: StoredModel) -> list[Hazard]:
    mixed = (
        lambda entry: entry.values.order != model.byteorder,
        "mixed-shards",
        f"the first shard is {model.byteorder}-endian and others are not, so no host loads it",
        "give them one order with `endian convert IN OUT --byteorder ORDER`",
    )
    entries = {key: storage(tensor) for key, tensor in model.items()}
    found = []
    for is_hit, fault, text, way_round in [*_KNOWN, mixed]:
        if keys := tuple(key for key, entry in entries.items() if is_hit(entry)):
            found.append(Hazard(fault, keys, text, way_round))
    return found
