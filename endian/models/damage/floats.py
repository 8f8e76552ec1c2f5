"""Estimate how likely a set of floats is to be what someone meant to store.

The measure is a cost in bits, which is -log2 of the probability under a model of real tensors.
Their magnitudes cluster within a few powers of two, seldom far from 1, and their last bits are
either noise or zero. Reversal turns that noise into the exponent, or those zeros into a denormal.
It maps bit patterns one to one, so the difference of two costs is the log odds between two
readings.
"""

import math
from dataclasses import dataclass

import numpy as np

from endian.core.types import Array, ElementType
from endian.models.damage.bit_patterns import MANTISSA_BITS, infinity, numbers, patterns

# Up to this many values may be unrelated constants, each chosen by a person.
_FEW = 8
_SPECIAL_COST = 7.0
# A tensor of random bits, or of magnitudes from all over the range, is rare but does occur.
_NOISE_COST = 16.0
_OUTLIERS = 0.05
# Powers of two: where the middle magnitude of most tensors lies, and of nearly all.
_USUAL = (-12.0, 8.0)
_POSSIBLE = (-44.0, 34.0)
_WIDEST_SPREAD = 10.0
_ORDINARY_RANGE = 12.0
# A near tie in every value adds up over many values, but only to the error of the model.
_DOUBT_PER_VALUE = 0.5
_MOST_FOR_IMPLAUSIBLE = 10.0


@dataclass(frozen=True)
class Reading:
    cost: float
    is_plausible: bool
    """Whether the values look like a real tensor, and not just more so than another reading."""
    is_compact: bool = False
    """Whether all the magnitudes lie close together, at a usual size."""
    is_doublings: bool = False

    @property
    def is_ordinary(self) -> bool:
        """Whether the values are so like a real tensor's that no odds should count against them."""
        return self.is_compact or self.is_doublings


def log_odds(stored: Reading, other: Reading, count: int) -> float:
    """Return the log odds on the reading `other`, against `stored`, of `count` distinct values."""
    gain = stored.cost - other.cost
    gain = math.copysign(max(abs(gain) - _DOUBT_PER_VALUE * (count - 1), 0), gain)
    if stored.is_compact and not other.is_plausible:
        return min(gain, -_MOST_FOR_IMPLAUSIBLE)
    if other.is_ordinary and not stored.is_plausible:
        gain = max(gain, 0)
    is_convincing = other.is_plausible and not stored.is_ordinary
    return gain if is_convincing else min(gain, _MOST_FOR_IMPLAUSIBLE)


def is_plainly_healthy(data: Array, element: ElementType) -> bool:
    """Apply a quick test that ordinary weights pass, and that damaged ones do not."""
    width = element.swap_width
    # Values whose lowest byte is always zero may have been widened from reversed ones.
    if data.size < (64 if width == 2 else 32) * width or not data[::width].any():
        return False
    bits = patterns(data, width)
    exponents = bits << bits.dtype.type(1) >> bits.dtype.type(MANTISSA_BITS[element] + 1)
    exponents.sort()
    skipped, bias = exponents.size // 32, _bias(element)
    low, high = int(exponents[skipped]) - bias, int(exponents[-1 - skipped]) - bias
    widest = 9 if element is ElementType.FLOAT16 else 16  # FLOAT16 has only 32 exponents.
    return high - low <= widest and max(_POSSIBLE[0], -bias) < low and high <= _POSSIBLE[1]


def are_few_denormals(data: Array, element: ElementType) -> bool:
    """Return whether the distinct values in `data` are denormals that underflow could have left.

    One or two, or the very smallest, can look like short numbers reversed: 9e-44 has the bytes of
    2.0. More of them do not, since their low bytes would have to agree by chance.
    """
    bits = patterns(data, element.swap_width)
    largest = int((bits + bits).max(initial=0)) >> 1
    is_denormal = largest < 1 << MANTISSA_BITS[element]
    return is_denormal and (bits.size <= 2 or largest < 256)


def reading(data: Array, element: ElementType) -> Reading:
    """Weigh the distinct, non-zero values in the bytes `data`."""
    bits = patterns(data, element.swap_width).astype(np.uint64)
    mantissa, top = MANTISSA_BITS[element], infinity(element)
    magnitudes = bits & np.uint64((1 << element.bits - 1) - 1)
    is_finite = (magnitudes != 0) & (magnitudes < np.uint64(top - 1))
    # Masks and bounds hold -0, the largest number, infinity or the usual NaN. Other NaNs are junk.
    specials = (0, top - 1, top, top | 1 << mantissa - 1)
    junk = sum(each not in specials for each in magnitudes[~is_finite].tolist())
    finite = magnitudes[is_finite]
    cost = junk * (element.bits + 4) + (bits.size - finite.size - junk) * _SPECIAL_COST
    if not finite.size:
        return Reading(cost, not junk)

    exponents = finite >> np.uint64(mantissa)
    digits = finite & np.uint64((1 << mantissa) - 1)
    digits |= (exponents != 0).astype(np.uint64) << np.uint64(mantissa)
    precision = np.log2(digits.astype(np.float64))
    log_sizes = precision + np.maximum(exponents.astype(np.float64), 1) - _bias(element) - mantissa
    middle = _median(log_sizes)
    spread = _median(np.abs(log_sizes - middle))
    # Bits that are zero in every value, as after widening, are paid for once.
    unused = _trailing_zeros(int(np.bitwise_or.reduce(digits)))
    shared = 5.0 if unused else 0.0

    step = np.exp2(unused - precision) / math.log(2)  # The gap to the next value, in powers of two.
    scale = max(spread, _median(step))
    near = step / (math.pi * scale) / (1 + ((log_sizes - middle) / scale) ** 2)  # Cauchy's law.
    anywhere = 2.0 ** (unused + 1 - element.bits)
    chances = (1 - _OUTLIERS) * np.minimum(near, 1 / finite.size) + _OUTLIERS * anywhere
    negatives = int(np.count_nonzero(bits[is_finite] != finite))
    signs = min(finite.size, 2) if negatives in (0, finite.size) else finite.size + 1
    costs = [
        _place_cost(middle, element) + 4 + shared + signs - float(np.log2(chances).sum()),
        _NOISE_COST + shared + finite.size * (element.bits - unused),
    ]
    if finite.size <= _FEW:
        values = numbers(data, element)[is_finite]
        each = zip(values, log_sizes.tolist(), digits.tolist(), strict=True)
        costs.append(sum(_constant_cost(*one, element) for one in each))
    if junk:
        return Reading(cost + min(costs), False)
    is_plausible = _POSSIBLE[0] <= middle <= _POSSIBLE[1] and spread <= _WIDEST_SPREAD
    low, high = float(log_sizes.min()), float(log_sizes.max())
    is_compact = _USUAL[0] <= middle <= _USUAL[1] and high - low <= _ORDINARY_RANGE
    # Reversed, BFLOAT16s near one value share a mantissa too, but spread over the whole range.
    may_double = element is not ElementType.BFLOAT16 or _POSSIBLE[0] <= low <= high <= _POSSIBLE[1]
    is_doublings = may_double and _are_doublings(finite[exponents != 0], mantissa)
    return Reading(cost + min(costs), is_plausible, is_compact, is_doublings)


def _are_doublings(normals: Array, mantissa: int) -> bool:
    """Return whether the values are one number times several powers of two.

    Reversed, such values would cluster by accident.
    """
    if not normals.size:
        return False
    varying = int(np.bitwise_or.reduce(normals ^ normals[0]))
    return varying != 0 and _trailing_zeros(varying) >= mantissa


def _constant_cost(value: np.generic, log_size: float, digits: int, element: ElementType) -> float:
    """Return the cost of one number: it is computed, or short in binary, or short in decimal."""
    length = digits.bit_length() - 1
    computed = 2.0**-length
    used = length - _trailing_zeros(digits)
    binary = 2.0 ** -max(used - 1, 0) / ((used + 1) * (used + 2))
    figures = _decimal_figures(value, element)
    decimal = 3.3 * 0.5**figures / (9 * 10 ** (figures - 1)) if figures else 0
    if _is_far_denormal(log_size, element):  # These have few digits, and so look short by chance.
        binary = decimal = 0
    if figures == 1 and f"{abs(float(value)):.0e}"[0] == "1":
        decimal = 2
    chance = 2.0 ** -_place_cost(log_size, element) * (computed + binary + decimal) / 3
    return 1 - math.log2(chance + (0.1 if log_size == 0 else 0))


def _decimal_figures(value: np.generic, element: ElementType) -> int:
    """Return the number of significant figures in `value`, or 0 if it has more than four."""
    exact = float(value)
    with np.errstate(all="ignore"):
        for figures in range(1, 5):
            if float(element.dtype.type(float(f"{exact:.{figures - 1}e}"))) == exact:
                return figures
    return 0


def _place_cost(log_size: float, element: ElementType) -> float:
    """Return the cost of naming the power of two that a tensor's values lie around."""
    distance = max(_USUAL[0] - log_size, log_size - _USUAL[1], 0)
    cost = 4.5 + min(2 * math.log2(1 + distance / 2), 12)
    return cost + 6 if _is_far_denormal(log_size, element) else cost


def _is_far_denormal(log_size: float, element: ElementType) -> bool:
    """Return whether a size is denormal, except in FLOAT16, where real values are that small."""
    return log_size < 1 - _bias(element) and element is not ElementType.FLOAT16


def _bias(element: ElementType) -> int:
    return (1 << element.bits - MANTISSA_BITS[element] - 2) - 1


def _median(values: Array) -> float:
    return float(np.sort(values)[values.size // 2])  # `np.median` takes ten times as long.


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1
