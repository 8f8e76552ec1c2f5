"""Parse a peer's JSON, and convert tensors to and from JSON lists."""

import json
from itertools import chain
from typing import Any

import numpy as np

from endian.core.byteorder import native
from endian.core.codec import as_bytes, frozen
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.narrowing import value_range
from endian.core.shapes import Shape
from endian.core.strings import decode_strings, encode_strings, object_array
from endian.core.types import Array, ElementType
from endian.serialization.kserve.messages import OBJECT_BYTES, Budget, brief
from endian.serialization.kserve.tensors import DATATYPES, RAW_ONLY, check_count, from_items

# For each kind of element, what JSON may give for it, and the words for that.
_ACCEPTED: dict[str, tuple[set[type], str]] = {
    "bool": ({bool}, "true or false"),
    "int": ({int}, "integers"),
    "uint": ({int}, "integers"),
    "float": ({int, float}, "numbers"),
    "string": ({str}, "strings"),
}


def parse_object(data: bytes | memoryview, budget: Budget) -> dict[str, Any]:
    # One character above U+FFFF makes Python take four bytes for every other one in its string.
    if not (ascii_only := as_bytes(data).max(initial=0) < 128):
        budget.spend(4 * len(data))
    try:
        source = str(data, "utf-8-sig")
        if ascii_only and "\\u" in source:
            budget.spend(4 * len(data))
        budget.spend(OBJECT_BYTES * sum(map(source.count, ",[{:")))
        document = json.loads(source)
    except RecursionError:
        raise MalformedError("the JSON is nested too deeply") from None
    except ValueError as error:  # This includes bad UTF-8, and integers of thousands of digits.
        raise MalformedError(f"the JSON does not parse: {error}") from None
    if not isinstance(document, dict):
        raise MalformedError(f"the JSON must be an object, not {brief(document)}")
    return document


def to_list(array: Array, datatype: str) -> list[Any]:
    _refuse_raw_only(datatype)
    if datatype == "BYTES":
        try:
            array = decode_strings(encode_strings(array), array.shape)
        except MalformedError as error:
            raise UnsupportedError(f"{error}; JSON holds only text, so use binary data") from None
    values: list[Any] = native(array).reshape(-1).tolist()
    return values


def from_list(data: object, datatype: str, shape: Shape, budget: Budget) -> Array:
    _refuse_raw_only(datatype)
    element = DATATYPES[datatype]
    values, found = _flattened(data, budget)
    accepted, words = _ACCEPTED[element.kind]
    if not found <= accepted:
        index = next(i for i, value in enumerate(values) if type(value) not in accepted)
        raise MalformedError(
            f"entry {index} is {brief(values[index])}, but {datatype} takes {words}"
        )
    check_count(len(values), datatype, shape)
    if element.kind == "string":
        return from_items(encode_strings(object_array(values, len(values))), shape)
    if element.kind == "float":
        return frozen(_floats(values, datatype).reshape(shape))
    _check_range(values, element)
    return frozen(np.array(values, element.dtype).reshape(shape))


def _refuse_raw_only(datatype: str) -> None:
    if datatype in RAW_ONLY:
        raise UnsupportedError(f"{datatype} cannot travel as JSON: use binary data")


def _flattened(data: object, budget: Budget) -> tuple[list[Any], set[type]]:
    """Return the values in `data`, flat or nested, and their types."""
    if not isinstance(data, list):
        raise MalformedError(f"'data' must be a list, not {brief(data)}")
    depth = 1
    while (found := set(map(type, data))) == {list}:
        depth += 1
        budget.limits.check("max_rank", depth, "the nesting of 'data'")
        if len(set(map(len, data))) > 1:
            raise MalformedError("the rows of 'data' differ in length")
        data = list(chain.from_iterable(data))
    return data, found


def _check_range(values: list[int], element: ElementType) -> None:
    """Check the range on Python's integers, which may be too wide for any array."""
    low, high = value_range(element)
    if values and (min(values) < low or max(values) > high):
        index = next(i for i, value in enumerate(values) if not low <= value <= high)
        raise MalformedError(
            f"entry {index} is {brief(values[index])}, "
            f"which does not fit {element} ({low} to {high})"
        )


def _floats(values: list[float], datatype: str) -> Array:
    try:
        wide = np.array(values, np.float64)
    except OverflowError:
        raise MalformedError(f"an entry is too large for {datatype}") from None
    with np.errstate(all="ignore"):
        array = wide.astype(DATATYPES[datatype].dtype, copy=False)
    if (overflowed := np.isinf(array) & ~np.isinf(wide)).any():
        index = int(np.argmax(overflowed))
        raise MalformedError(f"entry {index} is {wide[index]}, which is too large for {datatype}")
    return array
