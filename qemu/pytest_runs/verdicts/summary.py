"""The section that ends a run under `both`: each failure once, by verdict and then by cause."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from endian.qemu.pytest_runs.launch.request import Description
from endian.qemu.pytest_runs.native.usage import Used
from endian.qemu.pytest_runs.verdicts import causes
from endian.qemu.pytest_runs.verdicts.results import Results, Verdict, skip_reason

NOT_TESTED = "s390x was not tested: the native run stopped early"

_MEANINGS = {
    Verdict.S390X_ONLY: "passes with the same package versions on this machine's CPU",
    Verdict.MISSING: "the settings go in pyproject.toml, under [tool.endian]",
    Verdict.TIMEOUT: "passes on this machine's CPU; allow more time, or look for an endless loop",
    Verdict.FLAKY: "passed on s390x when run again in the same way",
    Verdict.PACKAGE_VERSIONS: "also fails with the guest's package versions on this machine's CPU",
    Verdict.NATIVE_TOO: "not a matter of byte order until it passes here",
    Verdict.UNKNOWN: "it was skipped or did not run when tried again",
}
_MOST_SKIPS_NAMED = 25


def lines(
    results: Results, used: Mapping[str, Used], guest: Description, *, verbose: bool
) -> Iterator[str]:
    yield f"native: {_counts(results.native)}"
    known = dict.fromkeys(results.excused, "known to fail")
    yield f"s390x:  {_counts({**results.guest, **known})}"
    for verdict, meaning in _MEANINGS.items():
        tests = [results.reports[name] for name, v in results.verdicts.items() if v is verdict]
        if not tests:
            continue
        yield f"{verdict.value} ({meaning}):"
        yield from _grouped(
            {
                test[0].nodeid: (verdict is Verdict.MISSING and causes.missing(test, used, guest))
                or causes.message(test)
                for test in tests
            },
            details={
                results.reports[n][0].nodeid: each for n, each in results.faulty_lines.items()
            },
        )
        if verdict is Verdict.PACKAGE_VERSIONS:
            yield "  A byte-order fault may hide behind these. What differs from the native run:"
            yield from (f"    {line}" for line in _differences(used, guest))
    yield from results.traced
    if untested := dict(_untested(results)):
        yield f"{len(untested)} test(s) passed natively but were skipped or absent on s390x:"
        yield from _grouped(untested, None if verbose else _MOST_SKIPS_NAMED)
    for name in sorted(used.keys() - guest.versions.keys()):
        reason = guest.absent.get(name, "it could not be brought there")
        yield f"{name} was used natively, but is not in the guest: {reason}"
    yield from guest.caveats
    yield from results.notes
    if not results.reached_guest:
        yield NOT_TESTED


def _grouped(
    cause_of: Mapping[str, str], most: int | None = None, details: Mapping[str, Sequence[str]] = {}
) -> Iterator[str]:
    """A test's `details` follow its name. Those that start alike are given in full once."""
    shown: set[str] = set()
    groups: dict[str, list[str]] = {}
    for nodeid, cause in cause_of.items():
        groups.setdefault(cause, []).append(nodeid)
    for cause, nodeids in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len(nodeids) == 1:
            yield f"  {nodeids[0]}: {cause}"
            yield from (f"    {line}" for line in _once(details.get(nodeids[0], ()), shown))
            continue
        yield f"  {len(nodeids)} tests: {cause}"
        yield from (f"    {nodeid}" for nodeid in nodeids[:most])
        if most and len(nodeids) > most:
            yield f"    and {len(nodeids) - most} more, which -v lists"
        found = {each[0]: each for name in nodeids if (each := details.get(name))}
        for lines in found.values():
            yield from (f"    {line}" for line in _once(lines, shown))


def _once(lines: Sequence[str], shown: set[str]) -> Sequence[str]:
    if lines and lines[0] in shown:
        return lines[:1]
    shown.update(lines[:1])
    return lines


def _untested(results: Results) -> Iterator[tuple[str, str]]:
    """Each test that passed natively and proved less on s390x, and why."""
    for nodeid in results.owed():
        # If the test is not there, its class, file or folder may have been skipped as a whole.
        parts = [nodeid[:i] for i in range(len(nodeid), 0, -1) if nodeid[i : i + 1] in ":/"]
        name = next((each for each in parts if each in results.guest), None)
        if name is None:
            if results.complete:
                yield nodeid, "no such test on s390x"
        elif results.guest[name] == "skipped" and name not in results.excused:
            yield nodeid, next(filter(None, map(skip_reason, results.reports[name])), "skipped")
        elif results.guest[name] == "passed" and results.skipped_subtests[name] > 0:
            yield nodeid, f"{results.skipped_subtests[name]} subtest(s) skipped or expected to fail"


def _differences(used: Mapping[str, Used], guest: Description) -> Iterator[str]:
    python = "{}.{}".format(*sys.version_info)
    if python != guest.python_version:
        yield f"Python is {guest.python_version} on s390x, {python} here"
    for name, (version, _) in sorted(used.items()):
        if name not in guest.versions:
            yield f"{name} is absent on s390x, {version} here"
        elif guest.versions[name] != version:
            yield f"{name} is {guest.versions[name]} on s390x, {version} here"
    yield f"the system's programs and libraries are those of Debian {guest.suite}"


def _counts(outcomes: Mapping[str, str]) -> str:
    counts = Counter(outcomes.values())
    order = ("failed", "passed", "skipped", "known to fail")
    return ", ".join(f"{counts[word]} {word}" for word in order if counts[word]) or "no tests ran"
