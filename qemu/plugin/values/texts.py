"""Says in words when two texts or dtypes differ by byte order, or an exception shows a reversal."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import Any

_DTYPE = re.compile(r"""(['"]?)(?<![\w<>])([<>])([iufc])(2|4|8|16)\b\1""")
_NAMED = re.compile(r"""(['"])((?:u?int|float|complex)\d+)\1""")
# NumPy's repr leaves these out when they are native.
_IMPLIED = re.compile(r",\s+dtype=(?:int64|float64|complex128)\b")
_ORDER = re.compile(r"[<>](?=U\d|[mM]8)")
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_NUMBER = re.compile(r"(?<![\w.])(?:0[xX][\da-fA-F]{1,16}|-?\d{1,20})(?!\w|\.\d)")
_MOST_NUMBERS = 20


def compare(left: str, right: str) -> str | None:
    if left == right:
        return None
    for name in ("utf-16", "utf-32"):
        if left.encode(f"{name}-le", "surrogatepass") == right.encode(
            f"{name}-be", "surrogatepass"
        ):
            return _code_units(name)
    if _without_order(left) != _without_order(right):
        return None
    foreign = "<" if sys.byteorder == "big" else ">"
    ours, theirs = ({found[0].strip("'\"") for found in _DTYPE.finditer(x)} for x in (left, right))
    codes = sorted(code for code in ours ^ theirs if code[0] == foreign)
    if not codes and _ORDER.findall(left) == _ORDER.findall(right):
        return None
    detail = f": '{codes[0]}' is not native here" if codes else ""
    return f"the texts differ only in a dtype's byte order{detail}"


def _code_units(name: str) -> str:
    return f"without a byte-order mark, '{name}' reads in host order: each code unit is reversed"


def _without_order(text: str) -> str:
    text = _DTYPE.sub(lambda found: f"{_KINDS[found[3]]}{8 * int(found[4])}", text)
    return _ORDER.sub("", _IMPLIED.sub("", _NAMED.sub(r"\2", text)))


def is_dtype(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].dtype)


def dtypes(left: Any, right: Any) -> str | None:
    if not all(is_dtype(each) or isinstance(each, str | type) for each in (left, right)):
        return None
    try:
        left, right = map(sys.modules["numpy"].dtype, (left, right))
    except TypeError:
        return None
    if left == right or left.newbyteorder("=") != right.newbyteorder("="):
        return None
    ours, theirs = (each.descr if each.names else each.str for each in (left, right))
    return f"the dtypes differ only in byte order: {ours!r} and {theirs!r}"


def in_exception(error: BaseException, nearby: Iterable[object]) -> str | None:
    """Explain a reversal in an error. `nearby` are the variables of the frames that it left."""
    if isinstance(error, UnicodeDecodeError):
        return _undecodable(error)
    words = _NUMBER.findall(str(error)[:2000])[:_MOST_NUMBERS]
    numbers = {word: int(word, 16 if "x" in word.lower() else 10) for word in words}
    for (word, number), (other, intact) in permutations(numbers.items(), 2):
        # Small numbers pair up by chance, as 256 and 1 do.
        for width in (4, 8) if min(number, intact) % 256 == 0 or intact < 256 else (2, 4, 8):
            if abs(number) > abs(intact) and _reverse(number, width) == intact:
                return f"{word}, in the message, is {other} with its {width} bytes reversed"
    if sys.byteorder != "big":
        return None
    buffers = list(_buffers(nearby))
    for word, number in numbers.items():
        for width in (4, 8):
            intact = _reverse(number, width) or 0
            if 0 < intact < 1 << 16 and abs(number) >= 1 << 24:
                read = any(intact.to_bytes(width, "little") in each for each in buffers)
                # A power of two is more often a limit.
                if read or abs(number).bit_count() > 1:
                    claim = f"{'is' if read else 'may be'} {intact}"
                    return f"{word}, in the message, {claim} with its {width} bytes reversed"
    return None


def _reverse(number: int, width: int) -> int | None:
    try:
        return int.from_bytes(number.to_bytes(width, "big", signed=number < 0), "little")
    except OverflowError:
        return None


def _buffers(values: Iterable[object]) -> Iterator[bytes | bytearray]:
    for value in values:
        if type(value) in (bytes, bytearray):
            yield value  # type: ignore[misc]
        elif type(value) is io.BytesIO and not value.closed:
            yield value.getvalue()


def _undecodable(error: UnicodeDecodeError) -> str | None:
    name = error.encoding[:6]
    host, other = ("-be", "-le") if sys.byteorder == "big" else ("-le", "-be")
    if name not in ("utf-16", "utf-32") or not error.encoding.endswith(host):
        return None
    try:
        error.object.decode(name + other)
    except UnicodeDecodeError:
        return None
    return f"these bytes are valid {name}{other}; with no mark, '{name}' reads in host order"
