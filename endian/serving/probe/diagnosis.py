"""Name the first known fault that would give exactly the server's wrong answers."""

from collections.abc import Callable, Iterator

import numpy as np

from endian.core.codec import from_bytes, to_bytes
from endian.core.types import Array, ElementType
from endian.serving.probe.cases import Case, add

Fault = Callable[[Array, Array], Array]


def diagnose(datatype: str, answers: list[tuple[Case, Array]]) -> str | None:
    """Describe the server's fault, given answers of the right type and shape."""
    if datatype in ("BOOL", "BYTES"):
        return None
    with np.errstate(all="ignore"):
        for description, fault in _faults(datatype):
            if all(_agree(fault(case.first, case.second), found) for case, found in answers):
                return description
    return None


def _faults(datatype: str) -> Iterator[tuple[str, Fault]]:
    order = f"{datatype} in big-endian order"
    yield f"reads {order} and writes it so", lambda a, b: _swap(add(_swap(a), _swap(b)))
    yield f"reads {order}", lambda a, b: add(_swap(a), _swap(b))
    yield f"writes {order}", lambda a, b: _swap(add(a, b))
    if datatype.endswith(("INT8", "INT16")):
        narrows = f"narrows typed {datatype} by position, keeping the high bytes of 32 bits"
        yield narrows, lambda a, b: add(_high_part(a), _high_part(b))
        yield (
            f"{narrows}, and writes {order}",
            lambda a, b: _swap(add(_high_part(a), _high_part(b))),
        )
    if datatype.endswith("INT64"):
        yield f"passes {datatype} through 64-bit floats", lambda a, b: _via(np.float64, a, b)
    if datatype == "FP64":
        yield "computes FP64 in 32 bits", lambda a, b: _via(np.float32, a, b)
    if datatype == "BF16":
        yield "truncates BF16 instead of rounding to nearest even", _truncated
        yield "takes BF16's bits for FP16", lambda a, b: _as_if(np.float16, a, b)
    if datatype in ("BF16", "FP16"):
        yield f"adds {datatype}'s bits as integers", lambda a, b: _as_if(np.uint16, a, b)
    if "INT" not in datatype:
        yield f"loses the sign of zero in {datatype}", lambda a, b: add(add(a, b), np.zeros_like(a))


def _swap(array: Array) -> Array:
    return from_bytes(to_bytes(array), array.dtype, byteorder="big")


def _high_part(array: Array) -> Array:
    return (array.astype(np.int32) >> 32 - 8 * array.itemsize).astype(array.dtype)


def _via(dtype: type, first: Array, second: Array) -> Array:
    return add(first.astype(dtype), second.astype(dtype)).astype(first.dtype)


def _as_if(dtype: type, first: Array, second: Array) -> Array:
    return add(first.view(dtype), second.view(dtype)).view(first.dtype)


def _truncated(first: Array, second: Array) -> Array:
    bits = add(first.astype(np.float32), second.astype(np.float32)).view(np.uint32)
    return (bits >> 16).astype(np.uint16).view(ElementType.BFLOAT16.dtype)


def _agree(predicted: Array, found: Array) -> bool:
    """Compare bit for bit, except for NaNs, which swapped values can be and which CPUs change."""
    unsigned = f"u{found.itemsize}"
    same = predicted.view(unsigned) == found.view(unsigned)
    for view in (lambda array: array), _swap:
        if same.any():  # NaNs alone prove nothing.
            same |= np.isnan(view(predicted)) & np.isnan(view(found))
    return bool(same.all())
