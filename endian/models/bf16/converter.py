"""Converting a model's bfloat16 weights to the type that it is lowered to."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np

from endian.core.codec import to_buffer
from endian.core.errors import UnsupportedError, located
from endian.core.limits import Limits
from endian.core.shapes import checked_shape
from endian.core.types import Array, ElementType
from endian.models.bf16.bits import widened
from endian.models.bf16.value_types import BFLOAT16
from endian.models.bf16.weights import Weight, pieces
from endian.serialization.files.external import ExternalFiles
from endian.serialization.onnx.data_file import SMALLEST_EXTERNAL, DataFile
from endian.serialization.onnx.tensor import write_tensor

_FLOAT16_MAX = 65504.0
_MOST_NAMES = 10


class Converter:
    """Converts bfloat16 weights in place. Large ones go to `data_file`, if there is one."""

    def __init__(
        self, to: ElementType, files: ExternalFiles, limits: Limits, data_file: DataFile | None
    ) -> None:
        self._to, self._files, self._limits, self._data_file = to, files, limits, data_file
        self._too_large: dict[str, float] = {}
        self.flushed = Counter[str]()
        """For each weight, how many of its values became zero."""

    def convert(self, weight: Weight) -> None:
        tensor = weight.tensor
        if tensor.data_type != BFLOAT16:
            return
        with located(f"tensor {weight.name!r}"):
            shape = checked_shape(tensor.dims, self._to, self._limits)
            length = self._to.nbytes(prod(shape))
            if self._data_file and length >= SMALLEST_EXTERNAL:
                self._data_file.store(tensor, map(to_buffer, self._converted(weight)), length)
                tensor.data_type = int(self._to)
            else:
                parts = [np.empty(0, self._to.dtype), *self._converted(weight)]
                write_tensor(tensor, np.concatenate(parts).reshape(shape))

    def check(self, weight: Weight) -> None:
        """Look at the range of a weight that stays bfloat16, and is cast as the model runs."""
        if weight.tensor.data_type == BFLOAT16 and self._to is ElementType.FLOAT16:
            with located(f"tensor {weight.name!r}"):
                for _ in self._converted(weight):
                    pass

    @contextmanager
    def inline(self) -> Iterator[None]:
        """Keep weights in the model. onnx's loader misses some external data in functions."""
        data_file, self._data_file = self._data_file, None
        try:
            yield
        finally:
            self._data_file = data_file

    def finish(self) -> None:
        """Refuse the weights that did not fit, all in one message."""
        if not self._too_large:
            return
        listed = [f"{name!r} (up to {top:.4g})" for name, top in self._too_large.items()]
        if len(listed) > _MOST_NAMES:
            listed[_MOST_NAMES:] = [f"and {len(listed) - _MOST_NAMES:,} more"]
        raise UnsupportedError(
            f"float16 ends at {_FLOAT16_MAX:.0f}, and these weights go beyond: "
            f"{', '.join(listed)}. Lower to float32, or clamp them"
        )

    def _converted(self, weight: Weight) -> Iterator[Array]:
        for piece in pieces(weight.tensor, self._files, self._limits):
            values = widened(piece)
            if self._to is ElementType.FLOAT16:
                with np.errstate(all="ignore"):
                    top = float(np.abs(values).max(where=np.isfinite(values), initial=0))
                    was_zero, values = values == 0, values.astype(np.float16)
                    if lost := int(np.count_nonzero((values == 0) & ~was_zero)):
                        self.flushed[weight.name] += lost
                if top > self._too_large.get(weight.name, _FLOAT16_MAX):
                    self._too_large[weight.name] = top
            yield values
