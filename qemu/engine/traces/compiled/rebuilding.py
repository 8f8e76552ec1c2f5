"""Investigates failures in compiled code, by building the project in other ways and rerunning."""

import linecache
import re
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from endian.core.errors import EndianError, HostError
from endian.qemu import cache
from endian.qemu.container import Container, Launch
from endian.qemu.debian.suites import host_architecture
from endian.qemu.engine.guests import Guests
from endian.qemu.engine.reports import Reports, first_failure, headline, outcome_of
from endian.qemu.engine.reruns import Reruns
from endian.qemu.engine.results import FaultyLine
from endian.qemu.engine.sessions import TwinKind
from endian.qemu.engine.traces.compiled import wording
from endian.qemu.engine.traces.compiled.alignment import Alignment
from endian.qemu.engine.traces.compiled.origins import origins
from endian.qemu.engine.traces.compiled.recording import Event, SourceLine, TraceReader
from endian.qemu.engine.traces.suspects import Suspects
from endian.qemu.engine.traces.wording import HERE, like
from endian.qemu.environment.crossbuild.toolchain import rebuilds
from endian.qemu.images import ensure_image
from endian.qemu.plugin.protocol import Machine
from endian.qemu.plugin.tracing.steps import TraceOrders

_MOST_TRACED, _ENOUGH_ALIKE = 10, 4
_NO_LINE = FaultyLine(["no line: the traces show no value that differs"])
_PLAIN_CHAR = re.compile(r"(?<!signed )\bchar\s+\w|\(char\)")
_CAUSES = {
    "signed-char": f"plain char is unsigned on s390x, and signed on {HERE}",
    "unfused": "the compiler fuses a multiplication and an addition on s390x, and rounds only once",
}
_RUNS: Sequence[tuple[Machine, TwinKind]] = [
    ("twin", "first"),
    ("s390x", "first"),
    ("twin", "second"),
]


class _OutOfTime(BaseException):
    """This passes through every `except Exception` of a build, as Ctrl-C does."""


class Rebuilds:
    """Traces compiled code, and updates `lines`, which has what is known about each failure."""

    def __init__(self, guests: Guests, reruns: Reruns, lines: dict[str, FaultyLine]) -> None:
        self._guests, self._reruns, self._lines = guests, reruns, lines
        self._suspects = Suspects(reruns.root)
        generated = rebuilds.cython_output(cache.scratch(guests.settings), guests.root)
        self._reader = TraceReader(
            reruns.root, guests.workspace.checkout, self._symbolize, generated
        )
        self._deadline: float | None = None
        self._ran_c = False
        # For each test, the lines that ran before the values differed, the latest first.
        self._ran_before: dict[str, list[SourceLine]] = {}
        self._found: dict[str, FaultyLine] = {}

    def investigate(self, groups: Sequence[Sequence[str]], seconds: float | None) -> bool:
        """Trace one failure of each group. Return whether all that was done within `seconds`."""
        try:
            with self._time_limit(seconds):
                with self._guests.rebuilt(rebuilds.TRACED):
                    # rustdoc deletes the program of a doctest, and with it the source lines.
                    traceable = [group for group in groups if "(doctests)" not in group[0]]
                    for group in traceable[:: len(traceable) // _MOST_TRACED + 1]:
                        if len(self._found) < _ENOUGH_ALIKE or not self._the_one_line():
                            self._trace(group)
                names = [name for group in groups for name in group]
                line = self._the_one_line()
                rest = like(line) if line else FaultyLine(["not traced; run it alone for its line"])
                self._lines |= {name: rest for name in names if name not in self._lines}
                if self._ran_c:
                    self._try_other_causes(names)
        except _OutOfTime:
            return False
        return True

    def _trace(self, group: Sequence[str]) -> None:
        name, traces, before = group[0], [], self._lines.get(group[0], _NO_LINE)
        file = self._reruns.folder / "compiled-trace"
        for machine, twin in _RUNS:
            file.unlink(missing_ok=True)
            file.touch()
            try:
                outcome = self._run(machine, [name], twin, str(file)).get(name, ())
            except EndianError as error:
                raise HostError(f"Clang or rustc could not rebuild it: {error}") from None
            if problem := _unusable(outcome, machine):
                self._ran_c |= machine == "s390x"
                words = [f"no line: {problem}"] if before is _NO_LINE else _with(before, problem)
                self._lines[name] = before._replace(words=words)
                return
            traces.append(self._reader.read(file, big_endian=machine == "s390x"))
        little, big, control = traces
        found = origins(Alignment(big, little, control), self._text_of)
        line = wording.describe([each for each in found if not each.is_undone], big, self._text_of)
        ran = _latest_lines(big)
        self._ran_before[name] = _latest_lines(big[: found[0].number + 1]) if found else ran
        self._ran_c |= any(not each.path.endswith(".rs") for each in ran)
        suspects = []
        if not (line and line.certain):
            settled = [each.line for each in found if each.is_undone or each is found[0]]
            suspects = self._suspects.among(ran, settled)
        self._lines[name] = _joined(line, before, suspects) if ran else before
        if line:
            self._found[name] = line
            self._lines |= dict.fromkeys(group[1:], like(line))

    def _the_one_line(self) -> FaultyLine | None:
        """The line that several traces have named, if none has named another."""
        places = {line.place: line for line in self._found.values()}
        return places.popitem()[1] if len(places) == 1 and len(self._found) > 1 else None

    def _try_other_causes(self, names: Sequence[str]) -> None:
        lines = self._lines
        for rebuild, cause in _CAUSES.items():
            names = [name for name in names if not lines[name].shows_byte_order]
            if not names:
                return
            with self._guests.rebuilt(rebuild):
                reports = self._run("s390x", names)
            cured = [n for n in names if n in reports and outcome_of(reports[n]) == "passed"]
            proof = f"the test passes with {rebuilds.FLAGS[rebuild]}"
            for name in cured:
                line = _joined(None, lines[name], [])
                words = _with(line, f"this is not byte order: {cause}; {proof}")
                if rebuild == "signed-char" and (char := self._plain_char(name)):
                    words.append(f"  a suspect is the plain char at {char}: {self._text_of(char)}")
                lines[name] = line._replace(words=words, has_other_cause=True)
            names = [name for name in names if name not in cured]

    def _plain_char(self, name: str) -> SourceLine | None:
        ran = self._ran_before.get(name, ())
        return next((line for line in ran if _PLAIN_CHAR.search(self._text_of(line))), None)

    def _run(
        self, machine: Machine, tests: Sequence[str], twin: TwinKind = "first", file: str = ""
    ) -> Mapping[str, Reports]:
        self._guests[machine]  # This builds a Python project, which a session's time leaves out.
        self._reruns.allow(self._deadline and self._deadline - time.monotonic() - 2)
        # These orders trace no Python, but give each run the same random numbers.
        seeds = TraceOrders(
            tests, statements=True, steps=dict.fromkeys(tests, ()), file="/dev/null"
        )
        reports = self._reruns.run(machine, tests, trace=seeds, trace_file=file, twin=twin)
        if self._reruns.out_of_time:
            raise _OutOfTime
        return reports

    @contextmanager
    def _time_limit(self, seconds: float | None) -> Iterator[None]:
        def stop(number: int, frame: object) -> None:
            raise _OutOfTime

        self._deadline = seconds and time.monotonic() + seconds
        earlier = signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)
            self._reruns.allow(None)
            linecache.clearcache()

    def _text_of(self, line: SourceLine) -> str:
        return linecache.getline(str(self._reruns.root / line.path), line.line).strip()

    def _symbolize(self, request: bytes) -> bytes:
        settings = self._guests.settings
        image = ensure_image(settings, ["llvm"], architecture=host_architecture())
        command = ["llvm-symbolizer", "--output-style=JSON", "--functions=short"]
        launch = Launch(command, env={"DEBUGINFOD_URLS": None})
        return Container(image, settings, for_build=True).capture(launch, input=request).stdout


def _latest_lines(events: Sequence[Event]) -> list[SourceLine]:
    """The project's lines that ran, each once, and the latest first."""
    return list(dict.fromkeys(each.at.own for each in reversed(events) if each.at.own))


def _unusable(test: Reports, machine: Machine) -> str | None:
    """Why a traced run shows nothing about the failure, if that is so."""
    outcome, where = outcome_of(test) if test else None, machine.replace("twin", "the twin")
    if outcome == ("failed" if machine == "s390x" else "passed"):
        return None
    if outcome == "passed":
        return "it passes on s390x when it is compiled for tracing, without optimisation"
    why = f": {headline(first_failure(test))}" if outcome == "failed" else ""
    return f"compiled for tracing, it does not pass in {where}{why}"


def _joined(line: FaultyLine | None, before: FaultyLine, suspects: Sequence[str]) -> FaultyLine:
    """Join a compiled `line` to `before`, which has its Python caller and lint's suspects."""
    if not line:
        words = [each for each in before.words if each not in before.suspects]
        return before._replace(words=[*words, *suspects], suspects=suspects)
    caller = [f"  from there to {before.path}:{before.line}"] if before.path else []
    return line._replace(words=[*line.words, *caller, *suspects], suspects=suspects)


def _with(line: FaultyLine, sentence: str) -> list[str]:
    """The words about a failure, with `sentence` among the first."""
    return [line.words[0], f"  {sentence}", *line.words[1:]]
