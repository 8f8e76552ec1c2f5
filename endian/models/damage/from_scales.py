"""Judge the tensors of a block type by their scales.

The scales of one tensor lie within a power of two or so of each other. Reversal turns their last
bits into the exponent and the sign, which scatters them. As in `floats`, the measure is a cost in
bits, but this model is narrower, and so can decide on a handful of values.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from endian.core.blocks import BlockType
from endian.core.byteorder import reversed_fields
from endian.core.codec import decode
from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns, stretches
from endian.models.damage.bit_patterns import MANTISSA_BITS, infinity
from endian.models.damage.from_values import NO_ORDER, PARTLY_REVERSED
from endian.models.damage.kinds import ReversedFields
from endian.models.damage.verdict import DAMAGED, OK, Judgement
from endian.serialization.stored import DenseData

_WINDOWS, _WINDOW = 8, 32
_SHOWN = 3
# This many damaged tensors, and no healthy one, outweigh scales that lean slightly the other way.
_MANY = 3
# The model of scales may be wrong by this many bits, for a tensor that has only one scale.
_SLIGHT = 2.0


@dataclass(frozen=True, slots=True)
class _Weighed:
    log_odds: float
    """The log odds that the blocks are reversed."""
    evidence: str


def judge_blocks(tensors: Mapping[str, DenseData]) -> dict[str, Judgement]:
    """Judge each of a file's tensors that has a block type.

    A tensor with one or two distinct scales says little, so it follows the others if they agree.
    """
    found = {
        key: _weigh(data, data.element)
        for key, data in tensors.items()
        if isinstance(data.element, BlockType)
    }
    all_odds = [each.log_odds for each in found.values() if isinstance(each, _Weighed)]
    damaged = sum(log_odds >= DAMAGED for log_odds in all_odds)
    healthy = sum(log_odds <= -DAMAGED / 2 for log_odds in all_odds)
    # Many that lean one way are as good as one that is certain. Equal scales count once.
    together, doubt = sum(set(all_odds)), 2 * DAMAGED + _SLIGHT * len(set(all_odds))
    least, most = DAMAGED, -OK
    if not healthy and (damaged or together >= doubt):
        least = _SLIGHT if 0 < damaged < _MANY else -OK
    elif not damaged and (healthy or together <= -doubt):
        most = OK
    return {
        key: _scanned(tensors[key], _verdict(each, least, most))
        if isinstance(each, _Weighed)
        else each
        for key, each in found.items()
    }


def _scanned(data: DenseData, sampled: Judgement) -> Judgement:
    """Return the judgement `sampled`, unless the scales outside the sample contradict it."""
    block = data.element
    if not isinstance(block, BlockType) or block is BlockType.IQ1_M:  # IQ1_M has no scale field.
        return sampled

    def chunks() -> Iterator[Array]:
        for chunk in data.chunks(data.order):
            shape = (chunk.size // block.dtype.itemsize * block.block_size,)
            blocks = decode(chunk, block, shape, data.order, False)
            yield bit_patterns.stored(_scales_of(blocks, block)["d"])

    unit = ElementType.FLOAT if block is BlockType.Q8_K else ElementType.FLOAT16
    found = stretches.scan(chunks, unit, sampled).found
    return PARTLY_REVERSED if found and found.doubt == "stretch" else sampled


def _verdict(weighed: _Weighed, least_for_damaged: float, most_for_ok: float) -> Judgement:
    log_odds, evidence, damage = weighed.log_odds, weighed.evidence, ReversedFields()
    if log_odds >= DAMAGED:
        return Judgement("damaged", f"{damage}: {evidence}", damage)
    if log_odds > least_for_damaged:
        return Judgement("damaged", f"{damage}, like the file's other blocks: {evidence}", damage)
    if log_odds <= most_for_ok:
        return Judgement("ok", evidence)
    if log_odds > OK:
        return Judgement("unknown", f"may be {damage}: {evidence}", damage)
    return Judgement("unknown", f"could be either: {evidence}")


def _weigh(data: DenseData, block: BlockType) -> _Weighed | Judgement:
    if block.swap_width == 1:
        return NO_ORDER
    if 0 in data.shape:
        return Judgement("ok", "empty")
    sample = _sample(data, block)
    if not sample.size:
        return Judgement("ok", "every scale is zero")
    shape = (sample.size // block.dtype.itemsize * block.block_size,)
    stored, other = (
        _scales_of(decode(each, block, shape, data.order, False), block)
        for each in (sample, reversed_fields(sample, block))
    )
    with np.errstate(invalid="ignore"):  # Reversed scales are often signalling NaNs.
        if _are_plainly_healthy(stored["d"]):
            middle = float(np.sort(np.abs(stored["d"]))[stored["d"].size // 2])
            return _Weighed(-DAMAGED, f"scales cluster around {middle:.2g}")
        evidence = f"scales stored {_listed(stored['d'])}; reversed {_listed(other['d'])}"
        if _are_plainly_healthy(other["d"]):
            return _Weighed(DAMAGED, evidence)

        def log_odds(part: slice) -> float:
            return sum(_scale_odds(stored[name][part], other[name][part], block) for name in stored)

        # A converter that works in place leaves one such tensor when it is interrupted.
        ends = [log_odds(slice(_WINDOW)), log_odds(slice(-_WINDOW, None))]
        if min(ends) <= -2 * DAMAGED and max(ends) >= 2 * DAMAGED:
            return PARTLY_REVERSED
        return _Weighed(log_odds(slice(None)), evidence)


def _sample(data: DenseData, block: BlockType) -> Array:
    """Return the stored bytes of evenly spread runs of blocks, leaving out those with no scale."""

    def scaled(rows: Array) -> Array:
        shape = (len(rows) * block.block_size,)
        blocks = decode(rows.reshape(-1), block, shape, data.order, False)
        fields = _scales_of(blocks, block).values()
        kept: Array = rows[np.logical_or.reduce([field != 0 for field in fields])]
        return kept

    size, extent = block.dtype.itemsize, data.extent()
    assert extent is not None
    rows = extent.view().reshape(-1, size)  # Only the pages of the windows are touched.
    if len(rows) <= _WINDOWS * _WINDOW:
        return scaled(rows).reshape(-1)
    starts = ((len(rows) - _WINDOW) * index // (_WINDOWS - 1) for index in range(_WINDOWS))
    found = scaled(np.concatenate([rows[start : start + _WINDOW] for start in starts]))
    for chunk in data.chunks(data.order):  # Windows can miss everything in a pruned tensor.
        if len(found) >= _WINDOW:
            break
        found = np.concatenate([found, scaled(chunk.reshape(-1, size))[: _WINDOWS * _WINDOW]])
    return found.reshape(-1)


def _listed(values: Array) -> str:
    return ", ".join(f"{value:.3g}" for value in values[:_SHOWN].tolist())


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


def _scales_of(blocks: Array, block: BlockType) -> dict[str, Array]:
    """Return the fields of the flat, native `blocks` that hold floats, by name."""
    if block is BlockType.IQ1_M:
        digits = blocks["scales"] >> np.uint16(12) << np.array([0, 4, 8, 12], np.uint16)
        return {"d": np.bitwise_or.reduce(digits, axis=1).view(np.float16)}
    names = [name for name in block.dtype.names or () if block.dtype[name].kind == "f"]
    return {name: np.ascontiguousarray(blocks[name]) for name in names}


def _are_plainly_healthy(scales: Array) -> bool:
    """Apply a quick test that ordinary scales pass, and that reversed ones do not."""
    bits = scales.view(f"u{scales.itemsize}")
    if np.count_nonzero(np.bincount(bits.astype(np.uint8) & 127)) < 48:
        return False
    sizes = np.sort(np.abs(scales.astype(np.float64)))
    return bool(sizes[-1 - sizes.size // 64] < 64 * sizes[sizes.size // 64])


def _scale_odds(stored: Array, other: Array, block: BlockType) -> float:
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
