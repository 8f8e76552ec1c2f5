"""Plan what a repair does to each tensor, from the verdicts and the user's overrides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, Literal

from endian.core.blocks import StoredType
from endian.core.errors import EndianError, MalformedError, UnsupportedError, located
from endian.core.types import ElementType
from endian.models.damage import bit_patterns, patches
from endian.models.damage.kinds import Damage, Narrowed, Reversed, Widened, fitted
from endian.models.damage.tensor_bytes import TensorBytes
from endian.models.damage.verdict import TensorPart
from endian.serialization.stored import DenseData

Override = tuple[str, Damage | None]
"""A tensor's key or a pattern, and its damage. None means that the tensor is intact."""

_SOURCES = {"values": "", "rule": ", by the file's rule", "relative": ", by the relative"}
_WIDTH = ", but the width is uncertain"


@dataclass(frozen=True)
class RepairStep:
    """One array that is changed, or that the user should know was not."""

    name: str
    type: StoredType
    shape: tuple[int, ...]
    outcome: Literal["repaired", "lost", "undecided"]
    damage: str | None
    """The damage as `repair` takes it, such as "reversed:4"."""
    detail: str

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"type": self.type.name, "shape": list(self.shape)}


def plan(
    parts: Sequence[TensorPart], overrides: Mapping[str, Damage | None], unknown: Damage | None
) -> list[RepairStep]:
    """Plan the repair. `overrides` replace verdicts, and `unknown` applies to undecided tensors."""
    steps = []
    for part in parts:
        own = part.judgement
        with located(f"tensor {part.name!r}"):
            if part.name in overrides:
                step = _step(part, overrides[part.name], ", as told")
            elif own.verdict == "damaged":
                source = _WIDTH if own.doubt == "width" else _SOURCES[own.basis]
                step = _step(part, own.damage, source)
            elif own.verdict == "unknown" and unknown and _fits(unknown, part):
                step = _step(part, unknown, ", as told")
            else:
                step = undecided(part, own.evidence) if own.verdict == "unknown" else None
        if step:
            steps.append(step)
    return steps


def undecided(part: TensorPart, detail: str) -> RepairStep:
    return RepairStep(part.name, part.data.element, part.shape, "undecided", None, detail)


def overrides_by_name(
    every: Sequence[TensorPart], given: Sequence[Override]
) -> dict[str, Damage | None]:
    """Expand the patterns in `given` to tensors' names. A later override wins."""
    names = {part.name for part in every}
    overrides: dict[str, Damage | None] = {}
    for name, damage in given:
        if name in names:
            overrides[name] = damage
            continue
        matches = [part for part in every if fnmatchcase(part.name, name)]
        if not matches:
            close = get_close_matches(name, names, 1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise MalformedError(f"no tensor is called {name!r}{hint}")
        fitting = [part.name for part in matches if damage is None or _fits(damage, part)]
        if not fitting:
            raise UnsupportedError(f"no tensor that matches {name!r} can have been {damage}")
        overrides.update(dict.fromkeys(fitting, damage))
    return overrides


def _fits(damage: Damage, part: TensorPart) -> bool:
    """Return whether a pattern applies `damage` to `part`. It skips types with no byte order."""
    try:
        fitted(damage, part.data.element)
    except EndianError:
        return False
    return part.data.element.swap_width > 1


def _step(part: TensorPart, damage: Damage | None, source: str) -> RepairStep | None:
    if damage is None:
        return None
    element = part.data.element
    is_packed = element.bits < 8 and element.swap_width == 1
    if is_packed or element is ElementType.BOOL:
        raise UnsupportedError(f"{element} has no byte order")
    damage = fitted(damage, element)
    if isinstance(damage, Narrowed):
        detail = f"{damage}{source}: the values are gone; take them from the original model"
        return RepairStep(part.name, element, part.shape, "lost", damage.spelling, detail)
    if damage == Reversed(1):
        raise UnsupportedError(f"{element} has no byte order of its own: give a width")
    is_seen = part.judgement.log_odds is not None and damage == part.judgement.damage
    if not (is_seen or patches.changes_anything(part.data, damage)):
        return None
    detail = f"{damage}{source}{_caveat(part.data, damage)}"
    return RepairStep(part.name, element, part.shape, "repaired", damage.spelling, detail)


def _caveat(data: DenseData, damage: Damage) -> str:
    """Warn if widening may have changed signalling NaNs, in which a processor sets one bit."""
    if not isinstance(damage, Widened) or damage.narrow.kind != "float":
        return ""
    if damage.narrow is ElementType.BFLOAT16:  # BFLOAT16 is widened by a shift.
        return ""
    contents = TensorBytes(data)
    counts = [bit_patterns.quiet_nans(chunk, contents.element) for chunk in contents.chunks()]
    quiet, nans = map(sum, zip(*counts, strict=True))
    if not quiet or quiet < nans:
        return ""
    return f"; {quiet:,} of its values had become NaN, and may each have lost one bit"
