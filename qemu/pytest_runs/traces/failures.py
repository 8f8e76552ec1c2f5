"""The faulty line of each "s390x only" failure. Only a few with one cause are traced."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from endian.qemu.pytest_runs.journal.events import PlainReport
from endian.qemu.pytest_runs.journal.reports import crash_of, first_failure
from endian.qemu.pytest_runs.traces import origins, wording
from endian.qemu.pytest_runs.traces.origins import FaultOrigin
from endian.qemu.pytest_runs.traces.runs import Compared, TracedRuns
from endian.qemu.pytest_runs.traces.suspects import Suspects

_MOST_TRACED = 60
_MOST_BEFORE = 5


def faulty_lines(
    runs: TracedRuns,
    failures: Mapping[str, Sequence[PlainReport]],
    history: Sequence[str],
    suspects: Suspects,
) -> dict[str, list[str]]:
    """What to say of each failure. Those in `history` may need the tests before them there."""
    groups = by_cause(failures)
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

    lines: dict[str, list[str]] = {}
    for name, origin in found.items():
        if origin:
            lines[name] = wording.describe(origin)
        elif name in repeated:
            lines[name] = ["no line: the traces show no difference that leads to this failure"]
        else:
            lines[name] = [
                "no line: traced, it {} on s390x and {} in the twin".format(*_outcomes(first, name))
            ]
        lines[name] += (f"  {each}" for each in suspects(origin, first.little.steps.get(name, [])))
    for group in groups:
        places = {wording.place(origin.step) for name in group if (origin := found.get(name))}
        words = "not traced; -k can single it out"
        if len(places) == 1:
            words = f"not traced; probably at {places.pop()}, like others that fail in this way"
        lines = {name: [words] for name in group} | lines
    return lines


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
    return compared.origin(name, origins.of_failure if ended else origins.of_crash)


def by_cause(failures: Mapping[str, Sequence[PlainReport]]) -> list[list[str]]:
    """Failures have one cause if one line raised one kind of exception.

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
    """One of each cause, then a second of each, and so on; from its start, end and middle.

    Among too many causes, those chosen are spread over the suite.
    """
    spread = [dict.fromkeys([g[0], g[-1], g[len(g) // 2]]) for g in groups]
    spread = spread[:: -(-len(spread) // _MOST_TRACED)]
    return [name for names in zip_longest(*spread) for name in names if name][:_MOST_TRACED]
