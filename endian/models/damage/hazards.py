"""Find what keeps a file from giving right answers on s390x, other than a damaged tensor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from endian.core.blocks import BlockType
from endian.core.types import ElementType
from endian.models.damage.verdict import TensorPart
from endian.serialization.formats import Format
from endian.serialization.model_set import ModelSet
from endian.serialization.npy.model import NpyData
from endian.serialization.onnx.typed_fields import TypedData
from endian.serialization.reader import StoredModel
from endian.serialization.stored import ExternalData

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
    """A problem with a model file that is not the verdict on a tensor."""

    fault: str
    """The hazard's name. If `doctor --libraries` has a probe for it, that has the same name."""
    tensors: tuple[str, ...]
    text: str
    way_round: str
    """The workaround, or the next step to take."""
    is_damage: bool = False
    """Whether the file itself is wrong. Otherwise this is a warning."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"tensors": list(self.tensors)}


def _is_sparse(part: TensorPart) -> bool:
    is_values = part.is_sparse and not part.is_indices
    return is_values and part.data.element.swap_width > 1 and 0 not in part.data.shape


def _is_typed(part: TensorPart) -> bool:
    at_risk = part.data.element is ElementType.INT32 or part.data.element.kind == "complex"
    return at_risk and isinstance(part.data, TypedData) and bool(part.data.spans)


_COMPARE = "settle it with a healthy copy: add --like ORIGINAL to check, verify or repair"
_FETCH = "get the file again from its source"

SPARSE = Hazard(
    "onnxruntime-sparse",
    (),
    "onnxruntime 1.23 on s390x loads the values of sparse tensors reversed",
    "store them dense with `endian convert IN OUT --densify`, or run the model with "
    "endian.models.Session",
)
GRIDS = Hazard(
    "ggml-grids",
    (),
    "ggml 0.27 on s390x computes wrong values, however the file is converted, for the types "
    + ", ".join(map(str, GRID_TYPES)),
    "use the model in another quantization, such as Q4_K_M, Q3_K_M or IQ4_XS",
)
NEIGHBOURS = Hazard(
    "onnxruntime-save-16-bit",
    (),
    "16-bit tensors are suspect: onnxruntime seems to have saved this file, and its 1.23 on "
    "s390x exchanges their neighbours, which values cannot reveal",
    f"{_COMPARE}. If it was saved there, `endian repair FILE -o OUT --suspect neighbours`",
)
UNREAD = "unread-file"

# Each hazard, under the test for the arrays that it hits.
_KNOWN: dict[Callable[[TensorPart], bool], Hazard] = {
    _is_sparse: SPARSE,
    lambda part: part.data.order == "big" and part.data.element in GRID_TYPES: GRIDS,
    _is_typed: Hazard(
        "onnx-ir-typed",
        (),
        "onnx-ir 1.2 on s390x corrupts INT32 and complex tensors that are kept in typed fields",
        "edit the model on a little-endian host, or first move them to raw_data with "
        "endian.serialization.from_array",
    ),
    lambda part: isinstance(part.data, NpyData) and not part.data.states_order: Hazard(
        "npy-bfloat16",
        (),
        "NumPy records no byte order for bfloat16, so np.load on s390x gives it reversed",
        "read the file with endian.serialization.open_model, or save it as safetensors",
    ),
    lambda part: isinstance(part.data, ExternalData) and part.data.fails_checksum(): Hazard(
        "checksum",
        (),
        "external data does not have the SHA-1 checksum that the model states",
        _FETCH,
        is_damage=True,
    ),
    lambda part: part.judgement.doubt == "stretch": Hazard(
        "partly-reversed",
        (),
        "only some of a tensor's values are reversed, and repair cannot tell exactly which",
        _FETCH,
        is_damage=True,
    ),
    lambda part: part.judgement.doubt in ("values", "table"): Hazard(
        "suspect-values",
        (),
        "some values look damaged, but healthy ones can look the same",
        _COMPARE,
    ),
    lambda part: part.judgement.doubt == "neighbours": NEIGHBOURS,
    lambda part: part.judgement.nans > 0: Hazard(
        "nan-values", (), "some weights are NaN, on any host", _COMPARE
    ),
}


def find_hazards(models: ModelSet, parts: Mapping[str, Sequence[TensorPart]]) -> list[Hazard]:
    """Find the hazards. `parts` holds each model's arrays, under the keys of `models.models`."""
    every = [part for each in parts.values() for part in each]
    found = [
        replace(hazard, tensors=tuple(part.name for part in every if is_hit(part)))
        for is_hit, hazard in _KNOWN.items()
    ]
    for prefix, model in models.models.items():
        found += _mixed_shards(model, parts[prefix])
    unread = (
        Hazard(UNREAD, (), f"{path} was not read: {why}", "check it yourself, or leave it out")
        for path, why in models.unread.items()
    )
    return [*(hazard for hazard in found if hazard.tensors), *unread]


def _mixed_shards(model: StoredModel, parts: Sequence[TensorPart]) -> Iterator[Hazard]:
    if model.format is Format.GGUF:
        yield Hazard(
            "mixed-shards",
            tuple(part.name for part in parts if part.data.order != model.byteorder),
            f"the first shard is {model.byteorder}-endian and others are not, so no host loads it",
            "give them one order with `endian convert IN OUT --byteorder ORDER`",
        )
