"""Runs tests again with tracing, on s390x and in the twin."""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from endian.qemu.engine.reports import outcome_of
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.traces.comparison import TraceComparison
from endian.qemu.engine.traces.origins import FaultOrigin, further_back
from endian.qemu.plugin.tracing import steps
from endian.qemu.plugin.tracing.steps import Totals, TracedStep, TraceOrders

# Recorded for all tests together. That many take about two minutes under emulation.
_MOST_VALUES = 250_000
_CONTROL_SECONDS = 20


class Traced(NamedTuple):
    steps: dict[str, list[TracedStep]]
    # Only of tests that ran to their end.
    totals: dict[str, Totals]
    outcomes: dict[str, str]


class Compared:
    """Three runs of the same tests, statement by statement."""

    def __init__(self, big: Traced, little: Traced, control: Traced) -> None:
        self.big, self.little = big, little
        self.tests = {
            name: TraceComparison(*(run.steps.get(name, []) for run in (big, little, control)))
            for name in big.steps | little.steps
        }

    def origin(
        self, test: str, find: Callable[[TraceComparison], FaultOrigin | None]
    ) -> FaultOrigin | None:
        """Find a test's origin, and follow it into earlier tests that set a shared value."""
        if test not in self.tests or not (origin := find(self.tests[test])):
            return None
        names = list(self.tests)
        for name in reversed(names[: names.index(test)]):
            origin = further_back(origin, self.tests[name])
        return origin


class TracedRuns:
    """Makes traced runs. Each is "big" on s390x, or "little" or the "control" in the twin."""

    def __init__(self, reruns: Reruns) -> None:
        self.root = reruns.root
        self._reruns = reruns

    def exits(
        self, order: str, tests: Sequence[str], wanted: Mapping[str, Sequence[str]] | None = None
    ) -> Traced:
        """What leaves the project's functions, in one of those runs."""
        return self._trace(order, TraceOrders(tests, steps=wanted))

    def compare(
        self,
        tests: Sequence[str],
        collectors: Collection[str] = (),
        closer: Compared | None = None,
        untraced: Collection[str] = (),
    ) -> Compared:
        """Trace `tests`. Given an earlier result, `closer`, also trace imports and loops' ends.

        s390x runs between the other two, so that they cannot agree on a time which it missed.
        """
        totals = {name: closer.big.totals.get(name, []) for name in tests} if closer else None
        orders = TraceOrders(tests, list(collectors), True, dict.fromkeys(untraced, ()), totals)
        return self._compare_with(self._trace("little", orders), orders)

    def compare_affordable(
        self, tests: Sequence[str], collectors: Collection[str], by_priority: Sequence[str]
    ) -> tuple[Compared, list[str]]:
        """Do as `compare`, but leave out the tests with too many values. Return those too."""
        orders = TraceOrders(tests, list(collectors), True)
        little, room, dropped = self._trace("little", orders), _MOST_VALUES, []
        for name in (name for name in by_priority if name in tests):
            count = sum(1 + len(s.inputs) + len(s.outputs) for s in little.steps.get(name, ()))
            if count <= room or name == by_priority[0]:
                room -= count
            else:
                dropped.append(name)
        if dropped:
            kept = [name for name in tests if name not in dropped]
            return self.compare(kept, collectors), dropped
        return self._compare_with(little, orders), []

    def _compare_with(self, little: Traced, orders: TraceOrders) -> Compared:
        """Make the other two runs. If time runs out, the tests that ended can still be compared."""
        big = self._trace("big", orders)
        with self._reruns.overtime(_CONTROL_SECONDS if big.totals else 0):
            return Compared(big, little, self._trace("control", orders))

    def _trace(self, order: str, orders: TraceOrders) -> Traced:
        file = Path(tempfile.mkdtemp(prefix="trace-", dir=self._reruns.folder), order)
        file.touch()
        reports = self._reruns.run(
            "s390x" if order == "big" else "twin",
            orders.tests,
            orders.collectors,
            trace=orders._replace(file=str(file)),
            twin="second" if order == "control" else "first",
        )
        return Traced(*steps.read(file), {name: outcome_of(test) for name, test in reports.items()})
