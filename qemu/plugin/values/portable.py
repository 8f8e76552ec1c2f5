"""Bytes and arrays in a form that is the same on either byte order, and how two of them differ."""

import json
import struct
import sys
from typing import Any, NamedTuple

from . import reversal

_UNSIGNED = {2: "H", 4: "I", 8: "Q"}


class Value(NamedTuple):
    """A value in a form that is the same on either byte order."""

    kind: str
    data: bytes


def freeze(value: Any) -> Value:
    """Convert an array to its type, shape and little-endian bytes. Bytes stay as they are."""
    __tracebackhide__ = True
    if "numpy" in sys.modules and hasattr(value, "__array__"):
        array = sys.modules["numpy"].asarray(value)
        return Value(f"{_type_name(array.dtype)}{list(array.shape)}", _array_bytes(array))
    try:
        view = memoryview(value)
    except TypeError:
        raise TypeError(f"same_bytes takes bytes or an array, not {type(value).__name__}") from None
    data = view.tobytes()
    if view.itemsize == 1:
        return Value("bytes", data)
    order, code = view.format[:-1], view.format[-1]
    if order not in ("", "@", "=", "<", ">", "!") or view.itemsize not in _UNSIGNED:
        raise TypeError(f"same_bytes cannot compare a buffer of format {view.format!r}")
    layout = f"{len(data) // view.itemsize}{_UNSIGNED[view.itemsize]}"
    data = struct.pack(f"<{layout}", *struct.unpack(order + layout, data))
    return Value(f"buffer of {code!r}{list(view.shape or ())}", data)


def _type_name(dtype: Any) -> str:
    if dtype.names:
        return f"({', '.join(f'{name}: {_type_name(dtype[name].base)}' for name in dtype.names)})"
    return str(dtype.name)


def _array_bytes(array: Any) -> bytes:
    __tracebackhide__ = True
    dtype = array.dtype
    if dtype.names:
        return b"".join(_array_bytes(array[name]) for name in dtype.names)
    if dtype.kind in "OT":
        items = [item.encode() if isinstance(item, str) else item for item in array.flat]
        if not all(isinstance(item, bytes) for item in items):
            raise TypeError("same_bytes takes an object array only if it holds str or bytes")
        return b"".join(struct.pack("<Q", len(item)) + item for item in items)
    if dtype.type.__name__ in ("longdouble", "clongdouble", "float128", "complex256"):
        raise TypeError("same_bytes cannot compare long doubles: their format depends on the CPU")
    width = 4 if dtype.kind == "U" else reversal.swap_width(dtype)
    data: bytes = array.tobytes()
    if dtype.kind == "S" or dtype.type.__name__ == "void" or width not in _UNSIGNED:
        return data
    # Through unsigned integers, which keep NaN payloads; ml_dtypes' own swaps do nothing.
    order = dtype.byteorder.replace("|", "=")
    units = sys.modules["numpy"].frombuffer(data, f"{order}u{width}")
    return bytes(units.astype(f"<u{width}").tobytes())


def describe(here: Value, native: Value) -> str | None:
    if here.kind != native.kind:
        return f"{here.kind} here, {native.kind} natively"
    if len(here.data) != len(native.data):
        return f"{len(here.data)} bytes here, {len(native.data)} natively"
    if here.data == native.data:
        return None
    if sentence := reversal.explain(_thaw(here), _thaw(native)):
        return sentence
    offset = reversal.first_difference(here.data, native.data)
    ours, theirs = (value.data[offset : offset + 8].hex(" ") for value in (here, native))
    return f"{here.kind} from offset {offset}: {ours} here, {theirs} natively"


def _thaw(value: Value) -> object:
    """Convert back to an array of numbers, which is easier to explain, or else to bytes."""
    name, _, shape = value.kind.partition("[")
    numpy = sys.modules.get("numpy")
    if numpy is None or not name.startswith(("int", "uint", "float", "bfloat", "complex")):
        return value.data
    dtype = numpy.dtype(name)
    width = reversal.swap_width(dtype)
    units = numpy.frombuffer(value.data, f"<u{width}").astype(f"=u{width}")
    return units.view(dtype).reshape(json.loads(f"[{shape}"))
