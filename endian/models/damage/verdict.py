"""The verdict that one source of evidence, or all of them together, gives on a stored array."""

from dataclasses import dataclass
from math import prod
from typing import Literal, TypeAlias

from endian.core.shapes import Shape
from endian.models.damage.kinds import Damage
from endian.serialization.stored import DenseData

Verdict: TypeAlias = Literal["ok", "damaged", "unknown"]
Doubt: TypeAlias = Literal["stretch", "values", "table", "neighbours", "width", "pairs"]
"""What keeps an array from being trusted, or from being repaired with certainty.

stretch: a part of it is reversed.
values: it looks damaged, but nothing other than its values says so.
table: the same, in a file whose floats are healthy, so that it is probably an unusual table.
neighbours: its writer may have exchanged neighbouring values, which no value reveals.
width: it may have been swapped in units that are wider than its elements, which moves them.
pairs: its 32-bit values may have been swapped as 64-bit words, though nothing suggests it.
"""

# Odds in bits. A false alarm costs more than a doubt, so damage must be a million to one.
DAMAGED = 20.0
OK = 4.0
CERTAIN = 40.0

INDICES = "::indices"


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    evidence: str
    damage: Damage | None = None
    """With the verdict `unknown`, this is what the damage may be."""
    log_odds: float | None = None
    """The log odds in bits on plain reversal, if the verdict depends on nothing else."""
    basis: Literal["values", "rule", "relative"] = "values"
    doubt: Doubt | None = None
    needs_support: bool = False
    """Whether the values alone prove nothing, as with integers and denormals."""
    nans: int = 0


@dataclass(frozen=True, slots=True)
class TensorPart:
    """A dense tensor, or the values or the indices of a sparse one."""

    name: str
    data: DenseData
    shape: Shape
    judgement: Judgement
    is_sparse: bool = False
    is_indices: bool = False

    @property
    def size(self) -> int:
        return self.data.element.nbytes(prod(self.data.shape))
