"""Says in words when two values differ by a byte reversal."""

import struct
import sys
from itertools import islice
from typing import Any

from . import texts

_WIDTHS = (2, 4, 8)
_FLOATS = (("d", "float64"), ("f", "float32"), ("e", "float16"))
# An explanation is a courtesy: it must stay quick on huge or self-containing values.
_MOST_STEPS = 1000
_DEEPEST = 8


def explain(left: Any, right: Any, depth: int = 0) -> str | None:
    """A sentence such as "16777216 is 1 with its 4 bytes reversed", or None."""
    if is_array(left) or is_array(right):
        return _arrays(left, right)
    if isinstance(left, int) and isinstance(right, int):
        return _ints(left, right) or _moved(left, right)
    if texts.is_dtype(left) or texts.is_dtype(right):
        return texts.dtypes(left, right)
    if isinstance(left, str) and isinstance(right, str):
        return texts.compare(left, right)
    if isinstance(left, float) or isinstance(right, float):
        return _floats(left, right)
    if isinstance(left, bytes | bytearray | memoryview):
        return _bytes(bytes(left), bytes(right)) if _is_bytes(right) else None
    if depth < _DEEPEST:
        return _members(left, right, depth + 1)
    return None


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic)


def _is_bytes(value: object) -> bool:
    return isinstance(value, bytes | bytearray | memoryview)


def _ints(left: int, right: int) -> str | None:
    for width in _WIDTHS:
        size = 1 << 8 * width
        fits = -size // 2 <= min(left, right) and max(left, right) < size
        if fits and (left - right) % size:
            mirrored = (left % size).to_bytes(width, "big")
            if mirrored == (right % size).to_bytes(width, "little"):
                return f"{left} is {right} with its {width} bytes reversed"
    return None


def _moved(left: int, right: int) -> str | None:
    """Explain a value that is whole, but lies in the wrong part of its variable."""
    for narrow, wide in ((4, 8), (2, 4), (2, 8)):
        shift, size = 8 * (wide - narrow), 1 << 8 * narrow
        for damaged, intact in ((left, right), (right, left)):
            fits = intact and -size // 2 <= intact < size
            if fits and damaged in (intact << shift, (intact % size) << shift):
                # Programs multiply by 65536 for many other reasons.
                verb = "may have been" if shift == 16 else "was"
                return (
                    f"{damaged} is {intact} shifted by {shift} bits: a {narrow}-byte value {verb} "
                    f"stored into {'an' if wide == 8 else 'a'} {wide}-byte variable"
                )
    for bits in (16, 32, 64):
        size = 1 << 2 * bits
        fits = -size // 2 <= min(left, right) and max(left, right) < size
        ours, theirs = (divmod(each % size, 1 << bits) for each in (left, right))
        if fits and ours != theirs and ours == theirs[::-1]:
            return (
                f"{left % size:#x} and {right % size:#x}: the two {bits}-bit halves are exchanged"
            )
    return None


def _floats(left: Any, right: Any) -> str | None:
    if not (isinstance(left, int | float) and isinstance(right, int | float)) or left == right:
        return None
    # The damaged value is exact in its type; the expected one, such as 0.1, may be rounded.
    for damaged, intact in ((left, right), (right, left)):
        for code, name in _FLOATS:
            try:
                packed = struct.pack(f"<{code}", intact)
            except (OverflowError, struct.error):
                continue
            if packed != packed[::-1] and struct.unpack(f">{code}", packed)[0] == damaged:
                return f"{damaged} is {intact} with its {len(packed)} bytes reversed ({name})"
    for damaged, intact in ((left, right), (right, left)):
        if abs(intact) < 3e38 and damaged:
            high, low, *rest = struct.pack(">f", intact)
            if rest == [0, 0] and struct.unpack(">f", bytes((low, high, 0, 0)))[0] == damaged:
                return f"{damaged} is {intact} with its 2 bytes reversed (bfloat16)"
    return None


def _bytes(left: bytes, right: bytes) -> str | None:
    if len(left) != len(right) or left == right:
        return None
    shown = f"{_hex(left)} is {_hex(right)}"
    for width in (*_WIDTHS, 16):
        if len(left) > width and len(left) % width == 0 and _mirrored(left, right, width):
            return f"{shown} with each group of {width} bytes reversed"
    if left == right[::-1]:
        return f"{shown} with its {len(left)} bytes reversed"
    half = len(left) // 2
    if len(left) in (4, 8, 16) and left == right[half:] + right[:half]:
        return f"{shown}: the two {8 * half}-bit halves are exchanged".replace(" is ", " and ")
    return _fields(left, right)


def _mirrored(left: bytes, right: bytes, width: int) -> bool:
    return all(left[i::width] == right[width - 1 - i :: width] for i in range(width))


def _fields(left: bytes, right: bytes) -> str | None:
    """Reversed fields among bytes that agree, such as length prefixes or data after a header."""
    found: list[slice] = []
    position = 0
    while len(found) < _MOST_STEPS and (first := first_difference(left, right, position)) >= 0:
        candidates = (
            slice(start, start + width)
            for width in _WIDTHS
            for start in range(first, max(position, first - width + 1) - 1, -1)
            if start + width <= len(left)
        )
        field = next((each for each in candidates if left[each] == right[each][::-1]), None)
        if field is None:
            return None
        found.append(field)
        position = field.stop
    field = found[0]
    at_least = "at least " if len(found) == _MOST_STEPS else ""
    more = f", and so are {at_least}{len(found) - 1} later field(s)" if len(found) > 1 else ""
    return (
        f"the {field.stop - field.start} bytes at offset {field.start} are reversed "
        f"({_hex(left[field])} for {_hex(right[field])}){more}"
    )


def first_difference(left: bytes, right: bytes, start: int = 0) -> int:
    """The first offset from `start` at which they differ, or -1."""
    block = 256
    for offset in range(start, max(len(left), len(right)), block):
        ours, theirs = left[offset : offset + block], right[offset : offset + block]
        if ours != theirs:
            return offset + next(i for i in range(block) if ours[i : i + 1] != theirs[i : i + 1])
    return -1


def _hex(data: bytes) -> str:
    return data[:16].hex(" ") + (" ..." if len(data) > 16 else "")


def _members(left: Any, right: Any, depth: int) -> str | None:
    pairs: Any
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        if len(left) != len(right):
            return None
        pairs = enumerate(zip(left, right, strict=True))
    elif isinstance(left, dict) and isinstance(right, dict):
        pairs = ((key, (value, right[key])) for key, value in left.items() if key in right)
    else:
        return None
    for key, (ours, theirs) in islice(pairs, _MOST_STEPS):
        if is_array(ours) or is_array(theirs):
            if sentence := _arrays(ours, theirs):
                return f"at [{key!r}], {sentence}"
        elif ours != theirs:
            sentence = explain(ours, theirs, depth)
            if sentence and sentence.startswith("at ["):
                return f"at [{key!r}]{sentence.removeprefix('at ')}"
            return f"at [{key!r}], {sentence}" if sentence else None
    return None


def _arrays(left: Any, right: Any) -> str | None:
    numpy = sys.modules["numpy"]
    for damaged, intact in ((left, right), (right, left)):
        if not is_array(damaged) or not isinstance(intact, _array_likes()):
            continue
        dtype = damaged.dtype
        width = swap_width(dtype)
        if width not in _WIDTHS or dtype.names or dtype.kind in "OSU":
            continue
        if not dtype.isnative:
            dtype = dtype.newbyteorder("=")
        try:
            with numpy.errstate(all="ignore"):
                pair = numpy.broadcast_arrays(
                    numpy.asarray(damaged).astype(dtype), numpy.asarray(intact).astype(dtype)
                )
        except (TypeError, ValueError, OverflowError):
            continue
        ours, theirs = (numpy.ascontiguousarray(each).reshape(-1) for each in pair)
        our_bytes, their_bytes = ours.tobytes(), theirs.tobytes()
        if our_bytes == their_bytes or not _mirrored(our_bytes, their_bytes, width):
            continue
        index = first_difference(our_bytes, their_bytes) // dtype.itemsize
        unit = "its" if width == dtype.itemsize else "each part's"
        sentence = f"{ours[index]!s} is {theirs[index]!s} with {unit} {width} bytes reversed"
        if pair[0].ndim == 0:
            return f"{sentence} ({dtype.name})"
        where = [int(i) for i in numpy.unravel_index(index, pair[0].shape)]
        return f"every {dtype.name} element is byte-reversed: at {where}, {sentence}"
    if is_array(left) and is_array(right) and left.dtype == right.dtype == "u1":
        return _bytes(left.tobytes(), right.tobytes())
    # A value read at one width may have been widened since.
    plain = [
        each.tolist() if is_array(each) and each.size < 1e5 else each for each in (left, right)
    ]
    return None if any(map(is_array, plain)) else explain(*plain)


def _array_likes() -> tuple[type, ...]:
    numpy = sys.modules["numpy"]
    return numpy.ndarray, numpy.generic, list, tuple, int, float, complex


def swap_width(dtype: Any) -> int:
    """The size of the units whose bytes a change of byte order reverses."""
    return int(dtype.itemsize) // (2 if "complex" in dtype.name else 1)
