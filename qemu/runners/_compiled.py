"""What the runners of compiled suites share: building outside the checkout, and one session.

A subclass says how to configure, build and run its kind of project. These suites have no native
run. The twin is the reference, and builds only what the failing tests need.
"""

import logging
import os
import re
import select
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from endian.core.errors import MalformedError
from endian.progress import if_slow, note, step
from endian.qemu import cache
from endian.qemu.container import Launch
from endian.qemu.engine.guests import Guest, Guests
from endian.qemu.engine.outcome import ExitStatus
from endian.qemu.engine.reports import crash_of
from endian.qemu.engine.run import EndianOptions, SuiteRun
from endian.qemu.engine.sessions import OnTest, SessionResult, TwinKind
from endian.qemu.engine.workspace import Workspace, find_checkout, scan
from endian.qemu.environment import Environment
from endian.qemu.environment.build_tools import BuildTools, tools_of_project
from endian.qemu.environment.crossbuild.error_excerpt import excerpt
from endian.qemu.environment.crossbuild.syscalls import PathListener
from endian.qemu.interpreter import Interpreter
from endian.qemu.plugin import protocol
from endian.qemu.plugin.baseline_file import KNOWN, Baseline
from endian.qemu.plugin.protocol import Machine, PlainReport, SessionSpec
from endian.qemu.runners._build_folder import BuildFolder
from endian.qemu.runners._cases import past_crashes, program_of
from endian.qemu.runners.choice import sources_folder
from endian.settings import Settings

log = logging.getLogger("endian")
# The name under which a failed build is reported, as pytest reports a file that it cannot collect.
BUILD = "build"
DEFAULT_TIMEOUT = 1500
# A project's own time limits are meant for native speed, and are multiplied by this.
SLOWDOWN = 20
_SILENT_SECONDS = 60
_LONGEST_VARIABLE = 100_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m|\x1b\(B")


class BuildFailedError(Exception):
    """A step of the build has failed. The argument is that step's output."""


class PackagesAddedError(Exception):
    """The image has gained packages, so the build must start again."""


class _ToolGuests(Guests):
    def __init__(
        self, settings: Settings, root: Path, workspace: Workspace, tools: set[str], in_place: bool
    ) -> None:
        super().__init__(settings, root, Interpreter.current(), workspace, in_place=in_place)
        self._names = tools
        self._tools: dict[tuple[Machine, str], BuildTools] = {}

    def tools(self, machine: Machine) -> BuildTools:
        key, twin = (machine, self.settings.rebuild), machine == "twin"
        if key not in self._tools:
            self._tools[key] = BuildTools(self.settings, self.root, self._names, twin=twin)
        return self._tools[key]

    def __getitem__(self, machine: Machine) -> Guest:
        tools = self.tools(machine)
        environment = Environment(image=tools.image, base=Path(), versions={})
        return Guest(environment, tools.container(for_build=False))


class Build:
    """One session's commands, in its guest and its build folder."""

    def __init__(self, guests: _ToolGuests, machine: Machine, root: Path, folder: Path) -> None:
        self.root, self.folder, self.is_twin = root, folder, machine == "twin"
        self.tools = guests.tools(machine)
        self._guests = guests
        # Paths in the checkout at which the guest is to find other files.
        self._replaced: dict[Path, Path] = {}
        self.variables: dict[str, str | None] = {}
        # The paths that configuring looked for and read, all output, and the last exit code.
        self.tried: set[str] = set()
        self.opened: set[str] = set()
        self.output = b""
        self.code = 0
        self.deadline: float | None = None
        # A trace is of one case, where the program can run that alone.
        self.traced_case = ""
        # The test that is running, if one is, and lines for the final summary.
        self.running = ""
        self.notes: list[str] = []

    def read(self, names: str) -> dict[str, bytes]:
        """Read each file in the checkout whose name matches the regular expression `names`."""
        workspace, pattern = self._guests.workspace, re.compile(f"(.*/)?({names})")
        paths = {n: workspace.checkout / n for n in sorted(workspace.files) if pattern.fullmatch(n)}
        return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}

    def adapt(self, names: str, change: Callable[[bytes], bytes]) -> None:
        """Show the guest a changed copy of each file in the checkout whose name matches `names`."""
        checkout = self._guests.workspace.checkout
        for name, source in self.read(names).items():
            if (changed := change(source)) != source:
                copy = self.folder.with_name(f"{self.folder.name}-adapted") / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                # A new time would cause a rebuild.
                if not copy.exists() or copy.read_bytes() != changed:
                    copy.write_bytes(changed)
                self._replaced[checkout / name] = copy

    def step(self, *argv: str, observed: bool = False) -> str:
        """Run one step of the build, and return its output. `observed` notes what it looks for."""
        listener = PathListener(self._observe) if observed else None
        with listener or nullcontext():
            options = {"preexec_fn": listener.attach} if listener else {}
            output = b"".join(self._lines(argv, self.root, for_build=True, **options))
        if listener and not listener.complete:
            self.opened.update(self._guests.workspace.files)
        self.output += output
        if self.code:
            raise BuildFailedError(output)
        return output.decode(errors="replace")

    def _observe(self, path: str, use: str, pid: int) -> None:
        self.tried.add(path)
        if use == "read":
            self.opened.add(path)

    def lines(self, *argv: str, cwd: Path | None = None, compiles: bool = False) -> Iterator[str]:
        """Run tests, and yield their output as it comes. Only `compiles` allows the host's code."""
        for line in self._lines(argv, cwd or self.root, for_build=compiles or self.is_twin):
            yield _COLOUR.sub("", line.decode(errors="replace").replace("\r\n", "\n"))

    def _lines(
        self, argv: Sequence[str], cwd: Path, *, for_build: bool, **options: Any
    ) -> Iterator[bytes]:
        container = self.tools.container(for_build=for_build)
        if self.deadline is not None:
            argv = ["timeout", "-sKILL", f"{max(1, self.deadline - time.monotonic()):f}", *argv]
        launch = self.tools.added_to(Launch(argv, cwd, self.variables))
        launch = self._guests.in_workspace(container, launch)
        launch = replace(launch, replaced={**launch.replaced, **self._replaced})
        log.info("running %s", argv)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with container.popen(launch, stderr=subprocess.STDOUT, **streams, **options) as process:
            try:
                assert process.stdout
                yield from self._lines_of(process.stdout.fileno())
            except BaseException:
                process.kill()
                raise
        self.code = process.returncode

    def _lines_of(self, pipe: int) -> Iterator[bytes]:
        """Yield whole lines, and name a test that may be hanging."""
        rest = b""
        while True:
            if self.running and not select.select([pipe], [], [], _SILENT_SECONDS)[0]:
                test = f"{self.running} {rest[-100:].decode(errors='replace')}".rstrip(". ")
                note(
                    f"no output for a minute from {test}; --endian-timeout stops a test that hangs"
                )
            chunk = os.read(pipe, 1 << 20)
            if not chunk:
                break
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line + b"\n" for line in lines)
        if rest:
            yield rest


class CompiledRunner:
    """Runs a compiled suite with the user's `arguments`. `reporting` is as `Started.options`."""

    name: str
    # The key of its tool in `BuildTools`.
    tool: str
    # The names of the files that set options, whose values a build folder would keep for ever.
    build_files = ""
    # Whether building for some tests may leave out programs that they start.
    may_miss_dependencies = True
    has_native_run = False

    def __init__(
        self,
        settings: Settings,
        root: Path,
        arguments: Sequence[str],
        options: EndianOptions,
        reporting: Mapping[str, Any],
    ) -> None:
        if options.endian == "native" or options.endian_trace or options.endian_select != "all":
            raise MalformedError(
                f"the {self.name} runner has no native run, which that option needs"
            )
        self.root, self.settings, self.arguments = root, settings, list(arguments)
        self.options, self.reporting = options, reporting
        self.timeout = options.endian_timeout
        # The program of each case that has run. A program's name may have "::" in it too.
        self._program_of: dict[str, str] = {}
        workspace = Workspace(find_checkout(self.outermost_folder()), settings, for_builds=True)
        tools = {self.tool, *tools_of_project(root) & {"gfortran"}}
        self.guests = _ToolGuests(settings, root, workspace, tools, options.endian_keep_writes)

    def outermost_folder(self) -> Path:
        """The folder that holds all of the project's sources, if that is not in a repository."""
        return sources_folder(self.root)

    def prepare(self, build: Build) -> None:
        """Set the session's variables, and adapt the project's files."""

    def configure(self, build: Build) -> None:
        """Set the build folder up. This is repeated only if the folder needs it."""

    def build(self, build: Build, tests: Sequence[str] | None) -> None:
        """Build what `tests` need, or everything if that is None."""
        raise NotImplementedError

    def test(self, build: Build, tests: Sequence[str] | None) -> Iterator[PlainReport]:
        """Run `tests`, or those that the user's arguments select, and report each as it ends."""
        raise NotImplementedError

    def resume(self, build: Build, program: str, done: Sequence[str]) -> Iterator[PlainReport]:
        """Run a program that has crashed again, without the cases that are `done`."""
        own = os.environ.get("GTEST_FILTER", "")
        without = f"{own}{':' if '-' in own else '-'}{':'.join(done)}"
        if len(without) < _LONGEST_VARIABLE:
            build.variables["GTEST_FILTER"] = without
            yield from self.test(build, [program])

    def likely_options(self, build: Build) -> list[str]:
        """The project's own options that may turn its tests on, as arguments."""
        return []

    def run_tests(self) -> ExitStatus:
        return SuiteRun(self, self.options).run()

    def run(
        self,
        spec: SessionSpec,
        *,
        on_test: OnTest | None = None,
        seconds: float | None = None,
        twin: TwinKind = "first",
    ) -> SessionResult:
        # A case is run again with the rest of its program, so that it has the same history.
        tests = spec.only and list(dict.fromkeys(self._program_of.get(n, n) for n in spec.only))
        result = self._session(spec, tests, tests or None, on_test, seconds)
        has_failed = "failed" in result.outcomes.values()
        if spec.machine == "twin" and tests and has_failed and self.may_miss_dependencies:
            result = self._session(spec, tests, None, on_test, seconds)
        self._program_of |= {name: program_of(test[0]) for name, test in result.tests.items()}
        # A program that failed as a whole on s390x may get as far as its cases here.
        for name in set(spec.only or ()).difference(result.tests):
            cases = (test for case, test in result.tests.items() if self._program_of[case] == name)
            if reports := [r for test in cases for r in test if r.outcome != "skipped"]:
                result.tests[name] = reports
        return result

    def _session(
        self,
        spec: SessionSpec,
        tests: Sequence[str] | None,
        targets: Sequence[str] | None,
        on_test: OnTest | None,
        seconds: float | None,
    ) -> SessionResult:
        workspace, machine = self.guests.workspace, spec.machine
        result = SessionResult(proven=True, started=protocol.Started(self.reporting), collected=[])
        name = machine + self.guests.settings.rebuild
        folder = BuildFolder(workspace.folder / cache.digest(self.name, self.root) / name)
        build = Build(self.guests, machine, self.root, folder.path)
        excuse = self._baseline(result) if spec.only is None else None
        self.prepare(build)
        try:
            self._build(build, folder, targets)
            workspace.empty_temporary_folder(machine)
            build.variables |= self.guests.own_folders(machine)
            if spec.trace_file and spec.only and tests:
                build.traced_case = spec.only[0].removeprefix(tests[0]).removeprefix("::")
                build.variables[protocol.TRACE_VARIABLE] = spec.trace_file
                if build.traced_case:
                    build.variables["GTEST_FILTER"] = build.traced_case
            start = time.monotonic()
            build.deadline = seconds and start + seconds
            reports = self.test(build, tests) if tests is None or tests else iter(())
            reports = past_crashes(reports, partial(self.resume, build), build.notes)
            if deadline := build.deadline:
                # A test that was stopped for lack of time has not failed.
                reports = (report for report in reports if time.monotonic() < deadline)
            _follow(result, excuse(reports) if excuse else reports, on_test)
            result.seconds = time.monotonic() - start
            result.out_of_time = bool(seconds and result.seconds >= seconds)
        except BuildFailedError as error:
            _follow(result, [self._build_failure(build, error.args[0], machine)], on_test)
        except KeyboardInterrupt:
            result.interrupted = True
        result.collected, result.finished, result.loop_ended = list(result.tests), True, True
        result.log = build.output[-4000:].decode(errors="replace")
        result.notes += build.notes
        # Only a failure has a text, whether or not the baseline excuses it.
        if build.code and not any(each.text for test in result.tests.values() for each in test):
            result.code = 128 - build.code if build.code < 0 else 1
        if not (result.tests or result.code or result.interrupted) and spec.only is None:
            result.notes.append(self._no_tests(build))
        return result

    def _build(self, build: Build, folder: BuildFolder, tests: Sequence[str] | None) -> None:
        """Build, and try again with more packages for as long as that may help."""
        workspace, in_place = self.guests.workspace, self.guests.in_place
        where = "the twin" if build.is_twin else "s390x"
        # The build for a rerun has mostly been done before.
        announce = if_slow if tests else step
        while True:
            if not in_place:
                workspace.begin_session()
            given = [build.tools.image.id, self.settings.configure_args, dict(self.settings.env)]
            flags = build.tools.added_to(Launch([])).env
            recipe = cache.digest(given, flags, in_place, build.read(self.build_files))
            sources = scan(workspace.checkout if in_place else workspace.copy)
            is_configured = folder.begin_build(recipe, sources)
            try:
                with announce(f"building with {self.tool} for {where}"):
                    if not is_configured:
                        self._configure(build, folder)
                    self.build(build, tests)
            except PackagesAddedError:
                continue
            except BuildFailedError:
                if build.is_twin or not build.tools.widen(build.output, build.tried):
                    raise
                build.output = b""
                continue
            # What it made among the sources is gone in the next session, and must be made again.
            # Meson's lock file is an exception.
            made = [] if in_place else workspace.written()
            folder.end_build(is_configured=all(name.endswith(".wraplock") for name in made))
            return

    def _configure(self, build: Build, folder: BuildFolder) -> None:
        try:
            self.configure(build)
        finally:
            folder.note_configured(build.opened)

    def _build_failure(self, build: Build, output: bytes, machine: Machine) -> PlainReport:
        file = self.guests.workspace.folder / f"build-{machine}.log"
        file.write_bytes(build.output)
        message = "; ".join([f"the build failed (the log is {file})", *build.tools.lacking()])
        text, status = message + excerpt(output), ("error", "E", "ERROR")
        if error := re.search(r"(?im)^ *(.*\berror\b[:\[ ].*)", excerpt(output)):
            message += f": {error[1]}"
        return PlainReport(
            BUILD, "collect", "failed", None, text, (BUILD, 0, message), status=status
        )

    def _no_tests(self, build: Build) -> str:
        options = self.likely_options(build)
        if not options:
            return f"{self.name} found no tests"
        listed = ", ".join(f'"{option}"' for option in options)
        return (
            f"{self.name} found no tests; the project may need configure-args = [{listed}] "
            "in endian.toml"
        )

    def _baseline(
        self, result: SessionResult
    ) -> Callable[[Iterable[PlainReport]], Iterator[PlainReport]] | None:
        """A filter that turns the known failures into expected ones."""
        name, updating = self.options.endian_baseline, self.options.endian_baseline_update
        if not name:
            return None
        baseline = Baseline(Path(name), updating=updating)

        def excuse(reports: Iterable[PlainReport]) -> Iterator[PlainReport]:
            for report in reports:
                if report.outcome == "passed":
                    baseline.passed.add(report.nodeid)
                elif report.outcome == "failed":
                    word = crash_of(report).message.partition(" ")[0].strip(":")
                    kind = {"crashed": "crash", "Timeout": "timeout"}.get(word, "failure")
                    excused = updating or baseline.excuses(report.nodeid, kind)
                    baseline.note_failure(report.nodeid, kind, excused=excused)
                    if excused:
                        status = ("xfailed", "x", "XFAIL")
                        report = report._replace(outcome="skipped", wasxfail=KNOWN, status=status)
                yield report
            result.notes += baseline.conclude(name, lambda pattern: True)

        return excuse

    def expect(self, machine: Machine) -> None:
        """Nothing is started early, as each session begins with a build."""

    def record(self, native: SessionResult, s390x: SessionResult | None) -> None:
        """These runners keep no records of their own between runs."""

    def settle(self) -> None:
        """No process stays between runs."""

    def is_current(self) -> bool:
        return True

    def close(self) -> None:
        self.guests.workspace.close()


def _follow(result: SessionResult, reports: Iterable[PlainReport], on_test: OnTest | None) -> None:
    for report in reports:
        result.tests.setdefault(report.nodeid, []).append(report)
        if on_test:
            on_test(result, [report])
