"""Each test's outcome in the two runs: the summary, and what `--lf` should run next."""

from collections import Counter
from collections.abc import Iterator

import pytest

from endian.qemu.pytest_runs.journal.files import Event
from endian.qemu.pytest_runs.journal.reports import TAG
from endian.qemu.pytest_runs.verdicts import MEANINGS

_LAST_FAILED = "cache/lastfailed"


class Results:
    def __init__(self) -> None:
        self.native: dict[str, str] = {}
        self.guest: dict[str, str] = {}
        self.notes: list[str] = []
        # Did the guest run every test that it collected?
        self.complete = False
        self._verdicts: dict[str, list[str]] = {verdict: [] for verdict in MEANINGS}
        self._failed_before: list[str] = []

    def add_native(self, nodeid: str, outcome: str) -> None:
        if outcome == "failed" or self.native.get(nodeid, "passed") == "passed":
            self.native[nodeid] = outcome if outcome in ("failed", "skipped") else "passed"

    def judge(self, test: list[Event], verdict: str) -> None:
        reversals = [fields["reversal"] for fields in test if "reversal" in fields]
        self._verdicts[verdict].append(": ".join([test[0]["nodeid"], *reversals[:1]]))

    def summary(self) -> Iterator[str]:
        yield f"native: {_counts(self.native)}"
        yield f"s390x:  {_counts(self.guest)}"
        for verdict, lines in self._verdicts.items():
            if lines:
                yield f"{verdict} ({MEANINGS[verdict]}):"
                yield from (f"  {line}" for line in lines)
        untested = [
            nodeid
            for nodeid, outcome in self.native.items()
            if outcome == "passed" and self.guest.get(nodeid, "skipped") == "skipped"
        ]
        if untested and self.complete:
            yield f"{len(untested)} test(s) passed natively but were skipped or absent on s390x"
        for note in self.notes:
            yield from note.splitlines()

    def recall(self, config: pytest.Config) -> None:
        if cache := getattr(config, "cache", None):
            self._failed_before = list(cache.get(_LAST_FAILED, {}))

    def remember(self, config: pytest.Config) -> None:
        """Leave real node ids for `--lf`: a test has failed until it passes in both runs."""
        cache = getattr(config, "cache", None)
        if cache is None:
            return
        # pytest has just stored its own view, with tagged ids, unless nothing changed.
        failed = {nodeid for nodeid in cache.get(_LAST_FAILED, {}) if not nodeid.endswith(TAG)}
        if not self.complete:
            failed.update(self._failed_before)
        failed.difference_update(self.guest)
        for outcomes in (self.native, self.guest):
            failed.update(nodeid for nodeid, outcome in outcomes.items() if outcome == "failed")
        if failed or cache.get(_LAST_FAILED, None):
            cache.set(_LAST_FAILED, dict.fromkeys(sorted(failed), True))


def _counts(outcomes: dict[str, str]) -> str:
    counts = Counter(outcomes.values())
    words = [f"{counts[word]} {word}" for word in ("failed", "passed", "skipped") if counts[word]]
    return ", ".join(words) or "no tests ran"
