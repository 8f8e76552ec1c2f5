"""The part of `--endian=both` that traces."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from endian.qemu.pytest_runs.journal.events import PlainReport
from endian.qemu.pytest_runs.launch.guest import Guest
from endian.qemu.pytest_runs.traces import failures, leaks
from endian.qemu.pytest_runs.traces.runs import TracedRuns
from endian.qemu.pytest_runs.traces.suspects import Suspects
from endian.qemu.pytest_runs.verdicts.results import Results

_MOST_NAMED = 10


class Tracing:
    """Adds what it finds to `results`. `twin` is called only if there is something to trace."""

    def __init__(
        self,
        guest: Guest,
        twin: Callable[[], Guest | None],
        results: Results,
        announce: Callable[[str], None],
    ) -> None:
        self._guest = guest
        self._twin = twin
        self._results = results
        self._announce = announce

    def failures(self, failed: Mapping[str, Sequence[PlainReport]], history: Sequence[str]) -> None:
        if failed and (runs := self._runs(f"tracing {len(failed)} failure(s)")):
            with closing(Suspects(self._guest.config)) as suspects:
                self._results.faulty_lines = failures.faulty_lines(runs, failed, history, suspects)

    def passes(self) -> str | None:
        """Trace the tests that passed in both runs. Gives a reason, unless all is well."""
        results = self._results
        tests = [n for n in results.guest if results.guest[n] == results.native.get(n) == "passed"]
        runs = self._runs(f"tracing {len(tests)} passing test(s)") if tests else None
        if runs is None:
            reason = "the twin could not run" if tests else "no test passed in both runs"
            results.traced = [f"nothing was traced: {reason}"]
            return results.traced[0]
        with closing(Suspects(self._guest.config)) as suspects:
            places, accepted, untraced, _ = leaks.find(runs, tests, suspects)
        count = f"{len(places)} place(s)" if places else "no place"
        found = f"{count} where bytes that depend on byte order leave the project"
        lines = [f"traced {len(tests) - len(untraced)} passing test(s): {found}"]
        lines += (f"  {line}" for place in sorted(places) for line in places[place])
        if accepted := accepted - places.keys():
            lines.append(f"{len(accepted)} place(s) accepted by `# endian: host-order`")
        if untraced:
            lines.append(f"{len(untraced)} test(s) did not pass when traced, and may hide more:")
            lines += (f"  {name}" for name in untraced[:_MOST_NAMED])
        results.traced = lines
        if places:
            return f"{found}: {', '.join(sorted(places))}"
        return "no test could be traced" if len(untraced) == len(tests) else None

    def _runs(self, title: str) -> TracedRuns | None:
        self._announce(title)
        twin = self._twin()
        return TracedRuns(self._guest, twin, self._results.notes) if twin else None
