"""The kinds of byte-order damage, and how to undo each on a tensor's little-endian bytes.

Every kind acts within groups of 16 bytes, so a tensor can be repaired piece by piece.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from endian.core.blocks import BlockType, StoredType
from endian.core.byteorder import reversed_fields, reversed_units
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.types import Array, ElementType
from endian.models.damage import bit_patterns

_WIDTHS = (2, 4, 8, 16)

SPELLINGS = (
    "reversed, reversed:WIDTH, widened:TYPE, neighbours, halves, entries, narrowed or intact"
)


@dataclass(frozen=True)
class Damage:
    """What happened to a tensor. `str` describes it, and `spelling` is its name in options."""

    _words: ClassVar[str]
    _spelling: ClassVar[str]

    def __str__(self) -> str:
        return self._words.format(**vars(self))

    @property
    def spelling(self) -> str:
        return self._spelling.format(**vars(self)).lower()

    def fitted(self, element: ElementType) -> "Damage":
        """Return this damage as it applies to `element`, or raise an error if it cannot apply."""
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        """Return the bytes that this damage would have turned into the bytes `data`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reversed(Damage):
    """Each run of `width` bytes is reversed, but not a shorter rest. 0 means the type's width."""

    width: int = 0

    _words, _spelling = "reversed at width {width}", "reversed:{width}"

    def fitted(self, element: ElementType) -> "Reversed":
        return self if self.width else Reversed(element.swap_width)

    def undo(self, data: Array, element: ElementType) -> Array:
        return _reversed(data, self.width)


@dataclass(frozen=True)
class ReversedFields(Damage):
    """Blocks are in the other byte order, which is the only damage that they can have."""

    _words, _spelling = "reversed in each field", "reversed"


@dataclass(frozen=True)
class Widened(Damage):
    """Each value was reversed while it was a `narrow`, and then converted."""

    narrow: ElementType

    _words, _spelling = "reversed as {narrow} before widening", "widened:{narrow}"

    def fitted(self, element: ElementType) -> "Widened":
        if self.narrow not in bit_patterns.sources(element):
            raise UnsupportedError(f"{element} cannot have been widened from {self.narrow}")
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        narrow = bit_patterns.narrowed(data, element, self.narrow)
        if narrow is None:
            raise MalformedError(f"it was not widened from {self.narrow}: some values do not fit")
        return bit_patterns.widened(_reversed(narrow, self.narrow.swap_width), self.narrow, element)


@dataclass(frozen=True)
class Neighbours(Damage):
    """Pairs were reversed as one unit, and then each element, so an odd last one is reversed."""

    _words, _spelling = "neighbours exchanged", "neighbours"

    def fitted(self, element: ElementType) -> "Neighbours":
        if element.kind == "complex":
            raise UnsupportedError(f"the neighbours in {element} are its halves: say halves")
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        return _reversed(_reversed(data, element.swap_width), 2 * element.swap_width)


@dataclass(frozen=True)
class Halves(Neighbours):
    """A complex number was reversed as one unit, and then by halves."""

    _words, _spelling = "complex halves exchanged", "halves"

    def fitted(self, element: ElementType) -> "Halves":
        if element.kind != "complex":
            raise UnsupportedError(f"{element} is not complex, and has no halves")
        return self


@dataclass(frozen=True)
class Narrowed(Damage):
    """Values were reversed in a wider integer and then cut down, so only their signs are left."""

    _words, _spelling = "zeroed by narrowing", "narrowed"


@dataclass(frozen=True)
class Entries(Damage):
    """A typed field's entries are reversed at their own width, which is more than the type's."""

    width: int = 0

    _words, _spelling = "entries reversed at width {width}", "entries"

    def fitted(self, element: ElementType) -> "Entries":
        return Entries(8 if element.field == "uint64_data" else 4)

    def undo(self, data: Array, element: ElementType) -> Array:
        return data  # `TensorBytes` has already reversed the entries in order to read them.


def fitted(damage: Damage, kind: StoredType) -> Damage:
    """Call `Damage.fitted`, for a `kind` that may also be a block type."""
    if not isinstance(kind, BlockType):
        return damage.fitted(kind)
    if damage not in (Reversed(), ReversedFields()):
        raise UnsupportedError(f"the fields of {kind} have widths of their own: say reversed")
    return ReversedFields()


def undone(damage: Damage, data: Array, kind: StoredType) -> Array:
    """Call `Damage.undo`, for a `kind` that may also be a block type."""
    return reversed_fields(data, kind) if isinstance(kind, BlockType) else damage.undo(data, kind)


def parse(spelling: str) -> Damage | None:
    """Parse the name of a kind of damage, as given in an option. `intact` gives None."""
    match spelling.strip().lower().split(":"):
        case ["intact"]:
            return None
        case ["reversed"]:
            return Reversed()
        case ["reversed", width] if width in map(str, _WIDTHS):
            return Reversed(int(width))
        case ["reversed", width]:
            raise MalformedError(f"the width must be 2, 4, 8 or 16 bytes, not {width!r}")
        case ["widened", name]:
            return Widened(ElementType.of({"float32": "FLOAT"}.get(name, name.upper())))
        case ["neighbours" | "neighbors"]:
            return Neighbours()
        case ["halves"]:
            return Halves()
        case ["entries"]:
            return Entries()
        case ["narrowed"]:
            return Narrowed()
    raise MalformedError(f"{spelling!r} is not a kind of damage: say {SPELLINGS}")


@cache
def visible_in_values(element: ElementType) -> tuple[Reversed | Widened, ...]:
    """Return the kinds that change single values, the likeliest first.

    Reversal at a greater width also moves values, but changes each just as the type's own does.
    """
    own = element.swap_width
    if own == 1:
        return ()
    narrower = [Reversed(width) for width in reversed(_WIDTHS) if width < own]
    return (Reversed(own), *map(Widened, bit_patterns.sources(element)), *narrower)


def _reversed(data: Array, width: int) -> Array:
    if width == 1:
        return data
    whole = data.size - data.size % width
    head = reversed_units(data[:whole], min(width, 8))
    if width == 16:
        head = head.reshape(-1, 2, 8)[:, ::-1].reshape(-1)
    return head if whole == data.size else np.concatenate([head, data[whole:]])
