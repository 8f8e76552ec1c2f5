"""What the three layouts share. Each converts to the others through `Coo`."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy.typing as npt

from endian.core.errors import HostError, MalformedError
from endian.core.limits import DEFAULT_LIMITS, Limits
from endian.core.shapes import Shape, ShapeLike, checked_shape
from endian.core.types import Array, ElementType
from endian.sparse import elements
from endian.sparse.indices import index_array

if TYPE_CHECKING:
    from endian.sparse.block import BlockSparse
    from endian.sparse.coo import Coo
    from endian.sparse.csr import Csr


class SparseTensor(ABC):
    """Checked when made. Its arrays are native, read-only, and may share the caller's memory."""

    values: Array
    indices: Array
    shape: Shape
    type: ElementType

    def __init__(
        self, values: npt.ArrayLike, indices: npt.ArrayLike, shape: ShapeLike, limits: Limits
    ) -> None:
        self.values, self.type = elements.typed(values)
        self.shape = checked_shape(shape, self.type, limits)
        self.indices = index_array(indices)

    @property
    def nnz(self) -> int:
        """How many values are stored, explicit zeros included."""
        return self.values.size

    @abstractmethod
    def to_coo(self) -> "Coo":
        """The same tensor as coordinates."""

    def to_dense(self, *, limits: Limits = DEFAULT_LIMITS) -> Array:
        """A new writable array, with zero bits (or "") wherever nothing is stored."""
        return self.to_coo().to_dense(limits=limits)

    def to_csr(self, *, limits: Limits = DEFAULT_LIMITS) -> "Csr":
        """The same matrix in compressed rows, with each row's columns ascending."""
        from endian.sparse.csr import csr_from_coo

        return csr_from_coo(self.to_coo(), limits)

    def to_block(
        self, block_shape: tuple[int, int], *, limits: Limits = DEFAULT_LIMITS
    ) -> "BlockSparse":
        """The same matrix in blocks, whose shape must divide its own."""
        from endian.sparse.block import blocks_from_coo

        return blocks_from_coo(self.to_coo(), block_shape, limits)

    @abstractmethod
    def to_scipy(self) -> Any:
        """A copy as the scipy.sparse array of the same layout."""

    def __repr__(self) -> str:
        return f"<{self.__class__.__name__} {self.type} {list(self.shape)}, {self.nnz:,} stored>"


def matrix_shape(shape: Shape, layout: str) -> tuple[int, int]:
    if len(shape) != 2:
        raise MalformedError(f"{layout} needs a 2-D shape, but found {list(shape)}")
    return shape[0], shape[1]


def scipy_sparse() -> Any:
    try:
        import scipy.sparse
    except ImportError as error:
        raise HostError("scipy is not installed: pip install scipy") from error
    return scipy.sparse
