"""Judge the tensors of a block type by their scales, and compare two such tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from endian.core.blocks import BlockType
from endian.core.byteorder import reversed_fields
from endian.core.codec import decode
from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns, scales, stretches
from endian.models.damage.from_values import NO_ORDER, PARTLY_REVERSED
from endian.models.damage.kinds import ReversedFields
from endian.models.damage.relations import IDENTICAL, TensorRelation, named
from endian.models.damage.verdict import DAMAGED, OK, Judgement
from endian.serialization.stored import DenseData

_WINDOWS, _WINDOW = 8, 32
_SHOWN = 3
# This many damaged tensors, and no healthy one, outweigh scales that lean slightly the other way.
_MANY = 3
# In bits: what the model of scales may be wrong by, for a tensor that has only one.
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
    if not isinstance(block, BlockType) or block is BlockType.IQ1_M:  # Its scale is no field.
        return sampled

    def chunks() -> Iterator[Array]:
        for chunk in data.chunks(data.order):
            shape = (chunk.size // block.dtype.itemsize * block.block_size,)
            blocks = decode(chunk, block, shape, data.order, False)
            yield bit_patterns.stored(scales.of(blocks, block)["d"])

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
        scales.of(decode(each, block, shape, data.order, False), block)
        for each in (sample, reversed_fields(sample, block))
    )
    with np.errstate(invalid="ignore"):  # Reversed scales are often signalling NaNs.
        if scales.are_plainly_healthy(stored["d"]):
            middle = float(np.sort(np.abs(stored["d"]))[stored["d"].size // 2])
            return _Weighed(-DAMAGED, f"scales cluster around {middle:.2g}")
        evidence = f"scales stored {_listed(stored['d'])}; reversed {_listed(other['d'])}"
        if scales.are_plainly_healthy(other["d"]):
            return _Weighed(DAMAGED, evidence)

        def log_odds(part: slice) -> float:
            return sum(
                scales.log_odds(stored[name][part], other[name][part], block) for name in stored
            )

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
        fields = scales.of(blocks, block).values()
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


def relate_blocks(a: DenseData, b: DenseData, block: BlockType) -> TensorRelation:
    """Name the relation between two tensors that have the same shape and the type `block`."""
    count, is_reversed = 0, True
    for left, right in zip(a.chunks(), b.chunks(), strict=True):
        is_reversed = is_reversed and np.array_equal(left, reversed_fields(right, block))
        if not np.array_equal(left, right):
            count += int((left != right).reshape(-1, block.dtype.itemsize).any(axis=1).sum())
    if not count:
        return IDENTICAL
    if is_reversed:
        return named(ReversedFields())
    detail = f"{count:,} of {prod(a.shape) // block.block_size:,} blocks differ"
    return TensorRelation("different", detail, {"blocks": count})
