"""One stored array with its verdict: what the judgement of a whole file, and a repair, work on."""

from dataclasses import dataclass
from math import prod

from endian.core.shapes import Shape
from endian.models.damage.judging import Judgement
from endian.serialization.stored import DenseData

INDICES = "::indices"


@dataclass(slots=True)
class Part:
    """A dense tensor, or the values or the indices of a sparse one."""

    name: str
    data: DenseData
    shape: Shape
    judgement: Judgement
    is_sparse: bool = False

    @property
    def size(self) -> int:
        return self.data.element.nbytes(prod(self.data.shape))
