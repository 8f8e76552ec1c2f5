"""Convert the values that go into and come out of the runtime, which holds bfloat16 as float32."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from endian.core.byteorder import native
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.types import Array, ElementType
from endian.models.bf16.weights import narrowed, widened
from endian.models.installed_runtime import copied_out

_BFLOAT16 = ElementType.BFLOAT16.dtype


@dataclass(frozen=True)
class NodeArg:
    """Like onnxruntime's NodeArg, for an input or output that the runtime knows by another type."""

    name: str
    type: str
    shape: list[int | str | None]


def plain_input(value: Any, copies: list[Array]) -> Any:
    """Make `value` native, since the runtime ignores byte order. Add new arrays to `copies`."""
    if isinstance(value, np.ndarray) and not value.dtype.isnative:
        copies.append(native(value))
        return copies[-1]
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        return [plain_input(each, copies) for each in value]
    return value


def bf16_input(name: str, value: Any, declared: str, copies: list[Array]) -> Any:
    """Convert an input of the type `declared` to float32. Add new arrays to `copies`."""
    if value is None:
        return None
    if "seq(" in declared and isinstance(value, list | tuple):
        return [bf16_input(name, each, "", copies) for each in value]
    copies.append(widened(_bf16_array(name, value)))
    return copies[-1]


def detached(value: Any, copies: list[Array]) -> Any:
    """Copy an output if it shares memory with `copies`, which are about to be freed.

    onnxruntime 1.23 returns an input that reaches an output as a view that does not keep it alive.
    """
    if isinstance(value, list):
        return [detached(each, copies) for each in value]
    if isinstance(value, np.ndarray) and any(np.may_share_memory(value, each) for each in copies):
        return value.copy()
    return value


def bf16_output(value: Any) -> Any:
    if isinstance(value, list):
        return [narrowed(each) for each in value]
    return None if value is None else narrowed(value)


def _bf16_array(name: str, value: Any) -> Array:
    if isinstance(value, list):  # As in onnxruntime, Python's numbers take the input's type.
        try:
            value = np.array(value, np.float64).astype(_BFLOAT16)
        except (TypeError, ValueError) as error:
            raise MalformedError(f"the input {name!r} is not a list of numbers: {error}") from None
    elif hasattr(value, "data_ptr") and hasattr(value, "data_type"):
        value = _from_ort_value(name, value)
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.type is not _BFLOAT16.type:
        found = getattr(value, "dtype", type(value).__name__)
        raise MalformedError(
            f"the input {name!r} takes bfloat16, but got {found}: "
            "convert it with .astype(ml_dtypes.bfloat16)"
        )
    return native(np.asarray(value))


def _from_ort_value(name: str, value: Any) -> Array:
    if value.data_type() != "tensor(bfloat16)":
        raise MalformedError(f"the input {name!r} takes bfloat16, but got {value.data_type()}")
    if value.device_name().lower() != "cpu":
        raise UnsupportedError(f"the bfloat16 input {name!r} must be in the CPU's memory")
    return copied_out(value, ElementType.BFLOAT16)
