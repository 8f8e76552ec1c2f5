"""The other ways to read a set of values, each with the odds on it from the values alone."""

from collections.abc import Iterator
from typing import NamedTuple

from endian.core.types import Array, ElementType
from endian.models.damage import floats, integers, widening
from endian.models.damage.kinds import Reversed, Widened, visible_in_values
from endian.models.damage.widening import numbers

# In bits. Reversal at the type's own width is by far the commonest fault.
_RARER_KIND = 6.0


class OtherReading(NamedTuple):
    lead: float
    """By how many bits it is likelier than the stored reading."""
    damage: Reversed | Widened
    values: Array
    context: float = 0.0
    """The part of `lead` that does not come from the values."""


def other_readings(
    data: Array, unit: ElementType, *, every: bool = False
) -> Iterator[OtherReading]:
    """For the distinct values in the bytes `data`. The first is always the plain reversal.

    Unless `every` is set, it is the only one where the stored values are beyond suspicion.
    """
    readings: dict[ElementType, floats.Reading] = {}
    for index, damage in enumerate(visible_in_values(unit)):
        # Before widening, the two readings are weighed as the narrow type that they were.
        if isinstance(damage, Widened):
            kind, before = damage.narrow, widening.narrowed(data, unit, damage.narrow)
            if before is None:
                continue
            reversal = Reversed(kind.swap_width)
        else:
            kind, before, reversal = unit, data, damage
        after = reversal.undo(before, kind)
        if unit.kind == "float":
            if kind not in readings:
                readings[kind] = floats.reading(before, kind)
            count = before.size // kind.swap_width
            lead = floats.lead(readings[kind], floats.reading(after, kind), count)
            is_settled = readings[unit].is_ordinary
        else:
            stored = numbers(before, kind)
            lead = integers.lead(stored, numbers(after, kind), reversal.width)
            is_settled = int(stored.min()) >= -128 and int(stored.max()) < 256
        values = after if kind is unit else widening.widened(after, kind, unit)
        yield OtherReading(lead - _RARER_KIND * bool(index), damage, values)
        if is_settled and not every:
            return
