"""Estimate how much likelier one reading of a set of integers is than another.

Most integers in a model are far smaller than their type allows, and reversal moves their few bits
to the top. Large values alone prove nothing: hashes and seeds are large both ways, and flags,
bounds and multiples of 256 are made by people.
"""

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns, floats

# A bit of magnitude is worth this much as evidence, since a tensor's values are not independent.
_WEIGHT = 0.3
_MOST_FOR_IMPLAUSIBLE = 10.0
# Undoing a reversal of each width must shorten the values by this many bits on average.
_LEAST_GAIN = {2: 3.0, 4: 9.0, 8: 18.0}
# In 64 bits, these are 1, 2, 4 and 8 reversed far more often than they are flags.
_NOT_FLAGS = frozenset(1 << bit for bit in range(56, 60))
# A type's limits mean "to the end" and "to the start", and count as numbers of so many bits.
_LIMIT_LENGTH = 8.0
_COMMONER = 4.0


def log_odds(stored: Array, other: Array, width: int) -> float:
    """Return the log odds on `other`, which holds the distinct values `stored` reversed."""
    values, largest = stored.tolist(), int(np.iinfo(stored.dtype).max)
    if all(abs(value) == largest for value in values):
        return -_MOST_FOR_IMPLAUSIBLE  # "To the end", which is far commoner than -129.
    if stored.itemsize > 2 and other.tolist() == [-largest - 1]:
        return -_COMMONER  # 128, or "to the start" reversed.
    gains = _lengths(stored) - _lengths(other)
    total = float(gains.sum())
    if total <= 0:
        return total if -total >= gains.size * _LEAST_GAIN[width] / 2 else 0
    ordinary = np.array([not _is_flag_or_bound(value, 8 * stored.itemsize) for value in values])
    evidence = _WEIGHT * float(gains[ordinary].sum())
    if total < gains.size * _LEAST_GAIN[width] or _is_deliberate(stored, width):
        return min(evidence, _MOST_FOR_IMPLAUSIBLE)
    return evidence


def _lengths(values: Array) -> Array:
    lengths: Array = np.log2(np.abs(values.astype(np.float64)) + 1)
    if values.dtype.kind == "i" and values.itemsize > 2:
        limits = np.iinfo(values.dtype)
        lengths[(values == limits.max) | (values <= -limits.max)] = _LIMIT_LENGTH
    return lengths


def _is_flag_or_bound(value: int, bits: int) -> bool:
    """Return whether `value` is a single bit, a byte mask, or a mask of low or high bits."""
    if value in _NOT_FLAGS:
        return False
    size = abs(value)
    is_byte = size % 255 == 0 and _is_power(size // 255)
    return is_byte or any(map(_is_power, (size, size + 1, (1 << bits) - size)))


def _is_power(value: int) -> bool:
    return value & value - 1 == 0


def _is_deliberate(stored: Array, width: int) -> bool:
    """Return whether there is a common reason, other than reversal, for such values."""
    values = stored.tolist()
    if stored.itemsize > 2:
        as_float = ElementType.FLOAT if stored.itemsize == 4 else ElementType.DOUBLE
        if floats.reading(bit_patterns.stored(stored), as_float).is_compact:
            return True
    if len(values) > 2 and all(map(_is_power, map(abs, values))):
        return True
    if width > 2:
        return False
    # Sizes, offsets and 8-bit samples scaled up look just like small 16-bit values reversed.
    if len({value % 256 for value in values}) == 1:
        return True
    # Only reversal sets the top bit as often as the others.
    return 5 * sum(bool(value & 0x8000) for value in values) < len(values)
