"""Combine the evidence on each array of a file into the final verdicts.

A healthy relative counts first, then an array's own values and uses, then the rule that the file's
writer followed, and last what is known about that writer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endian.core.types import ElementType
from endian.models.damage import patches
from endian.models.damage.bit_patterns import numbers, unit_type
from endian.models.damage.from_values import NARROW_INTEGERS
from endian.models.damage.kinds import Narrowed, Neighbours, Reversed
from endian.models.damage.readings import both_ways
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.damage.verdict import DAMAGED, OK, Judgement, TensorPart
from endian.models.damage.writer_rules import (
    EXCHANGED_TYPES,
    RUNTIME_LIMIT,
    SURE,
    RuleEstimate,
    estimate_rule,
)
from endian.serialization.formats import Format
from endian.serialization.onnx.domains import RUNTIME_DOMAIN
from endian.serialization.reader import StoredModel, read_domains

_AS_SAVED = "as onnxruntime 1.23 on s390x saves it"
_SUSPECT = Judgement(
    "unknown", f"may have {Neighbours()}, {_AS_SAVED}", Neighbours(), doubt="neighbours"
)
_EXCHANGED = Judgement("damaged", f"{Neighbours()}, {_AS_SAVED}", Neighbours(), basis="rule")
_ZEROED = Judgement(
    "unknown", f"may have been {Narrowed()}, {_AS_SAVED}", Narrowed(), doubt="values"
)
_MOVED = Judgement("unknown", "out of order if all data was swapped as words", doubt="width")


class WriterInfo(NamedTuple):
    """What a file shows of the program that wrote it."""

    format: Format
    is_runtime: bool
    """Whether the file is an `.onnx` model that onnxruntime saved."""

    @classmethod
    def of(cls, model: StoredModel) -> "WriterInfo":
        return cls(model.format, RUNTIME_DOMAIN in read_domains(model))


def infer(
    parts: Sequence[TensorPart], compared: Mapping[str, Judgement], writer: WriterInfo
) -> tuple[list[TensorPart], str | None]:
    """Return `parts` with their final judgements, and the writer's rule.

    `compared` holds the judgements that come from a healthy relative.
    """
    parts = [_judged(part, compared.get(part.name, part.judgement)) for part in parts]
    cause = estimate_rule(parts, is_ort=writer.format is Format.ORT)
    exchanged = _exchanged(parts, cause, writer)
    floats = [part.judgement for part in parts if part.data.element.kind == "float"]
    has_healthy_floats = all(each.verdict != "damaged" for each in floats) and any(
        map(_is_healthy, floats)
    )
    swaps_by_type = _swaps_by_type(parts, writer)
    ruled = [_judged(part, _by_rule(part, cause)) for part in parts]
    witness = None if swaps_by_type else _witness_of_64_bit_words(ruled)
    may_be_words = not swaps_by_type and (witness is not None or _may_be_words(parts))

    def final(part: TensorPart) -> Judgement:
        found = part.judgement
        if found.basis == "relative":
            return found
        if found.verdict == "damaged":
            return found if swaps_by_type else _with_doubt_of_width(part, witness)
        if may_be_words and _can_move(part, 1):
            return _MOVED
        if part.name in exchanged and found.doubt != "stretch":
            return exchanged[part.name]
        if has_healthy_floats and found.needs_support and found.doubt == "values":
            if found.damage in (None, Reversed(part.data.element.swap_width)):
                return replace(found, doubt="table")
            # Nothing is known to damage integers in these rarer ways and leave floats alone.
            return Judgement("ok", "unusual values, in a file whose floats are healthy")
        return found

    return [_judged(part, final(part)) for part in ruled], cause.rule


def with_moved_bytes(part: TensorPart) -> TensorPart:
    """Make an array of single bytes suspect, as it is if its file was swapped in whole words."""
    is_suspect = part.judgement.basis != "relative" and _can_move(part, 1)
    return _judged(part, _MOVED) if is_suspect else part


def _judged(part: TensorPart, judgement: Judgement) -> TensorPart:
    return part if judgement is part.judgement else replace(part, judgement=judgement)


def _by_rule(part: TensorPart, cause: RuleEstimate) -> Judgement:
    own = part.judgement
    if cause.rule and (own.verdict, own.damage) == ("unknown", Narrowed()):
        # A writer that reverses narrows only integers, so other zeros were always zeros.
        is_safe = part.data.element not in NARROW_INTEGERS
        return Judgement("ok", "the same when reversed") if is_safe else own
    if (odds := cause.odds(part)) is None:
        return own
    if odds <= -OK and (own.verdict == "ok" or own.doubt or cause.rule is None):
        return own
    if -OK < odds < SURE and own.verdict == "unknown":
        return own
    contents = TensorBytes(part.data)
    unit = unit_type(contents.element)
    damage = Reversed(unit.swap_width)
    shown = both_ways(contents.sample(), unit, damage)
    if odds >= SURE:
        company = cause.rule or "the file's other tensors"
        return Judgement("damaged", f"{damage}, like {company}: {shown}", damage, basis="rule")
    if odds > -OK:
        return Judgement("unknown", f"may be {damage}, as others are: {shown}", damage)
    return Judgement("ok", f"outside the rule that reversed {cause.rule}: {shown}")


def _swaps_by_type(parts: Sequence[TensorPart], writer: WriterInfo) -> bool:
    """Return whether the writer is known to swap each type at its own width."""
    if writer.is_runtime or writer.format in (Format.ORT, Format.CHECKPOINT, Format.ADAPTER):
        return True
    # The gguf package leaves BF16 unswapped, and only a tool that knows a block can reverse it.
    damaged = (part.data.element for part in parts if part.judgement.verdict == "damaged")
    telling = (each is ElementType.BFLOAT16 or each.kind == "block" for each in damaged)
    return writer.format is Format.GGUF and any(telling)


def _with_doubt_of_width(part: TensorPart, witness: str | None) -> Judgement:
    """Mark a reversed array that an unknown writer may have swapped in wider words."""
    found, width = part.judgement, part.data.element.swap_width
    if width == 8 or found.damage != Reversed(width):
        return found
    if witness is not None:
        evidence = f"{Reversed(8)}: the values of {witness!r} suggest that width"
        return replace(found, evidence=evidence, damage=Reversed(8), doubt="width")
    if _can_move(part, 2):
        return replace(found, evidence=f"{found.evidence}; the width may be more", doubt="width")
    return replace(found, doubt="pairs") if width == 4 else found


def _witness_of_64_bit_words(parts: Sequence[TensorPart]) -> str | None:
    """Name an array that shows narrower elements to have been swapped as 64-bit words.

    Arrays of 64-bit elements show nothing, since a swap at their own width gives the same bytes.
    """
    damaged = [part for part in parts if part.judgement.verdict == "damaged"]
    for part in damaged:
        if part.data.element.swap_width < 8 and part.judgement.damage == Reversed(8):
            return part.name
    votes = {part.name: _tail_vote(part) for part in damaged}
    return max(votes, key=votes.__getitem__) if sum(votes.values()) > 0 else None


def _tail_vote(part: TensorPart) -> int:
    """Judge the four bytes that follow the last whole 64-bit word of a reversed float array.

    Return 1 if they resemble the other values only as stored, -1 if only when reversed, or else 0.
    """
    element, end = part.data.element, part.size // 8 * 8
    damage = Reversed(element.swap_width)
    has_tail = end > 0 and part.size - end >= 4
    if not has_tail or element.kind != "float" or part.judgement.damage != damage:
        return 0
    contents = TensorBytes(part.data)
    body, tail = contents.read(max(end - 1024, 0), end), contents.read(end, end + 4)
    unit = contents.element
    with np.errstate(all="ignore"):  # Reversed values are often signalling NaNs.
        others, *readings = (
            np.abs(numbers(data, unit).astype(np.float64))
            for data in (damage.undo(body, unit), tail, damage.undo(tail, unit))
        )
    margin = 16 if others.size >= 32 else 256  # A few values say little about the range.
    low, high = others.min(where=others > 0, initial=np.inf) / margin, others.max() * margin
    as_stored, as_reversed = (((v == 0) | ((low <= v) & (v <= high))).all() for v in readings)
    return int(as_stored) - int(as_reversed)


def _may_be_words(parts: Sequence[TensorPart]) -> bool:
    """Return whether swapping all of the file's data as 32-bit words could have done its damage."""
    wide = [part.judgement for part in parts if part.data.element.swap_width >= 4]
    found = {each.damage for each in wide if each.verdict == "damaged" or each.doubt}
    return found == {Reversed(4)} and not any(map(_is_healthy, wide))


def _is_healthy(judgement: Judgement) -> bool:
    return judgement.log_odds is not None and judgement.log_odds <= -DAMAGED / 2


def _can_move(part: TensorPart, width: int) -> bool:
    """Return whether `part` has elements of `width` bytes that a wider swap would reorder."""
    element = part.data.element
    is_narrow = element.kind not in ("string", "block", "bool") and element.swap_width == width
    return is_narrow and part.size >= 4 and not TensorBytes(part.data).is_constant()


def _exchanged(
    parts: Sequence[TensorPart], cause: RuleEstimate, writer: WriterInfo
) -> dict[str, Judgement]:
    """Judge the tensors whose neighbours onnxruntime 1.23 may have exchanged.

    No value reveals that fault. It hits the small tensors of an `.ort` file, and the large ones of
    an `.onnx` file that has no external data.
    """
    affected = [p for p in parts if p.data.element in EXCHANGED_TYPES and not p.is_sparse]
    found = {}
    if cause.runtime_odds > -OK:
        for part in (each for each in affected if each.size < RUNTIME_LIMIT):
            if not patches.changes_anything(part.data, Neighbours()):
                if part.data.element in NARROW_INTEGERS and _holds_only_signs(part):
                    found[part.name] = _ZEROED
            elif part.size > part.data.element.swap_width:  # A single value is simply reversed.
                found[part.name] = _EXCHANGED if cause.runtime_odds >= SURE else _SUSPECT
        return found
    is_one_file = writer.format is Format.ONNX and not any(
        part.data.is_in_other_file for part in parts
    )
    if not (is_one_file and (writer.is_runtime or cause.has_runtime_limit)):
        return {}
    large = (part for part in affected if part.size >= RUNTIME_LIMIT)
    changing = [part for part in large if patches.changes_anything(part.data, Neighbours())]
    # A relative may have shown on which kind of host the file was saved.
    known = {part.judgement.damage for part in changing if part.judgement.basis == "relative"}
    if known == {None}:
        return {}
    return {part.name: _EXCHANGED if known == {Neighbours()} else _SUSPECT for part in changing}


def _holds_only_signs(part: TensorPart) -> bool:
    data = TensorBytes(part.data).read(0, part.size)
    return part.size > 0 and bool(np.isin(data, (0, 255)).all())
