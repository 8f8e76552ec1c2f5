"""Whether two runs gave the same outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if |a - b| <= atol + rtol * |a|. None takes the default for the type's width."""

    rtol: float | None = None
    atol: float | None = None
    steps: int = 0
    """How far integers of up to 16 bits may differ. Wider ones are never quantized values."""

    def __post_init__(self) -> None:
        for name, bound in ("rtol", self.rtol), ("atol", self.atol):
            if bound is not None and not 0 <= bound < float("inf"):
                raise MalformedError(f"{name} must be a number of 0 or more, not {bound!r}")

    def bounds(self, bits: int) -> tuple[float, float]:
        # CPUs add in different orders, which one rounding to 16 bits can turn into a whole step.
        rtol, atol = (1e-3, 1e-4) if bits > 16 else (1e-2, 1e-3)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol

    def __str__(self) -> str:
        wide, narrow = ("rtol {:g}, atol {:g}".format(*self.bounds(bits)) for bits in (32, 16))
        return wide if wide == narrow else f"{wide} ({narrow} at 16 bits or fewer)"


def differences(
    expected: Mapping[str, Array], found: Mapping[str, Array], tolerance: Tolerance
) -> dict[str, str]:
    """How each output differs, for those that do."""
    result = dict.fromkeys(sorted(expected.keys() ^ found.keys()), "only one run gave it")
    for name, array in expected.items():
        if name in found and (text := difference(array, found[name], tolerance)):
            result[name] = text
    return result


def largest_gap(expected: Array, found: Array) -> float:
    """The largest absolute difference. It is infinite where no number can say."""
    if expected.shape != found.shape or object in (expected.dtype, found.dtype):
        return 0 if np.array_equal(expected, found) else float("inf")
    wide = np.complex128 if "c" in (expected.dtype.kind, found.dtype.kind) else np.float64
    with np.errstate(all="ignore"):
        ours, theirs = expected.astype(wide).reshape(-1), found.astype(wide).reshape(-1)
        gaps = np.abs(ours - theirs)[~np.isclose(ours, theirs, 0, 0, equal_nan=True)]
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def difference(expected: Array, found: Array, tolerance: Tolerance) -> str | None:
    """How `found` differs from `expected`, if it does."""
    element, other = ElementType.of(expected.dtype), ElementType.of(found.dtype)
    if (element, expected.shape) != (other, found.shape):
        return f"{other} {list(found.shape)} against {element} {list(expected.shape)}"
    expected, found = expected.reshape(-1), found.reshape(-1)
    with np.errstate(all="ignore"):
        if element.kind in ("float", "complex"):
            wide = np.complex128 if element.kind == "complex" else np.float64
            expected, found = expected.astype(wide), found.astype(wide)
            wrong = ~np.isclose(found, expected, *tolerance.bounds(element.bits), equal_nan=True)
            worst = np.where(wrong, np.nan_to_num(np.abs(found - expected), nan=np.inf), 0)
        elif element.kind in ("int", "uint") and element.bits <= 16:
            worst = np.abs(found.astype(np.int32) - expected.astype(np.int32))
            wrong = worst > tolerance.steps
        else:
            worst = wrong = found != expected
    if not wrong.any():
        return None
    at = int(np.argmax(worst))
    ours, theirs = (
        f"{v:.7g}" if isinstance(v, float) else str(v) for v in (found[at], expected[at])
    )
    count = np.count_nonzero(wrong)
    return f"{count:,} of {wrong.size:,} values differ; element {at} is {ours} against {theirs}"
