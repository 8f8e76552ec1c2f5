"""`--endian-trace`: where bytes that depend on byte order leave the project, in passing tests.

Emulated time is what counts. So the twin first finds the calls that give bytes at all, s390x
repeats only those, and only a call that differs is then followed statement by statement.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

from endian.lint.markers import is_marked
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.traces import wording
from endian.qemu.engine.traces.comparison import Difference, TraceComparison, converts
from endian.qemu.engine.traces.origins import FaultOrigin, of_exit
from endian.qemu.engine.traces.runs import Compared, TracedRuns
from endian.qemu.engine.traces.suspects import Suspects
from endian.qemu.plugin.tracing.operations import HOST_ORDER
from endian.qemu.plugin.tracing.steps import RETURNED, SENT, TracedStep, function_of

# How many different results of one `return` are compared, and followed back if they differ.
_MOST_RESULTS = 24
_MOST_FOLLOWED = 2
_MOST_NAMED = 10
_READS_A_FILE = re.compile(r"\.(read|readinto|read_bytes|recv)\(")


class Leaks(NamedTuple):
    # The lines that describe each place.
    places: dict[str, list[str]]
    accepted: set[str]
    # The tests that did not run to a pass when traced.
    untraced: list[str]
    # The pairs of values whose origin is known.
    explained: set[object]


class _Exit(NamedTuple):
    test: str
    step: TracedStep
    differences: list[Difference]

    @property
    def is_reordered(self) -> bool:
        return any(each.keeps("bytes") for each in self.differences)

    def origin(self, compared: Compared) -> FaultOrigin | None:
        find = partial(of_exit, call=self.step.call, leaves=self.differences)
        return compared.origin(self.test, find)


def report(reruns: Reruns, tests: Sequence[str]) -> tuple[list[str], str | None]:
    """Trace `tests`. Return the lines for the summary, and what is wrong if anything is."""
    places, accepted, untraced, _ = _find(TracedRuns(reruns), tests, Suspects(reruns.root))
    count = f"{len(places)} place(s)" if places else "no place"
    found = f"{count} where bytes that depend on byte order leave the project"
    lines = [f"traced {len(tests) - len(untraced)} passing test(s): {found}"]
    lines += (f"  {line}" for place in sorted(places) for line in places[place])
    if accepted := accepted - places.keys():
        lines.append(f"{len(accepted)} place(s) accepted by `# endian: host-order`")
    if untraced:
        lines.append(f"{len(untraced)} test(s) did not pass when traced, and may hide more:")
        lines += (f"  {name}" for name in untraced[:_MOST_NAMED])
    if places:
        return lines, f"{found}: {', '.join(sorted(places))}"
    return lines, "no test could be traced" if len(untraced) == len(tests) else None


def _find(runs: TracedRuns, tests: Sequence[str], suspects: Suspects) -> Leaks:
    little = runs.exits("little", tests)
    untraced = [name for name in tests if little.outcomes.get(name) != "passed"]
    leaks = Leaks({}, set(), untraced, set())
    wanted = _new_results(little.steps)
    if not wanted:
        return leaks
    big = runs.exits("big", list(wanted), wanted)
    missed = [name for name in wanted if big.outcomes.get(name) != "passed"]
    leaks.untraced.extend(name for name in missed if name not in leaks.untraced)
    if differing := {each.test for each in _exits(big.steps, little.steps, little.steps)}:
        control = runs.exits("control", [name for name in wanted if name in differing], wanted)
        exits = _few_of_each(_exits(big.steps, little.steps, control.steps))
        # Those with an origin first: the others count only if none of those gave their bytes.
        traced = sorted(_follow(runs, exits), key=lambda pair: pair[1] is None)
        for each, origin in traced:
            _add(leaks, runs, each, origin, suspects)
    return leaks


def _follow(runs: TracedRuns, exits: list[_Exit]) -> list[tuple[_Exit, FaultOrigin | None]]:
    if not exits:
        return []
    every = list(dict.fromkeys(each.test for each in exits))
    first, _ = runs.compare_affordable(every, (), every)
    found = [(each, each.origin(first)) for each in exits]
    tests = [e.test for e, origin in found if origin and _has_reordered_input(origin)]
    if not tests:
        return found
    closer = runs.compare(list(dict.fromkeys(tests)), closer=first)
    return [(each, each.origin(closer) or origin) for each, origin in found]


def _has_reordered_input(origin: FaultOrigin) -> bool:
    """Whether an input has the same bytes in another order. Others may differ harmlessly."""
    return bool(origin.earlier and origin.earlier.keeps("bytes"))


def _new_results(traces: Mapping[str, list[TracedStep]]) -> dict[str, list[str]]:
    """Return each test's steps that gave something which no earlier test got from that line."""
    results: dict[object, dict[object, tuple[str, TracedStep]]] = {}
    for test, steps in traces.items():
        for step in steps:
            seen = results.setdefault((step.path, step.focus[0]), {})
            seen.setdefault(tuple(step.outputs.values()), (test, step))
    wanted: dict[str, list[str]] = {test: [] for test in traces}
    for seen in results.values():
        found = list(seen.values())
        for test, step in found[:: ceil(len(found) / _MOST_RESULTS)]:
            wanted[test].append(step.key)
    return {test: keys for test, keys in wanted.items() if keys}


def _exits(*runs: Mapping[str, list[TracedStep]]) -> Iterator[_Exit]:
    for test, steps in runs[0].items():
        comparison = TraceComparison(*(run.get(test, []) for run in runs))
        for step in steps:
            found = comparison.differences(step, "outputs")
            found = [d for d in found if d.little and d.big and not _is_harmless(d)]
            if found:
                yield _Exit(test, step, found)


def _is_harmless(difference: Difference) -> bool:
    portable = difference.big is not None and difference.big.kind == "portable"
    return portable or difference.keeps("float")


def _few_of_each(exits: Iterator[_Exit]) -> list[_Exit]:
    """Choose a few tests for each `return`, and keep all the exits of those tests."""
    tests: dict[object, set[str]] = {}
    found = list(exits)
    for each in found:
        chosen = tests.setdefault((function_of(each.step.call), each.step.focus[0]), set())
        if len(chosen) < _MOST_FOLLOWED:
            chosen.add(each.test)
    everyone = set().union(*tests.values())
    return [each for each in found if each.test in everyone]


def _follows_the_host(origin: FaultOrigin) -> bool:
    """Whether its words and inputs show byte order at work, where a hash hides the reordering."""
    words = " ".join([origin.step.text, *(leaf.text for leaf in origin.same)])
    typed = any(leaf.kind in ("array", "float") for leaf in origin.same)
    wide = typed or re.search(r"(?i)utf[-_]?(16|32)|array\(", words)
    return converts(origin.step, HOST_ORDER) or bool(wide and converts(origin.step))


def _add(
    leaks: Leaks, runs: TracedRuns, leaving: _Exit, origin: FaultOrigin | None, suspects: Suspects
) -> None:
    difference, step = leaving.differences[0], leaving.step
    if origin is None:
        values = {each.values for each in leaving.differences}
        if not leaving.is_reordered or not values.isdisjoint(leaks.explained):
            return
        passed = [step]
        lines = [f"probably {wording.place(step)}, in {step.function}"]
        lines.append(f"  {wording.both_values(difference)}")
    else:
        leaks.explained.update(each.values for each in leaving.differences)
        result = origin.result
        reordered = leaving.is_reordered or bool(result and result.keeps("bytes"))
        # What a test makes, or gets from elsewhere, may differ by design.
        if origin.step.owner == "test" or origin.earlier or (result and _is_harmless(result)):
            return
        explained = reordered or _follows_the_host(origin)
        if not (explained or origin.step.compiled):
            return
        passed = [origin.step, *origin.trail, step]
        lines = wording.describe(origin._replace(trail=()), "")
        if origin.step.compiled:
            lines += (f"  {line}" for line in suspects(origin, []))
        makes = converts(origin.step) or origin.step.compiled or origin.only_on
        if not makes or _READS_A_FILE.search(origin.step.text):
            lines.append("  this line may only pass them on, from one that was not traced")
        if not explained:
            lines.append("  these are no plain reordering, so another trait of the CPU may be why")
    where = wording.place(passed[0])
    if any(is_marked(runs.root / each.path, each.focus[0]) for each in passed):
        leaks.accepted.add(where)
    else:
        how = f"written to {difference.name}"
        if difference.name.startswith(RETURNED):
            how = "returned"
        elif difference.name.startswith(SENT):
            how = "sent or written"
        lines.append(f"  {how} at {wording.place(step)}, in {leaving.test}")
        leaks.places.setdefault(where, lines)
