"""What is valid in a file, but hits a known fault of a library on s390x."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from endian.core.types import ElementType
from endian.serialization.onnx.typed_data import TypedData
from endian.serialization.stored import Entry, StoredTensor, storage


@dataclass(frozen=True)
class Hazard:
    fault: str
    """The name of the probe that tells whether an installation has the fault."""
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
]


def hazards(tensors: Mapping[str, StoredTensor]) -> list[Hazard]:
    found = []
    for is_hit, fault, text, way_round in _KNOWN:
        if keys := tuple(key for key, tensor in tensors.items() if is_hit(storage(tensor))):
            found.append(Hazard(fault, keys, text, way_round))
    return found
