"""The other ways to read a set of values, with the odds on each and examples for the report."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns, floats, integers
from endian.models.damage.bit_patterns import numbers
from endian.models.damage.kinds import Damage, Reversed, Widened, visible_in_values
from endian.models.damage.tensor_bytes import Sample

# Other kinds of damage are this many bits less likely than reversal at the type's own width.
_RARER_KIND = 6.0


class OtherReading(NamedTuple):
    log_odds: float
    """The log odds on this reading, against the stored one."""
    damage: Reversed | Widened
    values: Array
    context: float = 0.0
    """The part of `log_odds` that does not come from the values."""


def other_readings(
    data: Array, unit: ElementType, *, every: bool = False
) -> Iterator[OtherReading]:
    """Yield the readings of the distinct values in `data`, starting with plain reversal.

    If the stored values are beyond suspicion, that is the only one, unless `every` is set.
    """
    readings: dict[ElementType, floats.Reading] = {}
    for index, damage in enumerate(visible_in_values(unit)):
        # Before widening, the two readings are weighed as the narrow type that they were.
        if isinstance(damage, Widened):
            kind, before = damage.narrow, bit_patterns.narrowed(data, unit, damage.narrow)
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
            log_odds = floats.log_odds(readings[kind], floats.reading(after, kind), count)
            is_settled = readings[unit].is_ordinary
        else:
            stored = numbers(before, kind)
            log_odds = integers.log_odds(stored, numbers(after, kind), reversal.width)
            is_settled = int(stored.min()) >= -128 and int(stored.max()) < 256
        values = after if kind is unit else bit_patterns.widened(after, kind, unit)
        if index > 0:
            log_odds -= _RARER_KIND
        yield OtherReading(log_odds, damage, values)
        if is_settled and not every:
            return


_SHOWN = 3


def both_ways(sample: Sample, unit: ElementType, damage: Damage) -> str:
    """Show the first few values that undoing `damage` would change, before and after."""
    before = after = sample.ordered
    for data in sample.ordered, sample.distinct:
        rows = data.reshape(-1, unit.swap_width)
        undone = damage.undo(data, unit).reshape(rows.shape)
        if (changed := np.flatnonzero((rows != undone).any(axis=1))[:_SHOWN]).size:
            before, after = rows[changed].reshape(-1), undone[changed].reshape(-1)
            break
    return f"stored {_listed(before, unit)}; reversed {_listed(after, unit)}"


def magnitudes(data: Array, unit: ElementType) -> str:
    with np.errstate(invalid="ignore"):
        sizes = np.sort(np.abs(numbers(data, unit)))
    return f"magnitudes cluster around {float(sizes[sizes.size // 2]):.2g}"


def _listed(data: Array, unit: ElementType) -> str:
    values = numbers(data[: _SHOWN * unit.swap_width], unit).tolist()
    return ", ".join(f"{value:.3g}" if unit.kind == "float" else str(value) for value in values)
