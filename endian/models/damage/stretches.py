"""Read every value of an array, to find reversed stretches that a sample would miss.

A stretch is a run of values that all have a usual size when reversed, while many of them are far
out of range as stored. Healthy weights cost only a minimum and a maximum for each chunk.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import floats
from endian.models.damage.bit_patterns import MANTISSA_BITS, infinity, patterns, stored
from endian.models.damage.kinds import Reversed
from endian.models.damage.readings import other_readings
from endian.models.damage.tensor_bytes import distinct
from endian.models.damage.verdict import DAMAGED, Doubt, Judgement

_FEWEST_OUTLIERS = 6
# Bounds the work on arrays that are full of odd values.
_RUNS_WEIGHED, _VALUES_WEIGHED = 3, 256
# Small enough for the temporary arrays to stay in the CPU's cache.
_STEP = 1 << 18


class Scan(NamedTuple):
    found: Judgement | None
    nans: int


def scan(chunks: Callable[[], Iterable[Array]], unit: ElementType, sampled: Judgement) -> Scan:
    """Look for values that contradict `sampled`, the judgement on a sample of the same bytes."""
    is_reversed = sampled.verdict == "damaged"
    result = _scan(chunks(), unit, is_reversed)
    if result.found and sampled.verdict == "unknown" and not _scan(chunks(), unit, True).found:
        return Scan(None, result.nans)  # No part of it reads better as stored.
    return result


def _scan(chunks: Iterable[Array], unit: ElementType, is_reversed: bool) -> Scan:
    reversal, width = Reversed(unit.swap_width), unit.swap_width
    found, nans, position = None, 0, 0
    for chunk in chunks:
        for start in range(0, chunk.size, _STEP):
            piece = chunk[start : start + _STEP]
            piece = reversal.undo(piece, unit) if is_reversed else piece
            bits = patterns(piece, width)
            if (odd := _outliers(bits, unit)) is not None:
                fits = _usual(patterns(reversal.undo(piece, unit), width), unit)
                here = _stretch(bits, odd, fits, unit, position)
                if unit.kind == "float":
                    is_nan = _sizes(bits, unit) > _size_of(np.inf, unit)
                    nans += int(np.count_nonzero(is_nan))
                    here = here or _stray_values(bits, is_nan, fits, unit, position)
                if here and here.doubt == "stretch":
                    return Scan(here, nans)
                found = found or here
            position += bits.size
    return Scan(found, nans)


def _stretch(
    bits: Array, odd: Array, fits: Array, unit: ElementType, position: int
) -> Judgement | None:
    places = np.flatnonzero(odd & fits)
    if places.size < _FEWEST_OUTLIERS:
        return None
    runs = np.cumsum(~fits, dtype=np.int32)[places]  # Each value that does not fit ends a run.
    counts = np.bincount(runs)
    for run in np.argsort(counts)[::-1][:_RUNS_WEIGHED]:
        if counts[run] < _FEWEST_OUTLIERS:
            break
        inside = places[runs == run]
        values = stored(distinct(bits[inside[0] : inside[-1] + 1][:_VALUES_WEIGHED]))
        is_proof = unit.kind == "float" and not floats.are_few_denormals(values, unit)
        log_odds = next(other_readings(values, unit)).log_odds
        is_fill = values.size <= 2 * unit.swap_width and inside.size >= _VALUES_WEIGHED // 8
        if log_odds >= 2 * DAMAGED or (is_fill and log_odds > DAMAGED / 2):
            doubt: Doubt = "stretch" if is_proof and log_odds >= 2 * DAMAGED else "values"
            text = f"only a part looks reversed, near element {position + inside[0]:,}"
            return Judgement("unknown", text, doubt=doubt, needs_support=not is_proof)
    return None


def _stray_values(
    bits: Array, is_nan: Array, fits: Array, unit: ElementType, position: int
) -> Judgement | None:
    """Report NaNs or huge values that are too few for a stretch, if reversal explains them all."""
    sizes, top = _sizes(bits, unit), infinity(unit) << 1
    usual_nan = bits.dtype.type(top | 1 << MANTISSA_BITS[unit])
    junk = is_nan & (sizes != usual_nan) & (sizes < bits.dtype.type((1 << unit.bits) - 2))
    strays = junk
    if unit is not ElementType.FLOAT16:
        # Masks hold infinity or the largest number, which fit by chance in 16 bits.
        strays = junk | ((sizes > _size_of(2.0**40, unit)) & (sizes < bits.dtype.type(top - 2)))
    if not strays.any() or not fits[strays].all():
        return None
    what = "NaNs" if junk.any() else "huge values"
    text = f"holds {what} that reversal explains, from element {position + np.argmax(strays):,}"
    return Judgement("unknown", text, doubt="stretch" if junk.any() else "values")


def _outliers(bits: Array, unit: ElementType) -> Array | None:
    """Return a mask of the values far outside the range of weights, or None if there are none."""
    sizes, one = _sizes(bits, unit), bits.dtype.type(1)
    if unit.kind == "float" and unit is not ElementType.FLOAT16:
        low, high = _size_of(2.0**-44, unit), _size_of(2.0**24, unit)
    else:
        low, high = one, _limit(unit)
    is_high = sizes.max() > high
    sizes -= one  # Zero wraps around, and so is not low.
    if not is_high and sizes.min() >= low - one:
        return None
    odd: Array = (sizes < low - one) | (sizes + one > high)
    return odd


def _usual(bits: Array, unit: ElementType) -> Array:
    sizes = _sizes(bits, unit)
    if unit.kind != "float" or unit is ElementType.FLOAT16:
        return sizes <= _limit(unit)
    is_inside = (sizes >= _size_of(2.0**-30, unit)) & (sizes <= _size_of(2.0**12, unit))
    usual: Array = is_inside | (sizes == 0)
    return usual


def _sizes(bits: Array, unit: ElementType) -> Array:
    """Return new unsigned integers that sort as the values' magnitudes do."""
    if unit.kind == "float":
        return bits + bits  # This drops the sign.
    if unit.kind == "int":
        return np.minimum(bits, ~bits)
    return bits.copy()


@cache
def _size_of(value: float, unit: ElementType) -> np.unsignedinteger:
    bits = np.array([value], unit.dtype).view(f"u{unit.swap_width}")
    size: np.unsignedinteger = _sizes(bits, unit)[0]
    return size


def _limit(unit: ElementType) -> np.unsignedinteger:
    """Return the largest usual size of the types whose small values are all usual."""
    if unit is ElementType.FLOAT16:
        return _size_of(16, unit)
    limit: np.unsignedinteger = np.dtype(f"u{unit.swap_width}").type(1 << unit.bits - 8)
    return limit
