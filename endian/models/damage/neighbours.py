"""The tensors whose neighbours onnxruntime 1.23 may have exchanged, which no value can reveal.

On s390x it swaps some types at the width of their typed field, which is twice their own. That hits
the small tensors of an `.ort` file, and the large ones of an `.onnx` file with no external data.
"""

from collections.abc import Sequence

import numpy as np

from endian.core.types import ElementType
from endian.models.damage import patches
from endian.models.damage.judging import NARROW_INTEGERS, Judgement
from endian.models.damage.kinds import Narrowed, Neighbours
from endian.models.damage.parts import Part
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.hazards import Hazard

# In bytes. Larger tensors take another path through the runtime.
RUNTIME_LIMIT = 128
AFFECTED = frozenset([ElementType.FLOAT16, ElementType.BFLOAT16, *NARROW_INTEGERS])

_WRITER = "onnxruntime 1.23 on s390x"
_SUSPECT = Judgement("unknown", f"may have {Neighbours()}, as {_WRITER} saves it", Neighbours())
_EXCHANGED = Judgement(
    "damaged", f"{Neighbours()}, as {_WRITER} saves it", Neighbours(), is_inferred=True
)
_ZEROED = Judgement("unknown", f"may have been {Narrowed()}, as {_WRITER} saves it", Narrowed())


def mark_small(parts: Sequence[Part], *, is_certain: bool) -> None:
    """For an `.ort` file that the runtime seems to have damaged."""
    for part in filter(_is_open, parts):
        if part.size >= RUNTIME_LIMIT:
            continue
        if patches.changes_anything(part.data, Neighbours()):
            if part.size > part.data.element.swap_width:  # A single value is simply reversed.
                part.judgement = _EXCHANGED if is_certain else _SUSPECT
        elif part.data.element in NARROW_INTEGERS and _holds_only_signs(part):
            part.judgement = _ZEROED


def mark_large(parts: Sequence[Part]) -> None:
    """For an `.onnx` file that the runtime saved, on some host. A relative may have shown which."""
    large = [p for p in parts if p.data.element in AFFECTED and p.size >= RUNTIME_LIMIT]
    changing = [p for p in large if patches.changes_anything(p.data, Neighbours())]
    known = {part.judgement.damage for part in changing if part.judgement.is_compared}
    for part in filter(_is_open, changing if known != {None} else ()):
        part.judgement = _EXCHANGED if known == {Neighbours()} else _SUSPECT


def suspects(parts: Sequence[Part]) -> list[Hazard]:
    if not (names := tuple(part.name for part in parts if is_suspect(part.judgement))):
        return []
    text = (
        "16-bit tensors are suspect: onnxruntime seems to have saved this file, and its 1.23 on "
        "s390x exchanges their neighbours, which values cannot reveal"
    )
    way_round = (
        "if it was saved there, `endian repair FILE -o OUT --like ORIGINAL`, or without an "
        "original `--suspect neighbours`"
    )
    return [Hazard("onnxruntime-save-16-bit", names, text, way_round)]


def is_suspect(judgement: Judgement) -> bool:
    return judgement is _SUSPECT


def _is_open(part: Part) -> bool:
    is_settled = part.judgement.verdict == "damaged" or part.judgement.is_compared
    return part.data.element in AFFECTED and not (is_settled or part.is_sparse)


def _holds_only_signs(part: Part) -> bool:
    return part.size > 0 and bool(
        np.isin(TensorBytes(part.data).read(0, part.size), (0, 255)).all()
    )
