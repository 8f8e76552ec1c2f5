"""Everything that the engine and a pytest say to each other.

The two may differ in Python version, pytest version and byte order, so each message is a line of
JSON. A pytest that the engine starts gets a socket. It sends an `Invocation` there, and waits just
before it loads the first conftest file. The engine answers with a folder that holds a
`SessionSpec`, and the session then appends its events to the journal in that folder.

The messages are tuples because a dataclass takes far longer to define under emulation.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

Machine = Literal["native", "s390x", "twin"]
TestOutcome = Literal["passed", "failed", "skipped"]
# The node ids of each test function's cases, in the order of its parameters.
Cases = Mapping[str, Sequence[str]]

# The variables that give a new pytest its socket, and an xdist worker its session's folder.
SOCKET_VARIABLE, SESSION_VARIABLE = "ENDIAN_SOCKET", "ENDIAN_SESSION"
TRACE_VARIABLE = "ENDIAN_TRACE_FILE"
# The engine stops a test with these signals, which programs have no use for.
BLOCKED_SIGNAL, TIMEOUT_SIGNAL = "SIGPWR", "SIGSTKFLT"


class Invocation(NamedTuple):
    """How pytest was started, once it has read its configuration and loaded its plugins."""

    rootpath: str
    arguments: Sequence[str]
    # The values of the `--endian` options, by their names in `config.option`.
    options: Mapping[str, Any]
    # False if pytest was only asked to print something, as by `--collect-only`.
    runs_tests: bool
    executable: str
    python_options: Sequence[str]
    prefix: str
    python_version: str
    path: Sequence[str]
    plugins: Sequence[str]
    # The configuration file, and the files of the modules that are imported so far.
    loaded: Sequence[str]


class Run(NamedTuple):
    """Run the session in `folder`. With `fork`, do so in a child and stay for the next."""

    folder: str
    fork: bool


class Preload(NamedTuple):
    """Import these for later sessions. Each is a name, a file and the `sys.path` to use."""

    modules: Sequence[Sequence[Any]]


class Preloaded(NamedTuple):
    files: Sequence[str]
    # The modules that cannot be kept. If there are any, the process must not run another session.
    refused: Sequence[str]


class Forked(NamedTuple):
    pid: int


class Exited(NamedTuple):
    code: int


class SessionSpec(NamedTuple):
    """What one session is to do."""

    machine: Machine
    # With "own", the session prints its usual report, less the last line. With "log", that report
    # goes to a file and the engine shows the results. With "none", all output goes to the file.
    output: Literal["own", "log", "none"] = "own"
    header: Sequence[str] = ()
    # The folder of the values that `same_bytes` recorded natively, if there is a native run.
    records: str | None = None
    native_cases: Mapping[str, Sequence[str]] = {}
    # What `--lf`, `--nf` and `--sw` had stored before the native run.
    cache: Mapping[str, Any] | None = None
    # Values for `config.option`.
    options: Mapping[str, object] = {}
    # The tests that `--endian-select` leaves out.
    left_out: Sequence[str] = ()
    # Run only these tests, in this order, and go on after failures. They are named as in the
    # native run.
    only: Sequence[str] | None = None
    # For each Hypothesis test that failed, the arguments of its `reproduce_failure`.
    examples: Mapping[str, Sequence[str]] = {}
    # The fields of a `TraceOrders`.
    trace: Sequence[Any] | None = None
    # The file in which compiled code records its values, if it was built to do so.
    trace_file: str = ""
    # The socket of the server that compiles Python for this session at native speed.
    compiler: str | None = None


class Proven(NamedTuple):
    """A process has measured its byte order, and it is the right one for its machine."""


class Refused(NamedTuple):
    message: str


class Started(NamedTuple):
    """The session is configured. `options` hold what the engine needs to report as it would."""

    options: Mapping[str, Any] = {}
    cache: Mapping[str, Any] = {}
    # The reports that the user asked for, as absolute paths. A folder ends with a slash.
    outputs: Sequence[str] = ()


class Collected(NamedTuple):
    nodeids: Sequence[str]


class Deselected(NamedTuple):
    number: int


class Counted(NamedTuple):
    """All that the session collected, before any plugin deselected or reordered it."""

    cases: Cases


class Paired(NamedTuple):
    """The tests whose node ids differ from those of the native run."""

    native_ids: Mapping[str, str]


class Entered(NamedTuple):
    nodeid: str
    # None while a file is being collected.
    location: Sequence[Any] | None = None


class Began(NamedTuple):
    """A guest's process, which may be a worker, has begun a test. It ends with its teardown."""

    nodeid: str
    pid: int


class Left(NamedTuple):
    nodeid: str


class PlainReport(NamedTuple):
    """The result of one phase of a test. pytest's own plain form changes between its versions."""

    nodeid: str
    when: str
    outcome: TestOutcome
    # The path, the line number and the heading.
    location: Sequence[Any] | None = None
    text: str | None = None
    # Each of these is a path, a line number and a message.
    crash: Sequence[Any] | None = None
    skip: Sequence[Any] | None = None
    sections: Sequence[Sequence[str]] = ()
    duration: float = 0
    properties: Sequence[Sequence[str]] = ()
    wasxfail: str | None = None
    # The sentence that explains a byte reversal in the failure.
    reversal: str | None = None
    example: Sequence[str] | None = None
    # How pytest counts and shows it, as in ("failed", "F", "FAILED").
    status: Sequence[str] = ("", "", "")


class SubtestSkipped(NamedTuple):
    nodeid: str


class NotCompared(NamedTuple):
    """A test called `same_bytes`, but there is no native run to compare with."""

    nodeid: str


class Warned(NamedTuple):
    nodeid: str
    text: str


class Used(NamedTuple):
    """What one process used. Only a native one reports more than its top-level modules."""

    modules: Sequence[str]
    # Each distribution's version, and its modules that were imported.
    distributions: Mapping[str, Sequence[Any]]
    programs: Sequence[str]
    # The shared libraries that were mapped before the first conftest file, and at the end.
    libraries_before: Sequence[str]
    libraries: Sequence[str]


class Imported(NamedTuple):
    """Modules that the session imported, in the form that `Preload` takes."""

    modules: Sequence[Sequence[Any]]


class Outdated(NamedTuple):
    """The session gave up, because a preloaded module would import differently now."""

    module: str


class Reached(NamedTuple):
    """Why each test can depend on byte order, or None if it cannot."""

    reasons: Mapping[str, str | None]


class Noted(NamedTuple):
    """Lines for the final summary."""

    lines: Sequence[str]


class LoopEnded(NamedTuple):
    """pytest came to the end of its tests, and nothing such as `-x` stopped it."""


class Finished(NamedTuple):
    """pytest has begun to end the session in its usual way."""


Command = Run | Preload
Answer = Invocation | Preloaded | Forked | Exited
Event = (
    Proven
    | Refused
    | Started
    | Collected
    | Deselected
    | Counted
    | Paired
    | Entered
    | Began
    | Left
    | PlainReport
    | SubtestSkipped
    | NotCompared
    | Warned
    | Used
    | Imported
    | Outdated
    | Reached
    | Noted
    | LoopEnded
    | Finished
)
_KINDS = {kind.__name__: kind for kind in get_args(Command | Answer | Event)}
# Tests patch `json` and `os`, so these are taken now.
_to_json, _write = json.JSONEncoder(default=str).encode, os.write


def encode(message: Command | Answer | Event) -> bytes:
    return _to_json([type(message).__name__, *message]).encode() + b"\n"


def decode(line: bytes) -> Any:
    kind, *fields = json.loads(line)
    return _KINDS[kind](*fields)


def send(descriptor: int, message: Command | Answer | Event) -> None:
    line = encode(message)
    while line:
        line = line[_write(descriptor, line) :]


class Journal:
    """A session's folder. The events go to a file, so that they outlive a crash of the session."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "output.log"
        self.report_log = folder / "report-log.jsonl"
        self.events = folder / "events.jsonl"
        self._spec = folder / "spec.json"
        self._offset = 0

    @classmethod
    def create(cls, folder: Path, spec: SessionSpec) -> "Journal":
        journal = cls(folder)
        folder.mkdir(parents=True)
        journal._spec.write_text(json.dumps(spec._asdict()), encoding="ascii")
        journal.events.touch()
        return journal

    def spec(self) -> SessionSpec:
        return SessionSpec(**json.loads(self._spec.read_bytes()))

    def read(self) -> Iterator[Event]:
        """The events that were completed since the last call."""
        with self.events.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield decode(line)
