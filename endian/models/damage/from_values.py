"""Judge one array by reading its values in every way that damage could have left them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns, floats, stretches
from endian.models.damage.bit_patterns import numbers, patterns, unit_type
from endian.models.damage.from_graph import RULE, Requirement
from endian.models.damage.kinds import Damage, Narrowed, Reversed, Widened
from endian.models.damage.readings import both_ways, magnitudes, other_readings
from endian.models.damage.tensor_bytes import WINDOWS, Sample, TensorBytes, distinct
from endian.models.damage.verdict import CERTAIN, DAMAGED, OK, Judgement

# The share of its odds by which the best reading must beat any that gives other values.
_MARGIN = 0.15
# A large tensor that holds nothing but ones is common, and one that holds any other constant not.
_FILL, _FILL_OF_ONES = 16, 10.0
# The sample sees all of a smaller array.
_FEWEST_TO_SCAN = 16

# These have wider entries in their typed fields.
NARROW_INTEGERS = (ElementType.INT16, ElementType.UINT16, ElementType.UINT32)


def judge(
    contents: TensorBytes,
    needs: Sequence[Requirement] = (),
    row: int = 1,
    *,
    expect_reversed: bool = False,
) -> Judgement:
    """Judge an array. `row` is how many consecutive elements `needs` must see together.

    With `expect_reversed`, floats that are plainly healthy once reversed get no other reading.
    """
    element = contents.element
    if contents.entries:
        field = element.field
        text = f"{contents.entries}: those of {field} fit {element} only when reversed"
        return Judgement("damaged", text, contents.entries)
    if not contents.count:
        return Judgement("ok", "empty")
    if element.swap_width == 1:
        if element.bits == 8 and element.kind != "bool" and len(contents.shape) > 1:
            return _narrowing(contents, ()) or NO_ORDER
        return NO_ORDER
    sample = contents.sample(row)
    if sample.distinct.size <= element.swap_width and (found := _narrowing(contents, needs)):
        return found
    if not sample.distinct.size:
        return Judgement("ok", "all zeros, the same when reversed")
    unit = unit_type(element)
    sampled = _judge_sample(contents, sample, needs, expect_reversed)
    is_other_damage = sampled.verdict == "damaged" and sampled.log_odds is None
    if contents.count < _FEWEST_TO_SCAN or is_other_damage:
        return sampled
    found, nans = stretches.scan(contents.chunks, unit, sampled)
    if found and (found.doubt == "stretch" or sampled.verdict != "damaged"):
        return found
    return replace(sampled, nans=nans) if nans else sampled


def _judge_sample(
    contents: TensorBytes, sample: Sample, needs: Sequence[Requirement], expect_reversed: bool
) -> Judgement:
    unit = unit_type(contents.element)
    if unit.kind == "float" and floats.is_plainly_healthy(sample.distinct, unit):
        return Judgement("ok", magnitudes(sample.distinct, unit), log_odds=-CERTAIN)
    if expect_reversed and unit.kind == "float":
        damage = Reversed(unit.swap_width)
        if floats.is_plainly_healthy(damage.undo(sample.distinct, unit), unit):
            shown, refined = both_ways(sample, unit, damage), _refined(damage, contents)
            log_odds = CERTAIN if refined == damage else None
            return Judgement("damaged", f"{refined}: {shown}", refined, log_odds)
    weighed = _weigh(contents, sample, needs)
    if unit.kind == "float":
        # Ones, reversed, are the one fill of denormals that is far commoner as damage.
        is_ones = _is_fill_of_ones(contents, Reversed(unit.swap_width).undo(sample.distinct, unit))
        if is_ones or not floats.are_few_denormals(sample.distinct, unit):
            return weighed
    if weighed.verdict != "damaged" or weighed.damage is None:
        return replace(weighed, doubt="values" if weighed.doubt else None, needs_support=True)
    if unit.kind != "float":
        values = numbers(sample.ordered, unit)
        undone = numbers(weighed.damage.undo(sample.ordered, unit), unit)
        if any(need.holds(undone) and not need.holds(values) for need in needs):
            return weighed
    text = f"may be {weighed.evidence}"
    return replace(weighed, verdict="unknown", evidence=text, doubt="values", needs_support=True)


NO_ORDER = Judgement("ok", "has no byte order")
PARTLY_REVERSED = Judgement(
    "unknown", "some parts look reversed, and others do not", doubt="stretch"
)


def _weigh(contents: TensorBytes, sample: Sample, needs: Sequence[Requirement]) -> Judgement:
    unit = unit_type(contents.element)
    stored = numbers(sample.ordered, unit)
    broken = [need for need in needs if not need.holds(stored)]
    readings = []
    for reading in other_readings(sample.distinct, unit, every=bool(broken)):
        context = _FILL_OF_ONES if _is_fill_of_ones(contents, reading.values) else 0.0
        if needs or reading.log_odds > 0:
            values = numbers(reading.damage.undo(sample.ordered, unit), unit)
            context += sum(need.weight for need in needs if need.holds(values))
            context -= sum(need.weight for need in needs if need not in broken)
            if reading.log_odds > 0 and _is_sorted(stored) and not _is_sorted(values):
                context -= reading.log_odds
        if reading.log_odds + context <= 0 or _applies(reading.damage, contents):
            readings.append(reading._replace(log_odds=reading.log_odds + context, context=context))

    own = readings[0]
    best = max(readings, key=lambda reading: reading.log_odds)
    others = [reading for reading in readings if not np.array_equal(reading.values, best.values)]
    margin = max(OK, _MARGIN * (best.log_odds - best.context))
    is_clear = all(reading.log_odds <= best.log_odds - margin for reading in others)
    shown = both_ways(sample, unit, best.damage if best.log_odds > OK else own.damage)
    reasons = f"{shown}; {broken[0].text}" if broken else shown
    is_healed = unit.kind == "float" and floats.is_plainly_healthy(best.values, unit)
    if not is_healed and _is_partly_reversed(sample, unit):
        return PARTLY_REVERSED
    if (
        best.log_odds >= DAMAGED
        and is_clear
        and (is_healed or broken or _is_final(best.values, unit))
    ):
        # Kinds that give the same values are one and the same: take the likeliest's name.
        same = (each for each in readings if np.array_equal(each.values, best.values))
        damage = _refined(next(each for each in same if each.log_odds > 0).damage, contents)
        log_odds = best.log_odds if damage == own.damage else None
        return Judgement("damaged", f"{damage}: {reasons}", damage, log_odds)
    is_symmetric = np.array_equal(own.values, sample.distinct)
    if best.log_odds > OK:
        log_odds = None if is_symmetric else own.log_odds
        text = f"may be {best.damage}: {reasons}"
        is_likely = best.log_odds >= DAMAGED
        return Judgement(
            "unknown", text, best.damage, log_odds, doubt="values" if is_likely else None
        )
    if any(need.weight >= RULE for need in broken):
        return Judgement("unknown", f"wrong either way: {reasons}", doubt="values")
    if is_symmetric:
        return Judgement("ok", "the same when reversed")
    if own.log_odds > -OK:
        return Judgement("unknown", f"could be either: {reasons}", log_odds=own.log_odds)
    return Judgement("ok", shown, log_odds=own.log_odds)


def _applies(damage: Reversed | Widened, contents: TensorBytes) -> bool:
    """Return whether `damage`, which fits the sample, is possible for the whole tensor too."""
    return not isinstance(damage, Widened) or all(
        bit_patterns.narrowed(chunk, contents.element, damage.narrow) is not None
        for chunk in contents.chunks()
    )


def _is_final(values: Array, unit: ElementType) -> bool:
    """Return whether the repaired `values` would not be called damaged in their turn."""
    return all(reading.log_odds < DAMAGED for reading in other_readings(values, unit))


def _is_fill_of_ones(contents: TensorBytes, values: Array) -> bool:
    unit = unit_type(contents.element)
    if contents.count < _FILL or values.size > 2 * unit.swap_width:
        return False
    return all(value in (1, -1) for value in numbers(values, unit).tolist())


def _is_sorted(values: Array) -> bool:
    """Return whether many values only rise or only fall, as in a table of offsets or a schedule."""
    with np.errstate(invalid="ignore"):
        rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return bool(min(rises, falls) == 0 and max(rises, falls) >= 8)


def _is_partly_reversed(sample: Sample, unit: ElementType) -> bool:
    """Return whether the sample's first and last windows clearly disagree about reversal."""
    length = sample.ordered.size // WINDOWS // unit.swap_width * unit.swap_width
    if length < 32 * unit.swap_width:
        return False
    all_odds = []
    for window in sample.ordered[:length], sample.ordered[-length:]:
        values = bit_patterns.stored(distinct(patterns(window, unit.swap_width)))
        all_odds.append(next(other_readings(values, unit)).log_odds if values.size else 0)
    return min(all_odds) <= -2 * DAMAGED and max(all_odds) >= 2 * DAMAGED


def _refined(damage: Reversed | Widened, contents: TensorBytes) -> Damage:
    """Return a wider reversal if only that makes the floats a smooth curve, or else `damage`."""
    unit = contents.element
    if unit.kind != "float" or contents.count < 32 or damage != Reversed(unit.swap_width):
        return damage
    start = contents.size // 2 // 16 * 16 if contents.size > 4096 else 0
    data = contents.read(start, start + 4096)

    def turns(width: int) -> float:
        """Return the share of steps at which the curve changes direction, or stands still."""
        with np.errstate(all="ignore"):
            values = numbers(Reversed(width).undo(data, unit), unit).astype(np.float64)
            steps = np.sign(np.diff(values))
        return 1 - float(np.mean(steps[1:] * steps[:-1] > 0))

    for width in 4, 8:
        if width > unit.swap_width and turns(width) < 0.15 and turns(unit.swap_width) > 0.4:
            return Reversed(width)
    return damage


def _narrowing(contents: TensorBytes, needs: Sequence[Requirement]) -> Judgement | None:
    """Judge an array that holds only sign bits, which narrowing leaves of reversed entries."""
    element = contents.element
    least = 2 if element in NARROW_INTEGERS or needs else 32
    if contents.count < least or (element.bits > 16 and element not in NARROW_INTEGERS):
        return None
    for chunk in contents.chunks():
        bits = patterns(chunk, element.swap_width)
        rest = ~bits[bits != 0] if element.kind == "int" else bits
        if rest.any():
            return None
    values = numbers(contents.read(0, 4096), element)
    seen = "only 0 and -1" if values.any() else "all zeros"
    if len(values) == contents.count and (broken := [n for n in needs if not n.holds(values)]):
        text = f"{Narrowed()}, and the values are lost: {seen}; {broken[0].text}"
        return Judgement("damaged", text, Narrowed())
    return Judgement("unknown", f"{seen}: if it was {Narrowed()}, the values are lost", Narrowed())
