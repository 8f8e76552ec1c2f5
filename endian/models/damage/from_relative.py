"""Judge tensors by a healthy relative of the model: its original, or one tuned differently."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from endian.core.errors import MalformedError
from endian.core.types import ElementType
from endian.models.damage.bit_patterns import numbers
from endian.models.damage.kinds import Damage, Entries, Neighbours, Reversed, fitted, parse
from endian.models.damage.pairing import ONLY_IN_B, Pair, pair_models
from endian.models.damage.relations import IDENTICAL
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.damage.verdict import CERTAIN, Judgement, TensorPart
from endian.progress import Progress
from endian.serialization.model_set import ModelSet
from endian.serialization.stored import storage

_SAMPLE_BYTES = 1 << 14
_FEWEST_VALUES = 16
# How many times nearer to the relative's values one reading must be than the others.
_NEARER = 4


def compare_with_relative(
    parts: Sequence[TensorPart], model: ModelSet, good: ModelSet, progress: Progress
) -> dict[str, Judgement]:
    """Judge those `parts` of `model` that have a counterpart in `good`, by name."""
    dense = {
        p.name: p
        for p in parts
        if not p.is_sparse and p.data.element.kind not in ("string", "bool")
    }
    pairs = pair_models(good.tensors, model.tensors, progress)
    found = {}
    # Merged constants may lead to one tensor, and then equality is the likelier reading.
    for pair in sorted(pairs, key=lambda pair: pair.relation == IDENTICAL):
        part = dense.get(pair.name_in_b) if pair.name_in_b is not None else None
        if part and pair.relation != ONLY_IN_B and (judgement := _judged(part, pair)):
            found[part.name] = judgement
    if not found and any(part.data.element.swap_width > 1 for part in dense.values()):
        raise MalformedError(f"{good.name} is no relative: none of its tensors is like one here")
    return found


def _judged(part: TensorPart, pair: Pair) -> Judgement | None:
    if pair.relation == IDENTICAL:
        return _verdict(part, None, "equal to the relative's")
    damage_name = pair.relation.facts.get("damage", "")
    if part.data.element.swap_width == 1 and not damage_name.startswith("reversed:"):
        return None
    if pair.relation.facts.get("in") == "A" or isinstance(part.judgement.damage, Entries):
        return None
    if damage_name:
        damage = parse(damage_name)
        assert damage is not None
        if damage == Neighbours() and _ends_alike(part, pair):
            return Judgement("unknown", f"{damage}, but for its last value", basis="relative")
        return _verdict(part, fitted(damage, part.data.element), "from the relative's")
    return None if part.judgement.doubt == "stretch" else _nearest(part, pair)


def _ends_alike(part: TensorPart, pair: Pair) -> bool:
    """Return whether an odd last value is intact, which a repair would reverse."""
    width = part.data.element.swap_width
    if not part.size // width % 2 or storage(pair.tensor).is_sparse:
        return False
    ours, theirs = (
        TensorBytes(data).read(part.size - width, part.size)
        for data in (part.data, storage(pair.tensor).values)
    )
    return not np.array_equal(ours[::-1], theirs)


@np.errstate(all="ignore")
def _nearest(part: TensorPart, pair: Pair) -> Judgement | None:
    """Choose the reading that is nearest to the relative's values, if one clearly is.

    Tuning and rounding change weights a little, whereas damage changes them altogether.
    """
    element, entry = part.data.element, storage(pair.tensor)
    if entry.is_sparse or entry.shape != part.shape or not isinstance(element, ElementType):
        return None
    if (element.kind, entry.values.element.kind) != ("float", "float"):
        return None
    data, other = TensorBytes(part.data).read(0, _SAMPLE_BYTES), TensorBytes(entry.values)
    count = data.size // element.swap_width
    if count < _FEWEST_VALUES or other.element.bits < 8:
        return None
    theirs = numbers(other.read(0, other.element.nbytes(count)), other.element).astype(float)

    @cache
    def gap(damage: Damage | None) -> float:
        ours = numbers(damage.undo(data, element) if damage else data, element).astype(float)
        return float(np.median(np.nan_to_num(np.abs(ours - theirs), nan=np.inf)))

    reversal = Reversed(element.swap_width)
    for wider in Reversed(4), Reversed(8):
        if wider.width > reversal.width and gap(wider) < gap(reversal) / _NEARER:
            reversal = wider
    damage, second, _ = sorted([None, reversal, Neighbours()], key=gap)
    if gap(damage) >= gap(second) / _NEARER:
        return None
    return _verdict(part, damage, f"{'and then ' if damage else ''}near to the relative's")


def _verdict(part: TensorPart, damage: Damage | None, how: str) -> Judgement:
    if damage is None:
        log_odds = None if part.judgement.log_odds is None else -CERTAIN
        return Judgement("ok", how, log_odds=log_odds, basis="relative")
    log_odds = CERTAIN if damage == Reversed(part.data.element.swap_width) else None
    return Judgement("damaged", f"{damage}, {how}", damage, log_odds, basis="relative")
