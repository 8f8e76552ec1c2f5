"""One run of a project's tests, from the native session to the exit code."""

import logging
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from endian.core.errors import MalformedError
from endian.progress import note
from endian.qemu import cache, github
from endian.qemu.engine import junit, selection, summary, usage
from endian.qemu.engine.diagnosis import Diagnosis
from endian.qemu.engine.outcome import ExitStatus, outcome
from endian.qemu.engine.reports import Reports, outcome_of
from endian.qemu.engine.results import Results
from endian.qemu.engine.sessions import SessionResult, SuiteRunner
from endian.qemu.engine.terminal import Terminal
from endian.qemu.plugin.baseline_file import Baseline, BaselineError
from endian.qemu.plugin.protocol import SessionSpec

log = logging.getLogger("endian")
# Plugins draw these anew in each session: pytest-randomly, and pytest-random-order.
_SEEDS = ("randomly_seed", "random_order_seed")
_MOST_WRITTEN = 10
# What these tools write for themselves is of no interest to the user.
_TOOL_FILES = re.compile(r"(^|/)(\.git|\.hypothesis|__pycache__)/")


class EndianOptions(NamedTuple):
    """The `--endian` options, named as argparse stores them."""

    endian: str = "both"
    endian_baseline: str | None = None
    endian_baseline_update: bool = False
    endian_debug: str | None = None
    endian_diagnose: str = "lines"
    endian_keep_writes: bool = False
    endian_select: str = "all"
    endian_timeout: float | None = None
    endian_trace: str | None = None
    is_listing: bool = False
    # Values for the options of each session.
    overrides: Mapping[str, Any] = {}


class SuiteRun:
    def __init__(self, runner: SuiteRunner, options: EndianOptions) -> None:
        self._runner, self._options = runner, options
        self._guests, self._workspace = runner.guests, runner.guests.workspace
        self._folder = self._workspace.folder / "sessions"
        self._results = Results(
            wants_s390x=options.endian != "native", is_listing=options.is_listing
        )
        self._terminal = Terminal(runner.reporting)

    def run(self) -> ExitStatus:
        """Run the tests, and print the summary."""
        cache.remove_tree(self._folder)
        with cache.writing(self._folder):
            (self._folder / "same-bytes").mkdir(parents=True)
        with self._debugging():
            if self._results.wants_s390x:
                self._prepare()
            start = time.monotonic()
            try:
                self._run_sessions()
            except KeyboardInterrupt:
                self._results.interrupted = True
            result = outcome(self._results)
            log.info("outcome: %s", result)
            self._report(result, time.monotonic() - start)
        return result

    def _prepare(self) -> None:
        """Build the guest first, so that a host which cannot run it says so at once."""
        options = self._options
        if options.endian_baseline_update and not options.endian_baseline:
            raise MalformedError("--endian-baseline-update needs --endian-baseline=FILE")
        try:
            if options.endian_baseline:
                Baseline(Path(options.endian_baseline), updating=options.endian_baseline_update)
        except BaselineError as error:
            raise MalformedError(str(error)) from None
        log.info("guest: %s", self._guests["s390x"].describe().header())
        if not self._guests.in_place:
            self._workspace.update()
        self._runner.expect("s390x")

    def _run_sessions(self) -> None:
        options, results = self._options, self._results
        spec = SessionSpec("native", options=options.overrides)
        if options.endian == "native":
            results.native = self._run_first(spec)
            return
        spec = spec._replace(header=self._guests["s390x"].describe().header())
        if not self._runner.has_native_run:
            runner = f"runner: {self._runner.name}, in {self._runner.root}"
            self._terminal.section("test session starts", [*spec.header, runner])
            self._run_s390x(spec._replace(machine="s390x", output="log"))
            return
        if options.endian == "big":
            results.s390x = self._with_all_packages(self._run_first, spec._replace(machine="s390x"))
            self._take_writes(results.s390x, name_the_rest=True)
            return
        spec = spec._replace(records=str(self._folder / "same-bytes"))
        results.native = native = self._run_first(spec)
        if native.loop_ended and not native.crashed and not results.interrupted:
            self._run_s390x(self._after(native, spec))

    def _run_first(self, spec: SessionSpec) -> SessionResult:
        """Run the session that prints its own report. The engine then reports in its style."""
        session = self._runner.run(spec)
        self._terminal = Terminal(session.options)
        self._results.interrupted = session.interrupted
        return session

    def _after(self, native: SessionResult, spec: SessionSpec) -> SessionSpec:
        """Get ready for the s390x session that follows `native`, and return its spec."""
        results, root = self._results, self._runner.root
        self._workspace.keep_originals()
        self._guests.add({*usage.packages(native.used), *usage.of_the_system(native.used, root)})
        if self._options.endian_select == "bytes":
            results.left_out, lines = selection.choose(native, verbose=self._terminal.verbosity > 0)
            results.notes += lines
        options = {name: native.options[name] for name in _SEEDS if native.options.get(name)}
        if limit := native.options.get("maxfail"):
            options["maxfail"] = max(1, limit - Counter(native.outcomes.values())["failed"])
        return spec._replace(
            machine="s390x",
            output="log",
            native_cases=native.cases,
            cache=native.started.cache if native.started else {},
            options={**spec.options, **options},
            left_out=list(results.left_out),
        )

    def _run_s390x(self, spec: SessionSpec) -> None:
        results, options, terminal = self._results, self._options, self._terminal
        natively = results.native.outcomes if results.native else {}

        def on_test(session: SessionResult, test: Reports) -> None:
            terminal.show(session, test)
            is_new = natively.get(session.native_id(test[0].nodeid)) != "failed"
            if outcome_of(test) == "failed" and is_new and options.endian_diagnose != "none":
                self._runner.expect("twin")

        def run(spec: SessionSpec) -> SessionResult:
            session = self._runner.run(spec, on_test=on_test)
            terminal.end_line()
            return session

        if terminal.verbosity >= 0 and results.native:
            terminal.heading("s390x", "-")
        results.s390x = s390x = self._with_all_packages(run, spec)
        results.interrupted = s390x.interrupted
        self._take_writes(s390x, name_the_rest=options.endian == "big")
        if options.endian == "big":
            return
        diagnosis = Diagnosis(self._runner, spec, s390x, results)
        diagnosis.failures("none" if s390x.interrupted else options.endian_diagnose)
        if options.endian_trace and not s390x.interrupted:
            problem = diagnosis.passes()
            if problem and options.endian_trace == "fail":
                results.trace_failure = f"--endian-trace=fail: {problem}"

    def _with_all_packages(
        self, run: Callable[[SessionSpec], SessionResult], spec: SessionSpec
    ) -> SessionResult:
        """Run a session, and again if it missed a package that the guest could be given."""
        session = run(spec)
        while not session.interrupted and (names := self._guests.bring_missed()):
            note(f"running the tests again with {', '.join(names)}, which they looked for")
            session = run(spec)
        return session

    def _take_writes(self, session: SessionResult, *, name_the_rest: bool) -> None:
        """Put the reports that the user asked for in the checkout, and set the rest aside."""
        if self._guests.in_place:
            return
        workspace = self._workspace
        delivered = workspace.deliver(session.started.outputs if session.started else ())
        written = workspace.written() if name_the_rest else []
        rest = [name for name in written if name not in delivered and not _TOOL_FILES.search(name)]
        if rest:
            self._results.notes += [
                f"the tests wrote {len(rest)} file(s), which are kept in "
                f"{workspace.set_aside(rest)}; --endian-keep-writes puts them in the checkout:",
                *(f"  {name}" for name in sorted(rest, key=_is_hidden)[:_MOST_WRITTEN]),
            ]

    def _report(self, result: ExitStatus, seconds: float) -> None:
        results, terminal = self._results, self._terminal
        native, s390x = results.native, results.s390x
        reasons = [result.reason] if result.reason else []
        if not results.wants_s390x or results.is_listing:
            terminal.section("byte order", [*(native.notes if native else ()), *reasons])
            return
        if native:
            self._runner.record(native, s390x)
            terminal.warnings(results)
        self._write_junit(result)
        guest = self._guests["s390x"]
        modules = {name for each in (s390x.used if s390x else ()) for name in each.modules}
        context = summary.Context(
            guest.describe(),
            self._guests.host.version,
            self._runner.root,
            guest.environment.substitutes(modules),
            guest.environment.missed(),
            terminal.verbosity > 0,
        )
        if context.verbose:
            results.notes += guest.environment.all_notes
        terminal.section("byte order", [*summary.lines(results, context), *reasons])
        if native:
            terminal.short_summary(results)
        github.publish(summary.for_github(results, context, result), self._runner.root)
        terminal.totals(filter(None, (native, s390x)), seconds, passed=result.code == 0)

    def _write_junit(self, result: ExitStatus) -> None:
        """Complete the JUnit file, which has the first session's results unless that crashed."""
        results = self._results
        first = results.native or results.s390x
        if not first or not first.options.get("xmlpath"):
            return
        file = Path(os.path.expandvars(first.options["xmlpath"])).expanduser()
        failed = results.s390x and "failed" in results.s390x.outcomes.values()
        problem = results.trace_failure or (None if failed else result.reason)
        fresh = first.crashed or not self._runner.has_native_run
        if first is results.s390x and not fresh:
            results = Results()
        if results.s390x or problem:
            junit.add(file, results, problem, first.options, fresh=fresh)

    @contextmanager
    def _debugging(self) -> Iterator[None]:
        """Under `--endian-debug`, log the engine's decisions and keep the sessions' folders."""
        if not self._options.endian_debug:
            yield
            return
        folder = Path(self._options.endian_debug)
        folder.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(folder / "endian.log", "w", "utf-8", errors="replace")
        handler.setFormatter(logging.Formatter("%(relativeCreated)7d ms  %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.removeHandler(handler)
            handler.close()
            ignore = shutil.ignore_patterns("tmp")
            shutil.copytree(self._folder, folder, ignore=ignore, dirs_exist_ok=True)


def _is_hidden(name: str) -> bool:
    return name.startswith(".")
