"""Tables for people and JSON for programs.

A table is printed whole, with its conclusion last, unless `RowChoice.is_too_long`. Then the report
is the conclusion, `print_groups`, `print_first` of the worst, and `print_next`.
"""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from endian.core.errors import printable

# One long name should not push every other row off the screen.
_WIDEST_PADDING = 60
# The same in a log as on a terminal, so that a report does not depend on where it is read.
SCREENFUL = 40
GROUPS_SHOWN = 10
FEW = 5

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class RowChoice:
    """Which rows the user asked for. A conclusion and an exit code are always about all of them."""

    everything: bool = False
    patterns: tuple[str, ...] = ()

    def chosen(self, items: Iterable[_Item], name: Callable[[_Item], str]) -> list[_Item]:
        """The items that `--name` asks for, and all of them without it."""
        if not self.patterns:
            return list(items)
        found = [item for item in items if self._fits(name(item))]
        if not found:
            warn(f"no name fits {' or '.join(map(repr, self.patterns))}")
        return found

    def is_too_long(self, rows: Sized) -> bool:
        """Whether `rows` should be summed up, not listed."""
        return len(rows) > SCREENFUL and not (self.everything or self.patterns)

    def _fits(self, name: str) -> bool:
        return any(each in name or fnmatchcase(name, each) for each in self.patterns)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with control characters escaped."""
    table = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    print("\n".join(lines))


def print_groups(header: Sequence[str], rows: Iterable[Sequence[object]], noun: str) -> None:
    """Print one line for the rows that are alike but for their first cell, which is a name.

    `header` is for the other cells. Groups come in the order of their first rows, so put the worst
    rows first: only the first few groups are shown.
    """
    by_cells: dict[tuple[object, ...], list[str]] = {}
    for name, *cells in rows:
        by_cells.setdefault(tuple(cells), []).append(str(name))
    groups = list(by_cells.items())
    print_table(
        (f"{noun}s", *header, "names"),
        ((f"{len(names):,}", *cells, names_text(names)) for cells, names in groups[:GROUPS_SHOWN]),
    )
    if rest := groups[GROUPS_SHOWN:]:
        members = count_text(sum(len(names) for _, names in rest), noun)
        print(f"... and {members} in {count_text(len(rest), 'more group')}")


def print_first(
    header: Sequence[str], rows: Sequence[Any], cells: Callable[[Any], Sequence[object]] = tuple
) -> None:
    """Print the first few of `rows`, and count the others."""
    print_table(header, map(cells, rows[:FEW]))
    if len(rows) > FEW:
        print(f"... and {len(rows) - FEW:,} more")


def print_next(purpose: str, *arguments: object) -> None:
    """Print a command that can be pasted: `print_next("To mend it", "repair", path, ...)`."""
    print_line(f"{purpose}: {shlex.join(['endian', *map(str, arguments)])}")


def print_how_to_mend(model: Path) -> None:
    file = model if model.name not in ("", "..") else model.resolve()
    if file.is_dir() or file.suffix.lower() == ".json":  # An index of shards needs a folder.
        name = f"{file.name.removesuffix('.json')}.mended"
    else:
        name = f"mended.{file.name}"
    print_next("To mend it", "repair", model, "-o", file.with_name(name))


def print_how_to_list(noun: str = "tensor") -> None:
    print(f"Add --all to list every {noun}, or --name PATTERN for some.")


def print_line(text: str) -> None:
    """Print a line that may quote a file."""
    print(printable(text))


def print_fault(text: str, way_round: str) -> None:
    """Print another library's fault, and what to do about it."""
    print_line(text)
    print_line(f"  way round: {way_round}")


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def warn(text: str) -> None:
    print(f"endian: warning: {printable(text)}", file=sys.stderr)


def shape_text(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def names_text(names: Sequence[str]) -> str:
    """A pattern for `--name` where only numbers tell `names` apart, and else the first of them."""
    pieces = [re.split(r"([0-9]+)", name) for name in names]
    if any(each[::2] != pieces[0][::2] for each in pieces):
        return f"{names[0]}, ..."
    return "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*pieces, strict=True))
