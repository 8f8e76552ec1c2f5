"""Running chosen tests again, on s390x or in the twin."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from endian.qemu.pytest_runs.journal.events import PlainReport
from endian.qemu.pytest_runs.launch.follow import Run
from endian.qemu.pytest_runs.launch.guest import Guest

_EVERY_TEST = {
    "continue_on_collection_errors": True,
    "maxfail": 0,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "endian_baseline": None,
    "endian_baseline_update": False,
}


class Rerun(NamedTuple):
    # Those of each test that ran, and of each collector that was asked about.
    reports: dict[str, list[PlainReport]]
    # Why some may be missing.
    trouble: str | None


def rerun(
    guest: Guest,
    tests: Sequence[str],
    collectors: Collection[str] = (),
    trace: Sequence[object] | None = None,
) -> Rerun:
    """Run `tests` in this order, in one process. After a crash, another process takes the rest.

    Tests go by their node ids in the native run, if they were in it.
    """
    found: dict[str, list[PlainReport]] = {}
    while True:
        ended: list[list[PlainReport]] = []
        run = Run(guest, only=tests, options=_EVERY_TEST, trace=trace, on_test=ended.append)
        run.to_the_end()
        found |= {run.native_id(reports[0].nodeid): reports for reports in ended}
        if run.progress.collected is not None:
            # Collectors report only when they fail or skip.
            found = {
                nodeid: [PlainReport(nodeid, "collect", "passed")] for nodeid in collectors
            } | found
        rest = [nodeid for nodeid in tests if nodeid not in found]
        if not (rest and len(rest) < len(tests) and run.progress.crashed(run.code)):
            return Rerun(found, run.trouble() if rest or not found else None)
        tests = rest
