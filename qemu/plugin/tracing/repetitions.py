"""Counts the statements and calls that a test runs too often to be followed each time."""

from typing import Any

from .steps import Totals


class Repetitions:
    """Uses an `earlier` run's totals to find a loop's last rounds, in which a test fails."""

    def __init__(self, earlier: Totals = ()) -> None:
        self._ends = {tuple(key): total for key, total in earlier}
        self.totals: dict[tuple[Any, ...], int] = {}

    def is_among_the_last(self, key: tuple[Any, ...], number: int, last: int) -> bool:
        self.totals[key] = number
        return 0 <= self._ends.get(key, 0) - number < last
