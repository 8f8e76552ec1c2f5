"""The verdict on one array: its values are read in every way that damage could have left them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import evidence, floats, stretches, widening
from endian.models.damage.judgement import CERTAIN, DAMAGED, OK, Judgement
from endian.models.damage.kinds import Damage, Narrowed, Reversed, Widened
from endian.models.damage.other_readings import other_readings
from endian.models.damage.requirements import RULE, Requirement
from endian.models.damage.tensor_bytes import WINDOWS, Sample, TensorBytes, distinct
from endian.models.damage.widening import numbers, patterns, unit_type

# The share of its lead by which the best reading must beat any that gives other values.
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
    """`row` is how many elements in a row `needs` must see together.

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
    is_other_damage = sampled.verdict == "damaged" and sampled.lead is None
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
        return Judgement("ok", evidence.magnitudes(sample.distinct, unit), lead=-CERTAIN)
    if expect_reversed and unit.kind == "float":
        damage = Reversed(unit.swap_width)
        if floats.is_plainly_healthy(damage.undo(sample.distinct, unit), unit):
            shown = evidence.both_ways(sample, unit, damage)
            return Judgement("damaged", f"{damage}: {shown}", damage, CERTAIN)
    weighed = _weigh(contents, sample, needs)
    if unit.kind == "float":
        # Ones, reversed, are the one fill of denormals that is far commoner as damage.
        is_ones = _is_fill_of_ones(contents, Reversed(unit.swap_width).undo(sample.distinct, unit))
        if is_ones or not floats.are_few_denormals(sample.distinct, unit):
            return weighed
    if weighed.verdict != "damaged" or weighed.damage is None:
        return replace(weighed, doubt=weighed.doubt and "values", needs_support=True)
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
        if needs or reading.lead > 0:
            values = numbers(reading.damage.undo(sample.ordered, unit), unit)
            context += sum(n.weight * (n.holds(values) - (n not in broken)) for n in needs)
            if reading.lead > 0 and _is_sorted(stored) and not _is_sorted(values):
                context -= reading.lead
        if reading.lead + context <= 0 or _applies(reading.damage, contents):
            readings.append(reading._replace(lead=reading.lead + context, context=context))

    own = readings[0]
    best = max(readings, key=lambda reading: reading.lead)
    others = [reading for reading in readings if not np.array_equal(reading.values, best.values)]
    margin = max(OK, _MARGIN * (best.lead - best.context))
    is_clear = all(reading.lead <= best.lead - margin for reading in others)
    shown = evidence.both_ways(sample, unit, best.damage if best.lead > OK else own.damage)
    reasons = "; ".join([shown, *(need.text for need in broken[:1])])
    is_healed = unit.kind == "float" and floats.is_plainly_healthy(best.values, unit)
    if not is_healed and _is_partly_reversed(sample, unit):
        return PARTLY_REVERSED
    if best.lead >= DAMAGED and is_clear and (is_healed or broken or _is_final(best.values, unit)):
        # Kinds that give the same values are one and the same: take the likeliest's name.
        same = (each for each in readings if np.array_equal(each.values, best.values))
        damage = _refined(next(each for each in same if each.lead > 0).damage, contents)
        lead = best.lead if damage == own.damage else None
        return Judgement("damaged", f"{damage}: {reasons}", damage, lead)
    is_symmetric = np.array_equal(own.values, sample.distinct)
    if best.lead > OK:
        lead = None if is_symmetric else own.lead
        text = f"may be {best.damage}: {reasons}"
        is_likely = best.lead >= DAMAGED
        return Judgement("unknown", text, best.damage, lead, doubt="values" if is_likely else None)
    if any(need.weight >= RULE for need in broken):
        return Judgement("unknown", f"wrong either way: {reasons}", doubt="values")
    if is_symmetric:
        return Judgement("ok", "the same when reversed")
    if own.lead > -OK:
        return Judgement("unknown", f"could be either: {reasons}", lead=own.lead)
    return Judgement("ok", shown, lead=own.lead)


def _applies(damage: Reversed | Widened, contents: TensorBytes) -> bool:
    """Whether the whole tensor allows what its sample does."""
    return not isinstance(damage, Widened) or all(
        widening.narrowed(chunk, contents.element, damage.narrow) is not None
        for chunk in contents.chunks()
    )


def _is_final(values: Array, unit: ElementType) -> bool:
    """Whether the repaired `values` would not be called damaged in their turn."""
    return all(reading.lead < DAMAGED for reading in other_readings(values, unit))


def _is_fill_of_ones(contents: TensorBytes, values: Array) -> bool:
    unit = unit_type(contents.element)
    if contents.count < _FILL or values.size > 2 * unit.swap_width:
        return False
    return all(value in (1, -1) for value in numbers(values, unit).tolist())


def _is_sorted(values: Array) -> bool:
    """Whether many values only rise or only fall, as in a table of offsets or a schedule."""
    with np.errstate(invalid="ignore"):
        rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return bool(min(rises, falls) == 0 and max(rises, falls) >= 8)


def _is_partly_reversed(sample: Sample, unit: ElementType) -> bool:
    """Whether the first and the last window disagree beyond doubt. Repair must not touch such."""
    length = sample.ordered.size // WINDOWS // unit.swap_width * unit.swap_width
    if length < 32 * unit.swap_width:
        return False
    leads = []
    for window in sample.ordered[:length], sample.ordered[-length:]:
        values = widening.stored(distinct(patterns(window, unit.swap_width)))
        leads.append(next(other_readings(values, unit)).lead if values.size else 0)
    return min(leads) <= -2 * DAMAGED and max(leads) >= 2 * DAMAGED


def _refined(damage: Reversed | Widened, contents: TensorBytes) -> Damage:
    """A greater width, if that makes a smooth curve of floats and the type's own a jagged one."""
    unit = unit_type(contents.element)
    if contents.element.kind != "float" or damage != Reversed(unit.swap_width):
        return damage
    start = contents.size // 2 // 16 * 16 if contents.size > 4096 else 0
    data = contents.read(start, start + 4096)

    def turns(width: int) -> float:
        """The share of steps at which the curve changes direction, or stands still."""
        with np.errstate(all="ignore"):
            values = numbers(Reversed(width).undo(data, unit), unit).astype(np.float64)
            steps = np.sign(np.diff(values))
        return 1 - float(np.mean(steps[1:] * steps[:-1] > 0))

    widths = [width for width in (4, 8) if width > unit.swap_width]
    if widths and contents.count >= 32 and turns(unit.swap_width) > 0.4:
        return next((Reversed(width) for width in widths if turns(width) < 0.15), damage)
    return damage


def _narrowing(contents: TensorBytes, needs: Sequence[Requirement]) -> Judgement | None:
    """Narrowing a reversed entry keeps its top bytes, which hold nothing but the sign."""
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
