"""How one tensor's values relate to another's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from endian.core.blocks import BlockType
from endian.core.byteorder import reversed_fields
from endian.core.errors import MalformedError
from endian.core.packing import unpack
from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns
from endian.models.damage.kinds import (
    Damage,
    Halves,
    Narrowed,
    Neighbours,
    Reversed,
    ReversedFields,
    Widened,
)
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.tolerance import widest
from endian.serialization.stored import DenseData

# Whether a piece of A's bytes and the same piece of B's are so related.
_Test: TypeAlias = Callable[[Array, Array], bool]


@dataclass(frozen=True)
class TensorRelation:
    """How a tensor of one model relates to its counterpart in another."""

    name: str
    detail: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    """The same information as `detail`, for programs."""


IDENTICAL = TensorRelation("identical")
CLOSE = "close"


def exact_relation(a: TensorBytes, b: TensorBytes) -> TensorRelation | None:
    """Name the damage that turns one array into another of the same type and size, if any."""
    if b.entries != a.entries:
        entries = b.entries or a.entries
        return named(entries) if entries and _holds(np.array_equal, a, b) else None
    if _holds(np.array_equal, a, b):
        return IDENTICAL
    for damage, test in _tests(a.element):
        if _holds(test, a, b):
            return named(damage)
        if isinstance(damage, Narrowed) and _holds(test, b, a):
            return TensorRelation(str(damage), "in A", {"damage": damage.spelling, "in": "A"})
    return None


def difference(a: TensorBytes, b: TensorBytes) -> TensorRelation:
    """Count the values that differ between two arrays of one size, and find the largest error."""
    count, largest, unordered = 0, 0.0, 0
    same_type = a.element is b.element
    for left, right in zip(_values(a), _values(b), strict=True):
        with np.errstate(all="ignore"):
            if same_type:
                bits = (each.view(np.uint8).reshape(each.size, -1) for each in (left, right))
                differs = np.not_equal(*bits).any(axis=1)
            else:
                wide = widest(left), widest(right)
                differs = (wide[0] != wide[1]) & ~(np.isnan(wide[0]) & np.isnan(wide[1]))
                differs |= _errors(left, right) > 0
            errors = _errors(left[differs], right[differs])
        count += errors.size
        is_finite = np.isfinite(errors)
        unordered += errors.size - int(np.count_nonzero(is_finite))
        largest = max(largest, float(errors[is_finite].max(initial=0)))
    words = [f"{count:,} of {a.count:,} values differ" if count else "equal values"]
    if count > unordered:
        words.append(f"largest error {largest:.3g}")
    if unordered:
        words.append(f"{unordered:,} by NaN or infinity")
    facts = {"count": count, "largest_error": largest, "not_finite": unordered}
    return TensorRelation("different", ", ".join(words), facts)


def is_close(a: TensorBytes, b: TensorBytes, rtol: float, atol: float) -> bool:
    """Return whether |a - b| <= atol + rtol * |a| throughout.

    `rtol` does not apply between integers.
    """
    if not {a.element.kind, b.element.kind} & {"float", "complex"}:
        rtol = 0
    with np.errstate(all="ignore"):
        for left, right in zip(_values(a), _values(b), strict=True):
            ours, theirs, errors = widest(left), widest(right), _errors(left, right)
            is_near = np.isfinite(errors) & (errors <= atol + rtol * np.abs(ours))
            is_same = (np.isinf(ours) & (ours == theirs)) | (np.isnan(ours) & np.isnan(theirs))
            if not (is_near | is_same).all():
                return False
    return True


def named(damage: Damage) -> TensorRelation:
    return TensorRelation(str(damage), "", {"damage": damage.spelling})


def _holds(test: _Test, a: TensorBytes, b: TensorBytes) -> bool:
    # Most tests fail at once, and a whole chunk is costly.
    if a.size > 4096 and not test(a.read(0, 64), b.read(0, 64)):
        return False
    return all(map(test, a.chunks(), b.chunks()))


@cache
def _tests(element: ElementType) -> list[tuple[Damage, _Test]]:
    """Return a test for each kind of damage. If a pair passes several, the first names it."""
    if element.bits < 8:
        return []
    own = element.swap_width
    kinds: list[Damage] = [Reversed(own)] if own > 1 else []
    kinds += [Reversed(width) for width in (2, 4, 8, 16) if width != own]
    kinds += map(Widened, bit_patterns.sources(element))
    tests: list[tuple[Damage, _Test]] = [(kind, partial(_undoes, kind, element)) for kind in kinds]
    if own > 1:
        exchange = Halves() if element.kind == "complex" else Neighbours()
        tests.insert(1, (exchange, partial(_undoes, exchange, element)))
        tests.insert(2, (exchange, partial(_is_exchanged, own)))
    if element.bits < 32 or element in (ElementType.INT32, ElementType.UINT32):
        tests.append((Narrowed(), partial(_is_narrowed, element)))
    return tests


def _undoes(damage: Damage, element: ElementType, a: Array, b: Array) -> bool:
    try:
        return np.array_equal(a, damage.undo(b, element))
    except MalformedError:  # B's values rule this damage out.
        return False


def _is_exchanged(width: int, a: Array, b: Array) -> bool:
    """Test for `Neighbours`, but with an odd last element left as it was."""
    whole = a.size - a.size % (2 * width)
    pairs = b[:whole].reshape(-1, 2, width)[:, ::-1].reshape(-1)
    return np.array_equal(a[:whole], pairs) and np.array_equal(a[whole:], b[whole:])


def _is_narrowed(element: ElementType, a: Array, b: Array) -> bool:
    """Return whether `b` holds the top bytes of `a`'s values as wider integers: their signs."""
    width = element.swap_width
    signs = a[width - 1 :: width] > 127 if element.kind == "int" else np.zeros(1, bool)
    return bool((b.reshape(-1, width) == (signs * np.uint8(255))[:, np.newaxis]).all())


def _values(contents: TensorBytes) -> Iterator[Array]:
    element, step = contents.element, 1 << 16
    for start in range(0, contents.count, step):
        data = contents.read(element.nbytes(start), element.nbytes(start + step))
        if element.bits < 8:
            yield unpack(data, element.bits, min(step, contents.count - start)).view(element.dtype)
        else:
            yield bit_patterns.numbers(data, element)


def _errors(left: Array, right: Array) -> Array:
    (left_high, left_low), (right_high, right_low) = _split(left), _split(right)
    errors: Array = np.abs((left_high - right_high) + (left_low - right_low))
    return errors


def _split(values: Array) -> tuple[Array, Array | float]:
    """Split each value into two doubles that add up to it. One would round integers past 2**53."""
    wide = widest(values)
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return wide, 0.0
    low = np.where(np.abs(wide) >= 2.0**53, values & 0x7FF, np.zeros_like(values))
    return widest(values - low), widest(low)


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
