"""What `--lf` and `--sw` run next time. A test has failed until it passes in both runs."""

import json

import pytest

from endian.qemu.pytest_runs.journal.reports import TAG
from endian.qemu.pytest_runs.verdicts.results import Results

_LAST_FAILED = "cache/lastfailed"
_STEPWISE = "cache/stepwise"


def last_failed(config: pytest.Config) -> set[str]:
    """Until the session finishes, these are of the one before."""
    cache = getattr(config, "cache", None)
    return set(cache.get(_LAST_FAILED, {}) if cache else ())


class NextRun:
    def __init__(self, config: pytest.Config, results: Results) -> None:
        self._config = config
        self._results = results
        self._failed_before: list[str] = []
        self._step_before: object = None

    def pytest_sessionstart(self) -> None:
        if cache := getattr(self._config, "cache", None):
            self._failed_before = list(cache.get(_LAST_FAILED, {}))
            self._step_before = cache.get(_STEPWISE, None)

    # pytest has just stored its own view, with tagged ids, unless nothing changed.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if cache := getattr(self._config, "cache", None):
            self._store_failures(cache)
            if self._config.option.stepwise:
                self._store_step(cache)

    def _store_failures(self, cache: pytest.Cache) -> None:
        results = self._results
        failed = {nodeid for nodeid in cache.get(_LAST_FAILED, {}) if not nodeid.endswith(TAG)}
        if not results.complete:
            failed.update(self._failed_before)
        failed.difference_update(results.guest, results.guest_ids)
        for outcomes in (results.native, results.guest):
            failed.update(nodeid for nodeid, outcome in outcomes.items() if outcome == "failed")
        # Where a test has two ids, each run must find its own.
        failed.update([own for own, nodeid in results.guest_ids.items() if nodeid in failed])
        if failed or cache.get(_LAST_FAILED, None):
            cache.set(_LAST_FAILED, dict.fromkeys(sorted(failed), True))

    def _store_step(self, cache: pytest.Cache) -> None:
        """The mark moves only as far as the s390x run got: the tests before it are skipped."""
        step = json.dumps(cache.get(_STEPWISE, None))
        if self._results.complete or TAG in step:
            cache.set(_STEPWISE, json.loads(step.replace(TAG, "")))
        else:
            cache.set(_STEPWISE, self._step_before)
