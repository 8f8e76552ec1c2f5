"""Each test's outcome in the two runs. A test goes by its native id, if it has one."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

from endian.qemu.pytest_runs import baseline
from endian.qemu.pytest_runs.journal import reports
from endian.qemu.pytest_runs.journal.events import Outcome, PlainReport


class Verdict(Enum):
    S390X_ONLY = "s390x only"
    MISSING = "missing in the guest"
    TIMEOUT = "timeout under emulation"
    FLAKY = "flaky"
    PACKAGE_VERSIONS = "package versions"
    NATIVE_TOO = "fails natively too"
    UNKNOWN = "no verdict"


class Results:
    def __init__(self) -> None:
        self.native: dict[str, str] = {}
        # In the order in which they ended.
        self.guest: dict[str, Outcome] = {}
        # The guest's reports of what did not pass.
        self.reports: dict[str, list[PlainReport]] = {}
        # The native id of each test that has another on s390x.
        self.guest_ids: dict[str, str] = {}
        self.verdicts: dict[str, Verdict] = {}
        # What traces say of each "s390x only" failure, and of the tests that pass.
        self.faulty_lines: dict[str, list[str]] = {}
        self.traced: list[str] = []
        # The failures that the baseline lists.
        self.excused: set[str] = set()
        # How many more of a test's subtests were skipped on s390x than natively.
        self.skipped_subtests: Counter[str] = Counter()
        # By `--endian-select`.
        self.left_out: set[str] = set()
        self.notes: list[str] = []
        self.reached_guest = False
        # Did the guest run every test that it collected?
        self.complete = False

    def add_native(self, nodeid: str, outcome: str) -> None:
        if outcome == "failed" or self.native.get(nodeid, "passed") == "passed":
            self.native[nodeid] = outcome if outcome in ("failed", "skipped") else "passed"

    def add_guest(self, nodeid: str, test: list[PlainReport]) -> Outcome:
        outcome = reports.outcome(test)
        if test[0].nodeid != nodeid:
            self.guest_ids[test[0].nodeid] = nodeid
        if self.guest.get(nodeid) != "failed":  # One id can run twice.
            self.guest[nodeid] = outcome
            if outcome != "passed":
                self.reports[nodeid] = test
        if baseline.REASON in map(skip_reason, test):
            self.excused.add(nodeid)
        return outcome

    def nothing_passed(self) -> bool:
        """On s390x, that is, although something did natively."""
        ran = self.excused or "passed" in self.guest.values()
        return not ran and any(self.owed())

    def owed(self) -> Iterator[str]:
        """The tests that passed natively, and were to run on s390x."""
        return (n for n, how in self.native.items() if how == "passed" and n not in self.left_out)


def skip_reason(report: PlainReport) -> str | None:
    if report.outcome != "skipped":
        return None
    if report.wasxfail is not None:
        known = report.wasxfail == baseline.REASON
        return report.wasxfail if known else f"xfail {report.wasxfail}".strip()
    return str(report.skip[2]).removeprefix("Skipped: ") if report.skip else "skipped"
