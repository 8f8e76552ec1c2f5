"""Tables for people and JSON for programs."""

import json
import sys
from collections.abc import Iterable, Sequence

from endian.core.errors import printable

# One long name should not push every other row off the screen.
_WIDEST_PADDING = 60


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with control characters escaped."""
    table = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    print("\n".join(lines))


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
