"""The one renderer of reports: tables for people, and JSON for programs."""

import argparse
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from endian.core.errors import EXIT_CLEAN, EXIT_FINDING, printable
from endian.progress import count_text as count_text
from endian.progress import warn as warn

# One long name should not push every other row off the screen.
_WIDEST_PADDING = 60
# The same in a log as on a terminal, so that a report does not depend on where it is read.
_SCREENFUL = 40
_GROUPS_SHOWN = 10
_NAMES_SHOWN = 3
FEW = 5


class Report(Protocol):
    @property
    def ok(self) -> bool: ...

    def as_json(self) -> dict[str, Any]: ...


_Report = TypeVar("_Report", bound=Report)


class Row(NamedTuple):
    cells: Sequence[object]
    """The cells, of which the first is a name."""
    severity: int = 0
    """--quiet leaves out the rows in which this is 0."""
    size: int = 0


def tensor_row(tensor: Any, *cells: object, severity: int = 0) -> Row:
    """Make a row that starts with the name, type and shape of `tensor`."""
    return Row((tensor.name, tensor.type, list(tensor.shape), *cells), severity, prod(tensor.shape))


class ReportTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Row]
    noun: str = "tensor"
    grouped_by: Sequence[str] = ()
    """The columns that a summary groups rows by. Without any, it shows the first rows."""


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report as text. If the tables outgrow a screen, the conclusion leads a summary of them."""

    intro: Sequence[str] = ()
    tables: Sequence[ReportTable] = ()
    notes: Sequence[str] = ()
    conclusion: Sequence[str] = ()
    next_steps: Sequence[str] = ()


def show(report: _Report, page_of: Callable[[_Report], Page], args: argparse.Namespace) -> int:
    """Print `report` as the options in `args` ask, and return the command's exit code."""
    if args.json:
        print_json(report.as_json())
    else:
        _print_page(page_of(report), vars(args))
    return EXIT_CLEAN if report.ok else EXIT_FINDING


def _print_page(page: Page, options: dict[str, Any]) -> None:
    patterns = options.get("name", [])

    def is_listed(row: Row) -> bool:
        name = str(row.cells[0])
        is_named = not patterns or any(each in name or fnmatchcase(name, each) for each in patterns)
        return is_named and (row.severity > 0 or not options.get("quiet"))

    chosen = (table._replace(rows=list(filter(is_listed, table.rows))) for table in page.tables)
    tables = [table for table in chosen if table.rows]
    if patterns and not tables:
        warn(f"no name fits {' or '.join(map(repr, patterns))}")
    is_long = sum(len(table.rows) for table in tables) > _SCREENFUL
    if is_long and not (options.get("all", True) or patterns):
        _print_lines([*page.conclusion, *page.intro])
        for table in tables:
            _print_summary(table)
        advice = f"Add --all to list every {tables[0].noun}, or --name PATTERN for some."
        _print_lines(["", *page.notes, advice, *page.next_steps])
        return
    _print_lines(page.intro)
    for index, table in enumerate(tables):
        if index or page.intro:
            print()
        print_table(table.header, (row.cells for row in table.rows))
    _print_lines([*page.notes, *page.conclusion, *page.next_steps])


def _print_summary(table: ReportTable) -> None:
    """Print one line for the rows that are alike, and then the worst few rows."""
    rows = sorted(table.rows, key=lambda row: (-row.severity, -row.size))
    if columns := [table.header.index(name) for name in table.grouped_by]:
        by_cells: dict[tuple[str, ...], list[str]] = {}
        for row in rows:
            alike = tuple(str(row.cells[column]).partition(": ")[0] for column in columns)
            by_cells.setdefault(alike, []).append(str(row.cells[0]))
        groups = [(f"{len(names):,}", *key, names_text(names)) for key, names in by_cells.items()]
        print()
        print_table((f"{table.noun}s", *table.grouped_by, "names"), groups[:_GROUPS_SHOWN])
        if rest := list(by_cells.values())[_GROUPS_SHOWN:]:
            members = count_text(sum(map(len, rest)), table.noun)
            print(f"... and {members} in {count_text(len(rest), 'more group')}")
        rows = [row for row in rows if row.severity]
    if rows:
        print()
        print_table(table.header, (row.cells for row in rows[:FEW]))
    if len(rows) > FEW:
        print(f"... and {len(rows) - FEW:,} more")


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print_line(line)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with control characters escaped."""
    table = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    print("\n".join(lines))


def next_command(purpose: str, *arguments: object) -> str:
    """Return a line with a command that can be pasted."""
    return f"{purpose}: {shlex.join(['endian', *map(str, arguments)])}"


def repair_command(model: Path) -> str:
    file = model if model.name not in ("", "..") else model.resolve()
    if file.is_dir() or file.suffix.lower() == ".json":  # An index of shards needs a folder.
        name = f"{file.name.removesuffix('.json')}.repaired"
    else:
        name = f"repaired.{file.name}"
    return next_command("To repair it", "repair", model, "-o", file.with_name(name))


def hazard_lines(hazards: Iterable[Any], label: str = "warning") -> Iterator[str]:
    for hazard in hazards:
        names = ", ".join(map(repr, hazard.tensors[:_NAMES_SHOWN]))
        if (more := len(hazard.tensors) - _NAMES_SHOWN) > 0:
            names += f" and {more:,} more"
        line = f"{'damaged' if hazard.is_damage else label}: {hazard.text}"
        yield f"{line} ({names})" if names else line
        yield f"  next step: {hazard.way_round}"


def brief(value: Any) -> str:
    """Shorten a value such as a vocabulary or a chat template. --json prints them whole."""
    if isinstance(value, list):
        rest = [f"... {len(value):,} in all"] if len(value) > 4 else []
        return f"[{', '.join([*map(brief, value[:4]), *rest])}]"
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return f"{text[:70]}... {len(text):,} characters in all" if len(text) > 70 else text


def print_line(text: str) -> None:
    """Print a line that may quote a file."""
    print(printable(text))


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2, allow_nan=False))


def names_text(names: Sequence[str]) -> str:
    """Sum up `names` as a pattern for `--name` if only numbers differ, or else give the first."""
    pieces = [re.split(r"([0-9]+)", name) for name in names]
    if any(each[::2] != pieces[0][::2] for each in pieces):
        return f"{names[0]}, ..."
    return "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*pieces, strict=True))
