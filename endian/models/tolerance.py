"""Compare the outputs of two runs within a tolerance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from endian.core.errors import MalformedError
from endian.core.types import Array, ElementType


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if |a - b| <= atol + rtol * |a|.

    None takes the default for the type's width. The default `atol` shrinks with small values.
    """

    rtol: float | None = None
    atol: float | None = None
    steps: int = 0
    """How far integers of up to 16 bits may differ. Wider ones are never quantized values."""

    def __post_init__(self) -> None:
        for name, bound in ("rtol", self.rtol), ("atol", self.atol):
            if bound is not None and not 0 <= bound < float("inf"):
                raise MalformedError(f"{name} must be a number of 0 or more, not {bound!r}")

    def bounds(self, bits: int, scale: float = 1) -> tuple[float, float]:
        """Return `rtol` and `atol`. `scale` is the typical magnitude of the expected values."""
        # CPUs add in different orders, which one rounding to 16 bits can turn into a whole step.
        rtol, atol = (1e-3, 1e-4) if bits > 16 else (1e-2, 1e-3)
        atol *= min(scale, 1)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol

    def __str__(self) -> str:
        wide, narrow = ("rtol {:g}, atol {:g}".format(*self.bounds(bits)) for bits in (32, 16))
        text = wide if wide == narrow else f"{wide} ({narrow} at 16 bits or fewer)"
        return text if self.atol is not None else f"{text}, with atol scaled down to small outputs"


def differences(
    expected: Mapping[str, Array], found: Mapping[str, Array], tolerance: Tolerance
) -> dict[str, str]:
    """Describe each output that differs."""
    result = dict.fromkeys(sorted(expected.keys() ^ found.keys()), "only one run gave it")
    for name, array in expected.items():
        if name in found and (text := difference(array, found[name], tolerance)):
            result[name] = text
    return result


def widest(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def largest_gap(expected: Array, found: Array) -> float:
    """Return the largest absolute difference, or infinity if the arrays are not comparable."""
    if expected.shape != found.shape or object in (expected.dtype, found.dtype):
        return 0 if np.array_equal(expected, found) else float("inf")
    with np.errstate(all="ignore"):
        ours, theirs = widest(expected).reshape(-1), widest(found).reshape(-1)
        gaps = np.abs(ours - theirs)[~np.isclose(ours, theirs, 0, 0, equal_nan=True)]
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def cosine(expected: Array, found: Array) -> float | None:
    """Return the cosine similarity of the values that are finite in both, if it is defined."""
    if expected.shape != found.shape or object in (expected.dtype, found.dtype):
        return None
    with np.errstate(all="ignore"):
        ours, theirs = widest(expected).reshape(-1), widest(found).reshape(-1)
        finite = np.isfinite(ours) & np.isfinite(theirs)
        ours, theirs = ours[finite], theirs[finite]
        value = np.vdot(ours, theirs).real / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    return float(np.clip(value, -1, 1)) if np.isfinite(value) else None


def nothing_to_compare(outputs: Mapping[str, Array]) -> str:
    """Say why agreeing with `outputs` would prove nothing, or else return ""."""
    filled = {name: array for name, array in outputs.items() if array.size}
    for name, array in filled.items():
        is_float = ElementType.of(array.dtype).kind in ("float", "complex")
        if is_float and not np.isfinite(array).any():
            return f"the output {name!r} is all NaN or infinite: give real inputs with --inputs"
    return "" if filled else "it has no output that can be compared"


def closeness(expected: Mapping[str, Array], found: Mapping[str, Array]) -> dict[str, Any]:
    """Return the fields `largest_errors` and `cosines` of a report, for the shared outputs."""
    shared = [name for name in expected if name in found]
    return {
        "largest_errors": {name: largest_gap(expected[name], found[name]) for name in shared},
        "cosines": {name: cosine(expected[name], found[name]) for name in shared},
    }


def for_json(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: for_json(each) for key, each in value.items()}
    return None if isinstance(value, float) and not np.isfinite(value) else value


def difference(expected: Array, found: Array, tolerance: Tolerance) -> str | None:
    """Describe how `found` differs from `expected`, or return None if it does not."""
    element, other = ElementType.of(expected.dtype), ElementType.of(found.dtype)
    if (element, expected.shape) != (other, found.shape):
        return f"{other} {list(found.shape)} against {element} {list(expected.shape)}"
    expected, found = expected.reshape(-1), found.reshape(-1)
    with np.errstate(all="ignore"):
        if element.kind in ("float", "complex"):
            expected, found = widest(expected), widest(found)
            sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
            scale = float(np.percentile(sizes, 50, method="lower")) if sizes.size else 0
            bounds = tolerance.bounds(element.bits, scale)
            wrong = ~np.isclose(found, expected, *bounds, equal_nan=True)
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
