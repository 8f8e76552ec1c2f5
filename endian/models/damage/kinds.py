"""The kinds of byte-order damage, and how to undo each on a tensor's little-endian bytes.

Every kind acts within groups of 16 bytes, so a tensor can be repaired piece by piece.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from endian.core.blocks import BlockType, StoredType
from endian.core.byteorder import reversed_fields, reversed_units
from endian.core.errors import MalformedError, UnsupportedError
from endian.core.types import Array, ElementType
from endian.models.damage import widening

_WIDTHS = (2, 4, 8, 16)

SPELLINGS = (
    "reversed, reversed:WIDTH, widened:TYPE, neighbours, halves, entries, narrowed or intact"
)


@dataclass(frozen=True)
class Damage:
    """What happened to a tensor. `str` gives the words, and `spelling` the option's form."""

    @property
    def spelling(self) -> str:
        raise NotImplementedError

    def fitted(self, element: ElementType) -> "Damage":
        """This damage as it applies to `element`, or an error if it cannot."""
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        """The bytes that this damage would have turned into the bytes `data`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reversed(Damage):
    """Each run of `width` bytes is reversed, and a shorter rest is not. 0 is the type's own."""

    width: int = 0

    def __str__(self) -> str:
        return f"reversed at width {self.width}"

    @property
    def spelling(self) -> str:
        return f"reversed:{self.width}"

    def fitted(self, element: ElementType) -> "Reversed":
        return self if self.width else Reversed(element.swap_width)

    def undo(self, data: Array, element: ElementType) -> Array:
        return _reversed(data, self.width)


@dataclass(frozen=True)
class ReversedFields(Damage):
    """Blocks are in the other byte order. It is the one kind that they can have."""

    def __str__(self) -> str:
        return "reversed in each field"

    @property
    def spelling(self) -> str:
        return "reversed"


@dataclass(frozen=True)
class Widened(Damage):
    """Each value was reversed while it was a `narrow`, and then converted."""

    narrow: ElementType

    def __str__(self) -> str:
        return f"reversed as {self.narrow} before widening"

    @property
    def spelling(self) -> str:
        return f"widened:{self.narrow.name.lower()}"

    def fitted(self, element: ElementType) -> "Widened":
        if self.narrow not in widening.sources(element):
            raise UnsupportedError(f"{element} cannot have been widened from {self.narrow}")
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        narrow = widening.narrowed(data, element, self.narrow)
        if narrow is None:
            raise MalformedError(f"it was not widened from {self.narrow}: some values do not fit")
        return widening.widened(_reversed(narrow, self.narrow.swap_width), self.narrow, element)


@dataclass(frozen=True)
class Neighbours(Damage):
    """Reversed at twice the type's width, then at its own: an odd last element stays reversed."""

    def __str__(self) -> str:
        return "neighbours exchanged"

    @property
    def spelling(self) -> str:
        return "neighbours"

    def fitted(self, element: ElementType) -> "Neighbours":
        if element.kind == "complex":
            raise UnsupportedError(f"the neighbours in {element} are its halves: say halves")
        return self

    def undo(self, data: Array, element: ElementType) -> Array:
        return _reversed(_reversed(data, element.swap_width), 2 * element.swap_width)


@dataclass(frozen=True)
class Halves(Neighbours):
    """A complex number was reversed as one unit, and then by halves."""

    def __str__(self) -> str:
        return "complex halves exchanged"

    @property
    def spelling(self) -> str:
        return "halves"

    def fitted(self, element: ElementType) -> "Halves":
        if element.kind != "complex":
            raise UnsupportedError(f"{element} is not complex, and has no halves")
        return self


@dataclass(frozen=True)
class Narrowed(Damage):
    """Reversed in a wider integer, then cut down: only the sign is left, so there is no undoing."""

    def __str__(self) -> str:
        return "zeroed by narrowing"

    @property
    def spelling(self) -> str:
        return "narrowed"


@dataclass(frozen=True)
class Entries(Damage):
    """A typed field's entries are reversed at their own width, which is more than the type's."""

    width: int = 0

    def fitted(self, element: ElementType) -> "Entries":
        return Entries(8 if element.field == "uint64_data" else 4)

    def __str__(self) -> str:
        return f"entries reversed at width {self.width}"

    @property
    def spelling(self) -> str:
        return "entries"

    def undo(self, data: Array, element: ElementType) -> Array:
        return data  # Such entries fit the type only once reversed, so reading has undone it.


def fitted(damage: Damage, kind: StoredType) -> Damage:
    """`damage` as it applies to an element type or a block type, or an error if it cannot."""
    if not isinstance(kind, BlockType):
        return damage.fitted(kind)
    if damage not in (Reversed(), ReversedFields()):
        raise UnsupportedError(f"the fields of {kind} have widths of their own: say reversed")
    return ReversedFields()


def undone(damage: Damage, data: Array, kind: StoredType) -> Array:
    """`undo`, for a damage that is fitted to an element type or a block type."""
    return reversed_fields(data, kind) if isinstance(kind, BlockType) else damage.undo(data, kind)


def parse(spelling: str) -> Damage | None:
    """The damage that an option names. `intact` is none."""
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
    """The kinds that change single values, the likeliest first.

    Reversal at a greater width also moves values, but changes each just as the type's own does.
    """
    own = element.swap_width
    if own == 1:
        return ()
    narrower = [Reversed(width) for width in reversed(_WIDTHS) if width < own]
    return (Reversed(own), *map(Widened, widening.sources(element)), *narrower)


def _reversed(data: Array, width: int) -> Array:
    if width == 1:
        return data
    whole = data.size - data.size % width
    head = reversed_units(data[:whole], min(width, 8))
    if width == 16:
        head = head.reshape(-1, 2, 8)[:, ::-1].reshape(-1)
    return head if whole == data.size else np.concatenate([head, data[whole:]])
