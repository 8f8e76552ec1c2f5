"""Why a test failed on s390x, found by running it again there and in the twin image.

The twin has the guest's Python and packages, built for the host's CPU. Only runs of the same tests
in the same order are compared: first the failures alone, then, where that settles nothing, with
all that ran before them.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from endian.core.errors import EndianError
from endian.qemu.pytest_runs.journal.events import PlainReport
from endian.qemu.pytest_runs.journal.reports import outcome
from endian.qemu.pytest_runs.launch.guest import Guest
from endian.qemu.pytest_runs.launch.request import Description
from endian.qemu.pytest_runs.launch.rerun import rerun
from endian.qemu.pytest_runs.verdicts.causes import timed_out
from endian.qemu.pytest_runs.verdicts.results import Results, Verdict

# A rebuild for one CPU is no difference.
_REBUILD = re.compile(r"\+b\d+$")


class Judge:
    def __init__(self, guest: Guest, results: Results, announce: Callable[[str], None]) -> None:
        self._guest = guest
        self._results = results
        self._announce = announce
        self._collectors: list[str] = []
        # The s390x run, up to the last "s390x only" failure that needs the tests before it.
        self.history: list[str] = []

    def verdicts(self, failures: Mapping[str, Sequence[PlainReport]]) -> dict[str, Verdict]:
        self._collectors = [name for name, test in failures.items() if test[0].when == "collect"]
        alone = [name for name in failures if name not in self._collectors]
        self._announce(f"{len(failures)} failure(s) again, in the twin image and on s390x")
        twin = self.twin
        in_twin = self._outcomes(twin, alone)
        # Waiting for these again would tell nothing more.
        slow = {n for n in failures if timed_out(failures[n]) and in_twin.get(n) == "passed"}
        again = self._outcomes(self._guest, alone) if failures.keys() - slow else {}
        found = {name: _verdict(in_twin.get(name), again.get(name)) for name in failures}
        found |= dict.fromkeys(slow, Verdict.TIMEOUT)

        doubtful = [n for n in alone if found[n] in (Verdict.FLAKY, Verdict.PACKAGE_VERSIONS)]
        history = self._history(doubtful)
        if history != alone[: len(history)]:
            self._announce(f"{len(doubtful)} of them again, after the tests that ran before them")
            in_twin = self._outcomes(twin, history)
            # What has failed in every run so far needs no other on s390x.
            unsettled = [n for n in doubtful if not in_twin.get(n) == again.get(n) == "failed"]
            if unsettled:
                again |= self._outcomes(self._guest, self._history(unsettled), of=unsettled)
            found |= {name: _verdict(in_twin.get(name), again.get(name)) for name in doubtful}
            self.history = self._history([n for n in doubtful if found[n] is Verdict.S390X_ONLY])
        return found

    def _history(self, tests: Sequence[str]) -> list[str]:
        """The s390x run, up to the last of `tests`."""
        ran = list(self._results.guest)
        ran = ran[: ran.index(tests[-1]) + 1] if tests else []
        reports = self._results.reports

        def was_run(name: str) -> bool:
            """The twin would run what only s390x skips, and so have another history."""
            if self._results.guest[name] == "skipped":
                return any(report.when == "call" for report in reports[name])
            return name not in reports or reports[name][0].when != "collect"

        return list(filter(was_run, ran))

    @cached_property
    def twin(self) -> Guest | None:
        try:
            twin = self._guest.make_twin()
        except EndianError as error:
            self._results.notes.append(f"twin: {error}")
            return None
        for line in differences(self._guest.description, twin.description):
            self._results.notes.append(f"twin: {line}, so a verdict may be wrong")
        return twin

    def _outcomes(
        self, guest: Guest | None, tests: Sequence[str], of: Sequence[str] | None = None
    ) -> dict[str, str]:
        """Run `tests`. Each name in `of` gets a word, even if it did not run."""
        if guest is None:
            return {}
        reports, trouble = rerun(guest, tests, self._collectors)
        if trouble:
            self._results.notes.append(f"{'twin' if guest.twin else 's390x again'}: {trouble}")
        found: dict[str, str] = {name: outcome(test) for name, test in reports.items()}
        return found if of is None else {name: found.get(name, "absent") for name in of}


def _verdict(in_twin: str | None, again: str | None) -> Verdict:
    """From the outcomes of one list of tests, in the twin and on s390x."""
    if again == "passed":
        return Verdict.FLAKY
    if again == "failed" and in_twin == "passed":
        return Verdict.S390X_ONLY
    return Verdict.PACKAGE_VERSIONS if in_twin == "failed" else Verdict.UNKNOWN


def differences(guest: Description, twin: Description) -> Iterator[str]:
    """Where the twin is not the guest's like."""
    for name in sorted({*guest.versions, *twin.versions}):
        ours, theirs = (each.versions.get(name, "missing") for each in (guest, twin))
        if ours != theirs:
            yield f"{name} is {theirs} there, but {ours} on s390x"
    for name, version in guest.debian_versions.items():
        other = twin.debian_versions.get(name, version)
        if _REBUILD.sub("", other) != _REBUILD.sub("", version):
            yield f"Debian's {name} is {other} there, but {version} on s390x"
