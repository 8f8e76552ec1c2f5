"""Values as a person can compare them."""

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage.kinds import Damage
from endian.models.damage.tensor_bytes import Sample
from endian.models.damage.widening import numbers

_SHOWN = 3


def both_ways(sample: Sample, unit: ElementType, damage: Damage) -> str:
    """The first few values that undoing `damage` would change, before and after."""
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
