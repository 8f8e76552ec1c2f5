"""Estimate how much likelier a tensor's block scales are when their bytes are reversed.

The scales of one tensor lie within a power of two or so of each other. Reversal turns their last
bits into the exponent and the sign, which scatters them. As in `floats`, the measure is a cost in
bits, but this model is narrower, and so can decide on a handful of values.
"""

import numpy as np

from endian.core.blocks import BlockType
from endian.core.types import Array, ElementType
from endian.models.damage.bit_patterns import MANTISSA_BITS, infinity

# The middle magnitude and the spread around it, in powers of two, each with its prior chance.
_MIDDLES = np.arange(-40, 16, 0.5)
_MIDDLE_CHANCES = 1 / (1 + (np.maximum(np.maximum(-19 - _MIDDLES, _MIDDLES + 3), 0) / 2) ** 2)
_MIDDLE_CHANCES /= _MIDDLE_CHANCES.sum()
_SPREADS = np.array([0.15, 0.3, 0.6, 1.2, 2.4])
_SPREAD_CHANCES = np.array([0.3, 0.3, 0.2, 0.15, 0.05])
_OUTLIERS = 0.02
# Tests fill blocks with random bytes, which neither reading explains.
_NOISE_COST = 10.0
_ROUND_COST = 4.0
# A near tie in every value adds up over many values, but only to the error of the model.
_DOUBT_PER_VALUE = 0.5
_MOST_VALUES = 48

# These take the scale from the largest weight, so round weights give round scales. The others fit
# it, and there a round scale is more likely one so small that its high byte is empty, reversed.
_TERNARY = (BlockType.TQ1_0, BlockType.TQ2_0)
_FITTED_COST_PER_VALUE = 2.5


def of(blocks: Array, block: BlockType) -> dict[str, Array]:
    """Return the fields of the flat, native `blocks` that hold floats, by name."""
    if block is BlockType.IQ1_M:
        digits = blocks["scales"] >> np.uint16(12) << np.array([0, 4, 8, 12], np.uint16)
        return {"d": np.bitwise_or.reduce(digits, axis=1).view(np.float16)}
    names = [name for name in block.dtype.names or () if block.dtype[name].kind == "f"]
    return {name: np.ascontiguousarray(blocks[name]) for name in names}


def are_plainly_healthy(scales: Array) -> bool:
    """Apply a quick test that ordinary scales pass, and that reversed ones do not."""
    bits = scales.view(f"u{scales.itemsize}")
    if np.count_nonzero(np.bincount(bits.astype(np.uint8) & 127)) < 48:
        return False
    sizes = np.sort(np.abs(scales.astype(np.float64)))
    return bool(sizes[-1 - sizes.size // 64] < 64 * sizes[sizes.size // 64])


def log_odds(stored: Array, other: Array, block: BlockType) -> float:
    """Return the log odds on the scales `other`, which are the `stored` ones reversed."""
    unit = ElementType.of(stored.dtype)
    left, right = (each.view(f"u{unit.swap_width}") for each in (stored, other))
    # The first of each value, so that the choice favours neither reading.
    chosen = np.sort(np.unique(left, return_index=True)[1])
    chosen = chosen[(left[chosen] != 0) | (right[chosen] != 0)]
    chosen = chosen[:: chosen.size // _MOST_VALUES + 1]
    if not chosen.size:
        return 0.0
    round_cost = _ROUND_COST
    if block.block_size == 256 and block not in _TERNARY:
        round_cost += _FITTED_COST_PER_VALUE * max(chosen.size - 4, 0)
    gain = _cost(left[chosen], unit, round_cost) - _cost(right[chosen], unit, round_cost)
    return float(np.copysign(max(abs(gain) - _DOUBT_PER_VALUE * (chosen.size - 1), 0), gain))


def _cost(bits: Array, unit: ElementType, round_cost: float) -> float:
    noise = _NOISE_COST + bits.size * unit.bits
    magnitudes = bits.astype(np.int64) & (1 << unit.bits - 1) - 1
    # An empty block has a scale of zero, with either sign. No block has one of NaN.
    is_usable = (magnitudes != 0) & (magnitudes < infinity(unit))
    junk = int(np.count_nonzero(magnitudes >= infinity(unit)))
    rest = junk * (unit.bits + 8) + (bits.size - junk - int(np.count_nonzero(is_usable))) * 4
    if not is_usable.any():
        return min(noise, rest)

    values = bits[is_usable].view(unit.dtype).astype(np.float64)
    magnitudes, mantissa = magnitudes[is_usable], MANTISSA_BITS[unit]
    digits = magnitudes & (1 << mantissa) - 1 | (magnitudes >> mantissa != 0) << mantissa
    log_sizes = np.log2(np.abs(values))
    cost = _cluster_cost(log_sizes, np.log2(1 + 1 / digits), unit)
    common = int(np.bitwise_or.reduce(digits))
    if (gap := common & -common) > 1:  # Bits that are zero in every value are paid for once.
        cost = min(cost, round_cost + _cluster_cost(log_sizes, np.log2(1 + gap / digits), unit))
    negatives = int(np.count_nonzero(values < 0))
    same_sign = {0: 0.5, values.size: 0.05}.get(negatives, 0)
    signs = -float(np.log2(same_sign + 0.45 * 0.5**values.size))
    return min(noise, rest + signs + cost)


def _cluster_cost(log_sizes: Array, steps: Array, unit: ElementType) -> float:
    """Return the cost under Laplace distributions, averaged over every middle and spread.

    `steps` holds the gap from each value to the next one that the type can represent.
    """
    spreads = _SPREADS[:, np.newaxis, np.newaxis]
    distances = np.abs(log_sizes - _MIDDLES[:, np.newaxis])
    chances = np.minimum(np.exp(-distances / spreads) * (steps / (2 * spreads)), 1)
    totals = np.log2((1 - _OUTLIERS) * chances + _OUTLIERS * 2.0 ** (1 - unit.bits)).sum(axis=2)
    best = totals.max()
    return -float(best + np.log2(_SPREAD_CHANCES @ np.exp2(totals - best) @ _MIDDLE_CHANCES))
