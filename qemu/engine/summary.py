"""The section that ends a run: each failure once, by verdict, and all that was not tested."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from endian.qemu.engine import causes, usage
from endian.qemu.engine.guests import Description
from endian.qemu.engine.outcome import ExitStatus
from endian.qemu.engine.reports import (
    Reports,
    expected_failure,
    first_failure,
    headline,
    is_known_failure,
    outcome_of,
    skip_reason,
)
from endian.qemu.engine.results import FaultyLine, Results, Verdict
from endian.qemu.engine.sessions import SessionResult
from endian.qemu.github import FailedTest, JobResults

_MEANINGS = {
    Verdict.S390X_ONLY: "passes with the same package versions on this machine's CPU",
    Verdict.MISSING: "the settings go in pyproject.toml, under [tool.endian]",
    Verdict.TIMEOUT: "passes on this machine's CPU; allow more time, or look for an endless loop",
    Verdict.EMULATOR: "fails in the same way when qemu emulates this machine's own CPU",
    Verdict.FLAKY: "both passed and failed when run again in the same way",
    Verdict.PACKAGE_VERSIONS: "also fails with the guest's package versions on this machine's CPU",
    Verdict.NATIVE_TOO: "not a matter of byte order until it passes here",
    Verdict.UNKNOWN: "it was not run again, or was skipped then",
}
_MOST_NAMED = 25


class Context(NamedTuple):
    """What the summary needs to know besides the results."""

    guest: Description
    # The version of the native Python, and the folder to which test ids are relative.
    python_version: str = ""
    root: Path = Path()
    # A line for each package that the tests used at another version than the host's.
    substitutes: Sequence[str] = ()
    # For each package that the guest looked for in vain, a line about it.
    missed: Mapping[str, str] = {}
    verbose: bool = False

    def caveats(self) -> list[str]:
        """What a green run does not prove."""
        return [*self.substitutes, *self.missed.values(), *self.guest.caveats]


def lines(results: Results, context: Context) -> Iterator[str]:
    native, s390x, guest = results.native, results.s390x, context.guest
    if native:
        yield f"native: {_in_words(_counts(native))}"
    if s390x:
        yield f"s390x:  {_in_words(_counts(s390x))}"
        yield from _failures(results, s390x, context)
        yield from results.traced
        yield from _untested(results, s390x, None if context.verbose else _MOST_NAMED)
        yield from s390x.notes
    for name in sorted(usage.packages(native.used if native else ()).keys() - guest.versions):
        reason = guest.absent.get(name, "it could not be brought there")
        if name not in context.missed:
            yield f"{name} was used natively, but is not in the guest: {reason}"
    yield from context.caveats()
    yield from results.notes


def for_github(results: Results, context: Context, result: ExitStatus) -> JobResults:
    sessions = {"native": results.native, "s390x": results.s390x}
    failures = []
    for name, test in results.s390x_tests.items():
        if outcome_of(test) == "failed":
            failure, verdict = first_failure(test), results.verdicts.get(name)
            line = results.faulty_lines.get(name, FaultyLine([]))
            message = "\n".join([headline(failure), *line.words])
            place = Path(line.path) if line.path else None, line.line, line.certain
            title = verdict.value if verdict else ""
            failures.append(FailedTest(failure.nodeid, title, message, *place))
    return JobResults(
        passed=result.code == 0,
        counts={name: _counts(session) for name, session in sessions.items() if session},
        failures=failures,
        notes=[result.reason, *context.caveats()] if result.reason else context.caveats(),
    )


def _counts(session: SessionResult) -> dict[str, int]:
    found = Counter[str]()
    for name, outcome in session.outcomes.items():
        if outcome == "skipped" and is_known_failure(session.tests[name]):
            found["known to fail"] += 1
        elif outcome == "skipped" and expected_failure(session.tests[name]):
            found["xfailed"] += 1
        else:
            found[outcome] += 1
    order = ("failed", "passed", "skipped", "xfailed", "known to fail")
    return {word: found[word] for word in order if found[word]}


def _in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {word}" for word, number in counts.items()) or "no tests ran"


def _failures(results: Results, s390x: SessionResult, context: Context) -> Iterator[str]:
    used = usage.packages(results.native.used if results.native else ())
    details = {s390x.tests[n][0].nodeid: each for n, each in results.faulty_lines.items()}
    for verdict, meaning in _MEANINGS.items():
        tests = [s390x.tests[name] for name, each in results.verdicts.items() if each is verdict]
        if not tests:
            continue
        cause_of = {test[0].nodeid: headline(first_failure(test)) for test in tests}
        if verdict is Verdict.MISSING:
            cause_of = {t[0].nodeid: str(causes.missing(t, used, context.guest)) for t in tests}
        yield f"{verdict.value} ({meaning}):"
        yield from _grouped(cause_of, details=details)
        if verdict is Verdict.PACKAGE_VERSIONS and results.native:
            yield "  A byte-order fault may hide behind these. What differs from the native run:"
            yield from (f"    {line}" for line in _differences(tests, used, context))


def _untested(results: Results, s390x: SessionResult, most: int | None) -> Iterator[str]:
    """List the tests that passed natively, but were not fully tested on s390x."""
    xfailed, skipped = {}, {}
    outcomes, is_complete = s390x.outcomes, s390x.loop_ended and not s390x.unfinished()
    collected = {nodeid for cases in s390x.cases.values() for nodeid in cases}
    for nodeid in results.due_on_s390x():
        # If the test is not there, its class, file or folder may have been skipped as a whole.
        parts = [nodeid[:i] for i in range(len(nodeid), 0, -1) if nodeid[i : i + 1] in ":/"]
        name = next((each for each in parts if each in outcomes), None)
        if name is None:
            if is_complete:
                why = "deselected" if nodeid in collected else "no such test"
                skipped[nodeid] = f"{why} on s390x"
        elif outcomes[name] == "skipped" and not is_known_failure(test := s390x.tests[name]):
            if failure := expected_failure(test):
                xfailed[nodeid] = headline(failure)
            else:
                skipped[nodeid] = next(filter(None, map(skip_reason, test)), "skipped")
        elif outcomes[name] == "passed" and results.native:
            more = s390x.skipped_subtests[name] - results.native.skipped_subtests[name]
            if more > 0:
                skipped[nodeid] = f"{more} subtest(s) skipped or expected to fail"
    if xfailed:
        yield f"{len(xfailed)} test(s) marked xfail passed natively and failed only on s390x:"
        yield from _grouped(xfailed, most)
    if skipped:
        yield f"{len(skipped)} test(s) passed natively but were skipped or absent on s390x:"
        yield from _grouped(skipped, most)
    if s390x.not_compared:
        why = "they did not pass natively" if results.native else "it needs --endian=both"
        yield f"same_bytes compared nothing in {len(s390x.not_compared)} test(s), since {why}:"
        yield from (f"  {nodeid}" for nodeid in sorted(s390x.not_compared)[:most])


def _grouped(
    cause_of: Mapping[str, str], most: int | None = None, details: Mapping[str, FaultyLine] = {}
) -> Iterator[str]:
    """List tests by cause and line. Their `details` follow, and repeated ones are cut short."""
    shown: set[str] = set()
    groups: dict[tuple[str, object], list[str]] = {}
    for nodeid, cause in cause_of.items():
        line = details.get(nodeid, FaultyLine([]))
        groups.setdefault((cause, line.place), []).append(nodeid)
    for (cause, _), nodeids in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len(nodeids) == 1:
            yield f"  {nodeids[0]}: {cause}"
        else:
            yield f"  {len(nodeids)} tests: {cause}"
            yield from (f"    {nodeid}" for nodeid in nodeids[:most])
        if most and len(nodeids) > most:
            yield f"    and {len(nodeids) - most} more, which -v lists"
        found = {details[name].words[0]: details[name] for name in nodeids if name in details}
        for first, line in found.items():
            is_new = first not in shown or line.has_crash_stack
            yield from (f"    {text}" for text in (line.words if is_new else [first]))
            shown.add(first)


def _differences(
    tests: Sequence[Reports], used: Mapping[str, usage.UsedPackage], context: Context
) -> Iterator[str]:
    """List the versions that differ, with the packages that the failing tests name first."""
    guest, texts = context.guest, [first_failure(test).text or "" for test in tests]
    for file in {test[0].nodeid.partition("::")[0] for test in tests}:
        with suppress(OSError):
            texts.append((context.root / file).read_text(errors="replace"))
    words = set(re.findall(r"\w+", "\n".join(texts)))
    named, others = [], []
    for name, (version, modules) in sorted(used.items()):
        there = guest.versions.get(name, "absent")
        if there != version:
            line = f"{name} is {there} on s390x, {version} here"
            if words.isdisjoint(modules):
                others.append(line)
            else:
                named.append(f"{line}; the failing tests use it")
    yield from named
    python = ".".join(context.python_version.split(".")[:2])
    if python != guest.python_version:
        yield f"Python is {guest.python_version} on s390x, {python} here"
    yield from others
    yield f"the system's programs and libraries are those of Debian {guest.suite}"
