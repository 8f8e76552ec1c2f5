"""How a long piece of work says where it is. The library prints nothing itself."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias, TypeVar

Progress: TypeAlias = Callable[[str], None]
"""Is told what is being done now, in a few words, and "" when there is nothing to show."""

_Item = TypeVar("_Item")
_UPDATES = 1000


def silent(doing: str) -> None:
    """The `Progress` that shows nothing."""


def counted(items: Collection[_Item], doing: str, progress: Progress) -> Iterator[_Item]:
    """Yield `items`, and tell `progress` how far it is: "checking tensor 12 of 3,095"."""
    total = len(items)
    stride = total // _UPDATES + 1
    for done, item in enumerate(items):
        if not done % stride:
            progress(f"{doing} {done + 1:,} of {total:,}")
        yield item
