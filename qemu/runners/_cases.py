"""Splits the output of a test program into its cases, and explains reversed values in them."""

import ast
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from endian.qemu.plugin.protocol import PlainReport, TestOutcome
from endian.qemu.plugin.values import reversal, texts

_GTEST_CASE = re.compile(
    r"\[ RUN      \] (?P<name>\S+)\n(?P<text>.*?)"
    r"(?:\[ +(?P<end>OK|FAILED|SKIPPED) +\] (?P=name)(?![\w/])[^\n]*|\Z)",
    re.DOTALL,
)
_CATCH = re.compile(r"^(All tests passed \(\d+ assertion|test cases: +\d+)|is a Catch2? v", re.M)
# Each failure has a heading between dashes, with the case's name above those of its sections.
_CATCH_FAILURE = re.compile(r"^-{79}\n(.+?)\n-{79}\n(.*?)(?=^-{79}\n|^={79}\n|\Z)", re.M | re.S)
# The two sides of a failed comparison, as GoogleTest, Catch2, doctest and Rust print them.
_OPERANDS = [
    re.compile(
        r"equality of these values:\n  (?:.*\n    Which is: )?(.*)\n  (?:.*\n    Which is: )?(.*)"
    ),
    re.compile(r"with expansion:\n\s*(.+?)\s+==\s+(.+?)(?:\n\n|\Z)", re.DOTALL),
    re.compile(r"values: \w+\( (.+) == (.+) \)"),
    re.compile(r"^ *left: `?(.*?)`?,?\n *right: `?(.*?)(?:`.*)?$", re.MULTILINE),
]
_PLACE = re.compile(r"(?:^|panicked at (?:'.*', )?)([^\s:']+\.\w+):(\d+)(?::\d+)?:?(.*)", re.M)
_SEVERAL = re.compile(r"^\[=+\] Running \d+ tests ", re.MULTILINE)
_ENDED_EARLY = "the program ended in the middle of this test"
_MOST_CHARACTERS = 20_000
_STATUS = {
    "passed": ("passed", ".", "PASSED"),
    "failed": ("failed", "F", "FAILED"),
    "skipped": ("skipped", "s", "SKIPPED"),
}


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


def report(nodeid: str, ended: Ended, output: str = "") -> PlainReport:
    outcome, cause, seconds = ended
    plain = PlainReport(nodeid, "call", outcome, ("", 0, nodeid), status=_STATUS[outcome])
    plain = plain._replace(duration=seconds)
    if outcome != "failed":
        return plain
    text = output.strip()
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]}\n...\n{text[-_MOST_CHARACTERS // 2 :]}"
    found, sentence = _PLACE.search(text), explain(text)
    path, line = (found[1], int(found[2])) if found else (nodeid, 0)
    message = cause or _message(text[found.start() :] if found else text, bool(found))
    text = "\n".join(filter(None, [text, cause, sentence and f"byte order: {sentence}"]))
    return plain._replace(text=text, crash=(path, line, message), reversal=sentence)


def of_program(
    test: str, ended: Ended, output: str, catch_cases: Callable[[], Sequence[str]]
) -> list[PlainReport]:
    """The reports of one test of CTest or Meson: one for each case, if it has several.

    The runner's own word counts. Where the cases do not bear it out, as when the test is meant to
    fail or crashes after its last case, the test is reported as a whole.
    """
    cases = list(_googletest(test, ended, output))
    if not cases and _CATCH.search(output):
        cases = list(_catch(test, ended, output, catch_cases()))
    if len(cases) < 2 and not _SEVERAL.search(output):
        cases = [case._replace(nodeid=test, location=("", 0, test)) for case in cases]
    failed = [case for case in cases if case.outcome == "failed"]
    if ended.outcome == "failed" and not failed:
        return [*(case for case in cases if case.nodeid != test), report(test, ended, output)]
    if ended.outcome != "failed" and failed and _ENDED_EARLY not in str(failed[-1].text):
        return [report(test, ended)]
    return cases or [report(test, ended)]


def _googletest(test: str, ended: Ended, output: str) -> Iterator[PlainReport]:
    outcomes: dict[str, TestOutcome] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    for case in _GTEST_CASE.finditer(output):
        how = Ended(outcomes[case["end"]]) if case["end"] else ended_early(ended.cause)
        yield report(f"{test}::{case['name']}", how, case["text"])


def ended_early(cause: str) -> Ended:
    return Ended("failed", cause or _ENDED_EARLY)


def _catch(test: str, ended: Ended, output: str, names: Sequence[str]) -> Iterator[PlainReport]:
    failures: dict[str, str] = {}
    for heading, text in _CATCH_FAILURE.findall(output):
        # Catch2 wraps long names, and puts "Scenario: " and sections in the same heading.
        squeezed = re.sub(r"\s", "", heading)
        matching = [name for name in names if squeezed.startswith(re.sub(r"\s", "", name))]
        if "FAILED:" in text:
            name = max(matching, key=len, default=heading.partition("\n")[0])
            failures[name] = failures.get(name, "") + text.partition("." * 79)[2]
    # After a crash, nothing shows which of the other cases have run.
    for name in failures if ended.cause else dict.fromkeys([*names, *failures]):
        how = Ended("failed", ended.cause) if name in failures else Ended("passed")
        yield report(f"{test}::{name}", how, failures.get(name, ""))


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
    text = re.sub(r"\s*\((0x[\da-fA-F]+|\d+)\)", "", text.strip())  # The same in another base.
    text = re.sub(r"(?<=\d)(?:[uUlL]+|_?[iu]\d+)\b", "", text)
    text = re.sub(r"(?<=\d)(?<!x\d)f\b", "", text) if "." in text else text
    value = ast.literal_eval(text.replace("{", "[").replace("}", "]"))
    if isinstance(value, list) and all(type(n) is int and 0 <= n < 256 for n in value):
        return bytes(value)
    return value


def _message(text: str, has_place: bool) -> str:
    """The first lines of an assertion's message, or else the program's last words, as one line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return " ".join(lines[:6] if has_place else lines[-1:])[:200] or "failed"
