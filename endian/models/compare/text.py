"""Comparing text word by word, and its numbers by value. This serves JSON and CSV too."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from statistics import median_low

from endian.models.compare.result import VARIES, OutputResult
from endian.models.tolerance import Tolerance
from endian.qemu.plugin.values.reversal import explain

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1}
_UNIT = rf"({'|'.join(_SECONDS_IN)})s?\b"
_DECIMAL = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?|nan|NaN|inf|Infinity)"
_NUMBER = re.compile(_DECIMAL, re.ASCII)
# A time or a UUID is one word, since two runs may share one of its fields by chance.
_WORD = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ])?\d+(?::\d\d)+(?:[.,]\d+)?(?!\d)"
    r"|[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}"
    rf"|(?<![\w.])(?>{_DECIMAL})(?=(?:{'|'.join(_SECONDS_IN)}|it|j)?(?!\w|\.\d))"
    r"|\w+|\S"
)
_CLOCK = re.compile(r"(\d\d?:)?\d\d?:\d\d(\.\d+)?")
_ABOUT_TIME = re.compile(r"time|elapsed|took|duration|sec|latency", re.IGNORECASE)
_CHANGEABLE = re.compile(r"-?\w*\d[\w.+-]*|tmp[\w.]+|\s+")
# A number this many times beyond both of the twin's is not one more sample of the same thing.
_FAR_ABOVE, _FAR_BELOW = 1e4, 1e-12
_SAMPLE, _SHOWN = 1 << 20, 100


class TextComparer:
    """Compares three versions of a text. `seconds` says how long each run took."""

    def __init__(
        self, result: OutputResult, tolerance: Tolerance, seconds: Sequence[float]
    ) -> None:
        self._result, self._tolerance, self._seconds = result, tolerance, seconds
        self._rtol = self._atol = self._coarsest_digit = 0.0

    def compare(self, texts: Sequence[str]) -> None:
        result = self._result
        sizes = (abs(float(w)) for w in _WORD.findall(texts[0][:_SAMPLE]) if _is_float(w))
        scale = median_low([size for size in sizes if 0 < size < math.inf] or [0])
        self._rtol, self._atol = self._tolerance.bounds(64, scale)
        if self._tolerance == Tolerance():
            self._coarsest_digit = min(1e-4, scale / 100)
        twin, big, again = self._aligned(texts)
        wrong = 0
        shown: list[str] = []
        for (_, ours), (number, theirs), (_, other) in zip(twin, big, again, strict=False):
            if words := self._line(number, ours, theirs, other):
                wrong += 1
                shown = shown or [f"line {number}", *_side_by_side(ours, theirs, *words)]
        if len(twin) != len(big):
            side, longer = ("in the twin", twin) if len(twin) > len(big) else ("on s390x", big)
            number, line = longer[min(len(twin), len(big))]
            shown = shown or [f"line {number}", f"only {side}: {line.rstrip()[:_SHOWN]}"]
            summary = f"the number of lines is {len(big):,} on s390x and {len(twin):,} in the twin"
        else:
            summary = f"{wrong:,} of {len(twin):,} lines {'differs' if wrong == 1 else 'differ'}"
        if shown:
            result.differences += [f"{summary}; first at {shown[0]}", *shown[1:]]
        if result.ignored > 10 * result.compared:  # Labels alone prove nothing.
            result.not_compared = VARIES

    def _aligned(self, texts: Sequence[str]) -> list[list[tuple[int, str]]]:
        """Number the lines. Drop those whose count varies in the twin, and sort if order does."""
        runs = [list(enumerate(re.findall(r".*\n|.+", text), 1)) for text in texts]
        if texts[0] == texts[2]:
            return runs
        if len(runs[0]) != len(runs[2]):
            first, last = (Counter(_shape(line) for _, line in run) for run in runs[::2])
            varying = (first - last) + (last - first)
            for number, line in runs[1]:
                if _shape(line) in varying:
                    example = f"line {number}, of a kind whose count varies: {line[:_SHOWN]!r}"
                    self._result.ignore(len(_WORD.findall(line)), example)
            runs = [[each for each in run if _shape(each[1]) not in varying] for run in runs]
        for key in str, _shape:
            ours, other = ([key(line) for _, line in run] for run in runs[::2])
            if ours != other and sorted(ours) == sorted(other):
                self._result.ignore(1, "the order of the lines")
                return [sorted(run, key=lambda each: key(each[1])) for run in runs]
        return runs

    def _line(self, number: int, *lines: str) -> tuple[str, str] | None:
        """Return the first word that differs, as the twin and s390x print it, or None."""
        result = self._result
        if lines[1] in lines[::2]:
            result.compared += len(re.findall(r"[\w.]+", lines[1]))
            return None
        twin, big, again = map(_WORD.findall, lines)
        is_ragged = twin != again and not len(twin) == len(big) == len(again)
        fields = [re.split(r"[\s,]+", line) for line in lines] if is_ragged else []
        counts = set(map(len, fields))
        if len(counts) == 1 and counts != {1}:  # A random name may have any number of words.
            found = [self._line(number, *each) for each in zip(*fields, strict=True)]
            return next(filter(None, found), None)
        if len(twin) != len(again) or counts == {1}:
            # Only the words before and after the part that varies can be paired.
            head = _common_length(twin, again)
            tail = _common_length(twin[head:][::-1], again[head:][::-1])
            middle = big[head : len(big) - tail]
            result.ignore(len(middle), f"line {number}: {' '.join(middle)[:_SHOWN]}")
            twin, big = (run[:head] + run[max(head, len(run) - tail) :] for run in (twin, big))
            again = twin
        elif twin == big and not any(map(_is_float, twin)):  # Only columns of floats are padded.
            return "", ""
        for at, words in enumerate(zip(twin, big, again, strict=False)):
            ours, theirs, other = words
            if theirs in (ours, other):
                if theirs[-1].isalnum():  # Punctuation does not count.
                    result.compared += 1
            elif self._is_duration(words, "".join(big[at + 1 : at + 2]), lines[1]):
                result.ignore(1, f"line {number}: the duration {theirs} ({ours} in the twin)")
            elif self._is_close(ours, theirs) and not _is_between(words):
                result.compared += 1
                error = abs(float(ours) - float(theirs))
                result.largest_error = max(result.largest_error, error)  # NaN is never larger.
            elif ours != other and self._is_like_the_twins(words):
                result.ignore(1, f"line {number}: {theirs} ({ours} and {other} in the twin)")
            else:
                return ours, theirs
        return None if len(twin) == len(big) else ("", "")

    def _is_close(self, ours: str, theirs: str) -> bool:
        words = ours, theirs
        if not (all(map(_NUMBER.fullmatch, words)) and any(map(_is_float, words))):
            return False
        a, b = map(float, words)
        if not (math.isfinite(a) and math.isfinite(b)):
            # x86-64 sets the sign of the NaNs that it makes, and s390x does not.
            return ours.lstrip("+-").isalpha() and str(a) == str(b)
        if abs(a - b) <= self._rtol * abs(a):
            return True
        bound = self._atol + self._rtol * abs(a)
        # The least error can change the last digit of a rounded number.
        digit = float(f"1e{min(int(Decimal(word).as_tuple().exponent) for word in words)}")
        if digit <= self._coarsest_digit:
            bound = max(bound, 1.5 * digit)
        return abs(a - b) <= bound and not explain(b, a)

    def _is_duration(self, words: Sequence[str], following: str, line: str) -> bool:
        """Whether each run printed a time that fits in that run. The twin's two may be equal."""
        if all(map(_CLOCK.fullmatch, words)):
            fields = (enumerate(reversed(word.split(":"))) for word in words)
            times = [sum(float(field) * 60**at for at, field in each) for each in fields]
        elif not all(map(_NUMBER.fullmatch, words)):
            return False
        elif unit := re.fullmatch(_UNIT, following):
            times = [float(word) * _SECONDS_IN[unit[1]] for word in words]
        elif words[0] != words[2] and _ABOUT_TIME.search(line):
            times = list(map(float, words))
        else:
            return False
        fits = all(0 <= time <= most for time, most in zip(times, self._seconds, strict=True))
        return fits and times[1] > min(times[::2])

    def _is_like_the_twins(self, words: Sequence[str]) -> bool:
        """Whether the word on s390x could be a third outcome of what varies in the twin."""
        ours, theirs, other = words
        if not (_NUMBER.fullmatch(ours) and _NUMBER.fullmatch(other)) or _is_between(words):
            return True
        if not _NUMBER.fullmatch(theirs):  # Random hexadecimal digits may all be decimal ones.
            return len(ours) == len(theirs) and bool(re.fullmatch(r"[\da-fA-F]+", theirs))
        if self._is_close(ours, other):  # The twin's runs differ only by rounding.
            return False
        low, high = sorted(abs(float(word)) for word in (ours, other))
        size = abs(float(theirs))
        return size == 0 or low * _FAR_BELOW <= size <= high * _FAR_ABOVE


def _is_float(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word)) and not word.lstrip("+-").isdecimal()


def _is_between(words: Sequence[str]) -> bool:
    """Whether the number on s390x lies between the twin's two, as a clock's reading does."""
    if not all(map(_NUMBER.fullmatch, words)):
        return False
    before, big, after = map(float, words)
    return before < big < after


def _common_length(a: Sequence[str], b: Sequence[str]) -> int:
    """Return the length of the common prefix."""
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _shape(line: str) -> str:
    """Remove the numbers, temporary names and spaces from a line."""
    return _CHANGEABLE.sub("", line)


def _side_by_side(twin: str, big: str, ours: str, theirs: str) -> list[str]:
    lines = []
    for label, line, word in ("twin ", twin, ours), ("s390x", big, theirs):
        found = (each.start() for each in _WORD.finditer(line) if each[0] == word)
        start = max(next(found, _common_length(twin, big)) - _SHOWN // 2, 0)
        part = line[start : start + _SHOWN].removesuffix("\n")
        lines.append(f"{label}  {'...' if start else ''}{part}")
    reason = explain(_value(theirs), _value(ours))
    if not reason and re.fullmatch(r"(?:[\da-fA-F]{2})+ (?:[\da-fA-F]{2})+", f"{ours} {theirs}"):
        reason = explain(bytes.fromhex(theirs), bytes.fromhex(ours))
    return [*lines, reason] if reason else lines


def _value(word: str) -> object:
    if re.fullmatch(r"[-+]?(?:0|[1-9][0-9]{0,39})|0x[\da-fA-F]{1,32}", word):
        return int(word, 0)
    return float(word) if _is_float(word) else word
