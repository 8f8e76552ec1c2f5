"""Splits the output of a test program into its cases, and explains reversed values in them."""

import ast
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from endian.qemu.engine.reports import crash_of
from endian.qemu.plugin.protocol import PlainReport, TestOutcome
from endian.qemu.plugin.values import reversal, texts

_GTEST_CASE = re.compile(
    r"\[ RUN      \] (?P<name>\S+)\n(?P<text>.*?)"
    r"(?:\[ +(?P<end>OK|FAILED|SKIPPED) +\] (?P=name)(?![\w/])[^\n]*|\Z)",
    re.DOTALL,
)
_CATCH_TOTAL = re.compile(r"^(?:All tests passed \(\d+ assertions? in|test cases:) +(\d+)", re.M)
# A case that fails or is skipped has a heading between dashes: its name, then its sections' names.
_CATCH_REPORT = re.compile(r"^-{79}\n(.+?)\n-{79}\n(.*?)(?=^-{79}\n|^={79}\n|\Z)", re.M | re.S)
# The two sides of a failed comparison, as GoogleTest, Catch2, doctest and Rust print them.
_OPERANDS = [
    re.compile(
        r"equality of these values:\n  (?:.*\n    Which is: )?(.*)\n  (?:.*\n    Which is: )?(.*)"
    ),
    re.compile(r"with expansion:\n\s*(.+?)\s+==\s+(.+?)(?:\n\n|\Z)", re.DOTALL),
    re.compile(r"values: \w+\( (.+) == (.+) \)"),
    re.compile(r"^ *left: `?(.*?)`?,?\n *right: `?(.*?)(?:`.*)?$", re.MULTILINE),
]
_PLACE = re.compile(
    r"(?:^|panicked at (?:'.*', )?)((?:/[^\n:']+|[^\s:']+)\.\w+):(\d+)(?::\d+)?:?(.*)", re.M
)
_GTEST_TOTAL = re.compile(r"^\[=+\] Running (\d+) test", re.MULTILINE)
_GTEST_RESUMED = re.compile(r"^Note: Google Test filter = .*-", re.MULTILINE)
_COMPLAINT = re.compile(r"not ok|fail|error|assert", re.IGNORECASE)
_ENDED_EARLY = "the program ended in the middle of this test"
_MOST_CHARACTERS = 20_000
_STATUS = {
    "passed": ("passed", ".", "PASSED"),
    "failed": ("failed", "F", "FAILED"),
    "skipped": ("skipped", "s", "SKIPPED"),
}
# Lists the cases of a Catch2 program. Its arguments narrow the list.
ListCases = Callable[..., Sequence[str]]


class Ended(NamedTuple):
    """How a test ended, as its runner sees it."""

    outcome: TestOutcome
    # Why, if it did not simply fail: the text starts with "Timeout" or "crashed".
    cause: str = ""
    seconds: float = 0


def crashed(number: int) -> str:
    with suppress(ValueError):
        return f"crashed ({signal.Signals(number).name})"
    return f"crashed (signal {number})"


def report(program: str, case: str | None, ended: Ended, output: str = "") -> PlainReport:
    """Report one case, or the whole program. The program's name is the path of the location."""
    outcome, cause, seconds = ended
    nodeid = f"{program}::{case}" if case else program
    plain = PlainReport(nodeid, "call", outcome, (program, 0, nodeid), status=_STATUS[outcome])
    plain = plain._replace(duration=seconds)
    if outcome != "failed":
        return plain
    text = output.strip()
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]}\n...\n{text[-_MOST_CHARACTERS // 2 :]}"
    place, sentence = _PLACE.search(text), explain(text)
    path, line = (place[1], int(place[2])) if place else (nodeid, 0)
    message = cause or _message(text, place)
    text = "\n".join(filter(None, [text, cause, sentence and f"byte order: {sentence}"]))
    return plain._replace(text=text, crash=(path, line, message), reversal=sentence)


def of_program(test: str, ended: Ended, output: str, catch_cases: ListCases) -> list[PlainReport]:
    """Report one test of CTest or Meson, by case if it has several.

    The runner decides whether the test passed. Where the cases disagree, as when the test is meant
    to fail or crashes after its last case, the test is reported as a whole.
    """
    cases, total = list(_googletest(test, ended, output)), 0
    if found := _GTEST_TOTAL.search(output):
        total = int(found[1])
        if not cases and not total and ended.outcome == "passed":
            return [report(test, None, Ended("skipped"))]
    elif (found := _CATCH_TOTAL.search(output)) and int(found[1]) > 1:
        total = int(found[1])
        cases = list(_catch(test, ended, output, catch_cases, total))
    failed = [case for case in cases if case.outcome == "failed"]
    # A script may run the program several times. A case has failed if it did so once.
    cases = list({case.nodeid: case for case in [*cases, *failed]}.values())
    # GoogleTest exits with 0 if a case calls exit(0), and the runner takes that for a pass.
    exited = bool(failed) and _ENDED_EARLY in str(failed[-1].text)
    is_single = max(total, len(cases)) < 2 and not _GTEST_RESUMED.search(output)
    if exited and is_single:
        return [report(test, None, ended_early(""), output)]
    if is_single or (failed and ended.outcome != "failed" and not exited):
        return [report(test, None, ended, output)]
    return completed(test, cases, total, ended, output)


def completed(
    program: str, cases: list[PlainReport], total: int, ended: Ended, output: str
) -> list[PlainReport]:
    """Add what a program's `cases` leave out: a failure of its own, and cases that did not run."""
    failed = [str(case.text) for case in cases if case.outcome == "failed"]
    is_explained = any(ended.cause in text for text in failed)
    reports = list(cases)
    if not cases or (ended.outcome == "failed" and not is_explained):
        reports.append(report(program, None, ended, output))
    if total > len(cases) and (ended.cause or any(_ENDED_EARLY in text for text in failed)):
        note = f"{program} ended early, so {total - len(cases)} of its cases have no result"
        reports[-1] = reports[-1]._replace(sections=[("not tested", note)])
    return reports


def past_crashes(
    reports: Iterable[PlainReport],
    resume: Callable[[str, Sequence[str]], Iterable[PlainReport]],
    notes: list[str],
) -> Iterator[PlainReport]:
    """Yield `reports`, and then those of the cases that a crash kept from running.

    `resume` runs a program again, without the given cases. What still has no result is noted.
    """
    done: dict[str, list[str]] = defaultdict(list)
    crashes: list[PlainReport] = []

    def record(report: PlainReport) -> PlainReport:
        done[program_of(report)].append(_case_of(report))
        if report.sections:
            crashes.append(report)
        return report._replace(sections=())

    yield from map(record, reports)
    for crash in crashes:
        program = program_of(crash)
        before = list(done[program])
        # After one hang, each of the other cases might take as long.
        if not crash_of(crash).message.startswith("Timeout"):
            for report in resume(program, before):
                if program_of(report) == program and _case_of(report) not in before:
                    yield record(report)
        if done[program] == before:
            notes.append(crash.sections[0][1])


def program_of(report: PlainReport) -> str:
    return str(report.location[0]) if report.location else report.nodeid


def _case_of(report: PlainReport) -> str:
    return report.nodeid.removeprefix(f"{program_of(report)}::")


def _googletest(test: str, ended: Ended, output: str) -> Iterator[PlainReport]:
    outcomes: dict[str, TestOutcome] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    for case in _GTEST_CASE.finditer(output):
        how = Ended(outcomes[case["end"]]) if case["end"] else ended_early(ended.cause)
        yield report(test, case["name"], how, case["text"])


def ended_early(cause: str) -> Ended:
    return Ended("failed", cause or _ENDED_EARLY)


def _catch(
    test: str, ended: Ended, output: str, list_cases: ListCases, total: int
) -> Iterator[PlainReport]:
    names = list_cases()
    may_fail = list_cases("[!mayfail],[!shouldfail]") if "failed as expected" in output else []
    printed: dict[str, str] = {}
    for heading, text in _CATCH_REPORT.findall(output):
        # Catch2 wraps long names, and puts "Scenario: " and sections in the same heading.
        squeezed = re.sub(r"\s", "", heading)
        matching = [name for name in names if squeezed.startswith(re.sub(r"\s", "", name))]
        name = max(matching, key=len, default=heading.partition("\n")[0])
        printed[name] = printed.get(name, "") + text.partition("." * 79)[2]
    # Catch2 does not name the cases that pass, so they are known only if all of them have run.
    passed = names if len(names) == total and not ended.cause else []
    for name in dict.fromkeys([*passed, *printed]):
        text = printed.get(name, "")
        if "FAILED:" in text and name not in may_fail:
            cause = ended.cause if "fatal error condition" in text else ""
            yield report(test, name, Ended("failed", cause), text)
        else:
            yield report(test, name, Ended("skipped" if "SKIPPED:" in text else "passed"))


def explain(text: str) -> str | None:
    """A sentence on the first compared values in `text` that differ by a byte reversal."""
    for pattern in _OPERANDS:
        for left, right in pattern.findall(text)[:20]:
            with suppress(SyntaxError, ValueError, TypeError, RecursionError, OverflowError):
                if sentence := reversal.explain(_value(left), _value(right)):
                    return sentence
    return texts.in_exception(Exception(_PLACE.sub(r"\3", text)), ())


def _value(text: str) -> object:
    """Read a number, a list or a string as C++ and Rust print it."""
    if text.startswith('"') and "\\" in text:
        # GoogleTest prints a string of bytes with escapes of one or two digits.
        return ast.literal_eval("b" + re.sub(r"\\x([\dA-F])(?![\dA-F])", r"\\x0\1", text))
    text = re.sub(r"'[^']+' \((\d+)[^)]*\)", r"\1", text.strip())  # A character, with its number.
    text = re.sub(r"\s*\((0x[\da-fA-F]+|\d+)\)", "", text).replace(r"'\0'", "0")
    text = re.sub(r"(?<=\d)(?:[uUlL]+|_?[iu]\d+)\b", "", text)
    text = re.sub(r"(?<=\d)(?<!x\d)f\b", "", text) if "." in text else text
    value = ast.literal_eval(text.replace("{", "[").replace("}", "]"))
    if isinstance(value, list) and all(type(n) is int and 0 <= n < 256 for n in value):
        return bytes(value)
    return value


def _message(text: str, place: re.Match[str] | None) -> str:
    """One line: the start of an assertion's message, or else the program's first complaint."""
    if place:
        # Rust follows the message with a backtrace, or with a note on how to get one.
        message = re.split(r"\n(?:stack backtrace:|note: run with)", text[place.start() :])[0]
        lines = message.splitlines()[:6]
    else:
        lines = [line for line in text.splitlines() if _COMPLAINT.search(line)][:1]
    return " ".join(" ".join(lines or text.splitlines()[-1:]).split())[:200] or "failed"
