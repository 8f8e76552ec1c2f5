"""The faulty line of each "s390x only" failure. Only a few with one cause are traced."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import ceil

from endian.qemu.engine.reports import crash_of, first_failure
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.results import FaultyLine
from endian.qemu.engine.traces import origins, wording
from endian.qemu.engine.traces.comparison import converts
from endian.qemu.engine.traces.origins import FaultOrigin
from endian.qemu.engine.traces.runs import Compared, TracedRuns
from endian.qemu.engine.traces.suspects import Suspects
from endian.qemu.plugin.protocol import PlainReport
from endian.qemu.plugin.tracing.operations import HOST_ORDER

_MOST_TRACED = 60
_MOST_BEFORE = 5


def faulty_lines(
    reruns: Reruns, failures: Mapping[str, Sequence[PlainReport]], history: Sequence[str]
) -> dict[str, FaultyLine]:
    """Find each failure's line. A failure in `history` may need the tests before it there."""
    runs, suspects, groups = TracedRuns(reruns), Suspects(reruns.root), by_cause(failures)
    chosen = choose(groups)
    collectors = [name for name in chosen if failures[name][0].when == "collect"]
    tests = [name for name in failures if name in chosen and name not in collectors]
    first, dropped = runs.compare_affordable(tests, collectors, chosen)
    chosen = [name for name in chosen if name not in dropped]
    found = {name: _origin(first, name) for name in chosen}
    repeated = [name for name in chosen if _outcomes(first, name) == ("failed", "passed")]
    unsettled = {n for n in repeated if not ((origin := found[n]) and origin.is_settled)}
    dependent = [name for name in history if name in chosen and name not in repeated]
    if unsettled or dependent:
        before, near = _before(dependent, history)
        order = list(dict.fromkeys([*before, *(name for name in tests if name in unsettled)]))
        unsettled.update(dependent)
        closer = runs.compare(order, collectors, first, untraced=set(order) - unsettled - near)
        found |= {name: each for name in unsettled if (each := _origin(closer, name))}

    lines: dict[str, FaultyLine] = {}
    for name, origin in found.items():
        outcomes = _outcomes(first, name)
        if origin:
            words = wording.describe(origin)
        elif name in repeated:
            words = ["no line: the traces show no difference that leads to this failure"]
        elif reruns.out_of_time and "did not run" in outcomes:
            words = ["no line: tracing it would take too long"]
        else:
            words = ["no line: traced, it {} on s390x and {} in the twin".format(*outcomes)]
        steps = first.little.steps.get(name, [])
        guesses = suspects(origin, steps)
        line = _line_of(origin, words) if origin else FaultyLine(words)
        compiled = origin.step.compiled if origin else ()
        if not line.certain:
            compiled = [function for step in steps for function in step.compiled]
        lines[name] = line._replace(
            words=[*words, *guesses], suspects=guesses, calls_compiled=bool(compiled)
        )
    for group in groups:
        traced = {lines[name].place: lines[name] for name in group if found.get(name)}
        calls = any(lines[name].calls_compiled for name in group if name in lines)
        rest = FaultyLine(["not traced; -k can single it out"], calls_compiled=calls)
        if len(traced) == 1:
            rest = wording.like(*traced.values())
        lines = dict.fromkeys(group, rest) | lines
    return lines


def _line_of(origin: FaultOrigin, words: Sequence[str]) -> FaultyLine:
    step, result = origin.step, origin.result
    shows = converts(step, HOST_ORDER) or bool(result and result.keeps("bytes"))
    return FaultyLine(words, step.path, step.focus[0], origin.certain, shows)


def _before(tests: Sequence[str], history: Sequence[str]) -> tuple[Sequence[str], set[str]]:
    """The history up to the last of `tests`, and the few just before each, which are traced too."""
    places = [history.index(name) for name in tests]
    near = {name for at in places for name in history[max(0, at - _MOST_BEFORE) : at]}
    return history[: max(places, default=-1) + 1], near


def _outcomes(compared: Compared, name: str) -> tuple[str, ...]:
    return tuple(run.outcomes.get(name, "did not run") for run in (compared.big, compared.little))


def _origin(compared: Compared, name: str) -> FaultOrigin | None:
    if _outcomes(compared, name) != ("failed", "passed"):
        return None
    ended = name in compared.big.totals
    origin = compared.origin(name, origins.of_failure if ended else origins.of_crash)
    if not origin:
        return None
    # The cause may lie inside a compiled call, where this trace does not reach.
    is_opaque = origin.step.compiled and not converts(origin.step, HOST_ORDER)
    return origin._replace(certain=False) if is_opaque or origin.reads_the_tests_bytes else origin


def by_cause(failures: Mapping[str, Sequence[PlainReport]]) -> list[list[str]]:
    """Group failures by cause. They share one if the same line raised the same kind of exception.

    A helper's assertion, such as unittest's or NumPy's, says nothing: there the test must match.
    """
    groups: dict[object, list[str]] = {}
    for name, test in failures.items():
        crash = crash_of(first_failure(test))
        kind = re.split(r"\W", crash.message, maxsplit=1)[0]
        function = name.partition("[")[0] if kind in ("AssertionError", "Failed") else ""
        groups.setdefault((crash.path, crash.lineno, kind, function), []).append(name)
    return list(groups.values())


def choose(groups: Sequence[Sequence[str]]) -> list[str]:
    """Choose the failures to trace: each group's first, then each one's last, then its middle.

    Among too many causes, those chosen are spread over the suite.
    """
    spread = [dict.fromkeys([g[0], g[-1], g[len(g) // 2]]) for g in groups]
    spread = spread[:: ceil(len(spread) / _MOST_TRACED)]
    return [name for names in zip_longest(*spread) for name in names if name][:_MOST_TRACED]
