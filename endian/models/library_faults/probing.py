"""Define probes, and run each in a process of its own, because some crash or corrupt Python."""

import json
import os
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

# float32 [1.5, -2], little-endian.
VALUES = [1.5, -2.0]
WIRE = bytes.fromhex("0000c03f 000000c0")


class Fault(Exception):
    """A probe saw the wrong result."""


@dataclass(frozen=True)
class Probe:
    name: str
    fault: str
    workaround: str
    run: Callable[[], None]
    """Raises `Fault` if the library has the fault."""


@dataclass(frozen=True)
class Library:
    name: str
    """The library's name on PyPI."""
    probes: list[Probe] = field(default_factory=list)

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    def probe(self, name: str, fault: str, workaround: str) -> Callable[[Callable[[], None]], None]:
        """Return a decorator that adds a function to this library's probes."""
        return lambda run: self.probes.append(Probe(name, fault, workaround, run))


def expect(seen: object, wanted: object) -> None:
    if seen != wanted:
        raise Fault(f"got {_shown(seen)}, not {_shown(wanted)}")


def _shown(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex(" ")
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.3g}" if isinstance(value, float | complex) else str(value)


Status: TypeAlias = Literal["faulty", "crashed", "sound", "not run", "not installed"]
_Outcome: TypeAlias = tuple[Status, str]

# Generous, since importing torch takes minutes under emulation on a busy machine.
_SECONDS = 400


@dataclass(frozen=True)
class ProbeResult:
    library: str
    version: str | None
    """The version is only shown. No status depends on it."""
    probe: str
    status: Status
    seen: str
    fault: str
    way_round: str

    @property
    def is_finding(self) -> bool:
        return self.status in ("faulty", "crashed")

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def run_all(libraries: Sequence[Library], *, seconds: int = _SECONDS) -> list[ProbeResult]:
    """Probe the libraries of this interpreter. Call it from a process that has no threads."""
    results = []
    for library in libraries:
        version = None
        if find_spec(library.module) is None:
            outcomes: list[_Outcome] = [("not installed", "")] * len(library.probes)
        else:
            # Imports are slow under emulation, so probes are forked from one that has made them.
            found, (status, seen) = _in_child(partial(_probe_library, library, seconds), seconds)
            failed = [(status, f"on import: {seen}")] * len(library.probes)
            version, outcomes = found or (None, failed)
        for probe, outcome in zip(library.probes, outcomes, strict=True):
            results.append(
                ProbeResult(
                    library.name, version, probe.name, *outcome, probe.fault, probe.workaround
                )
            )
    return results


def _probe_library(library: Library, seconds: int) -> tuple[str | None, list[_Outcome]]:
    module = import_module(library.module)
    signal.alarm(0)  # From here on, each probe has a time limit of its own.
    try:
        version = getattr(module, "__version__", None) or metadata.version(library.name)
    except metadata.PackageNotFoundError:
        version = None
    tried = [_in_child(partial(_outcome, probe), seconds) for probe in library.probes]
    return version, [found or trouble for found, trouble in tried]


def _outcome(probe: Probe) -> _Outcome:
    try:
        probe.run()
    except Fault as fault:
        return "faulty", str(fault)
    return "sound", ""


def _in_child(job: Callable[[], object], seconds: int) -> tuple[Any, _Outcome]:
    """Run `job` in a forked process. Return its result, or None and how it failed."""
    with tempfile.TemporaryFile("w+") as answer:
        if not (child := os.fork()):
            try:
                _quieten()
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(seconds)
                try:
                    reply = job(), ("sound", "")
                except Exception as error:
                    words = " ".join(f"{type(error).__name__}: {error}".split())
                    reply = None, ("not run", words[:200])
                json.dump(reply, answer)
                answer.flush()
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        if code == 0 and (text := answer.read()):
            found, trouble = json.loads(text)
            return found, trouble
    if code == -signal.SIGALRM:
        return None, ("crashed", f"it hung for {seconds} s")
    if code < 0:
        return None, ("crashed", signal.strsignal(-code) or f"signal {-code}")
    return None, ("crashed", f"exit code {code}")


def _quieten() -> None:
    """Keep a library's output out of the results, and keep a crash from leaving a core file."""
    import faulthandler
    import resource

    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in 1, 2:
        os.dup2(nowhere, stream)
