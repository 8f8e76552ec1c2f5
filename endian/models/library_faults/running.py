"""Running each probe in a process of its own: some crash, and one corrupts its interpreter."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

from endian.models.library_faults import of_arrays, of_frameworks, of_gguf, of_onnx, of_runtime
from endian.models.library_faults.probe import Fault, Library, Probe

LIBRARIES = (
    of_runtime.LIBRARY,
    of_onnx.ONNX,
    of_onnx.ONNX_IR,
    of_arrays.ML_DTYPES,
    of_arrays.TRITON,
    of_arrays.SAFETENSORS,
    of_gguf.LIBRARY,
    of_frameworks.TORCH,
    of_frameworks.XGBOOST,
)

Status: TypeAlias = Literal["faulty", "crashed", "sound", "not run", "not installed"]
_Outcome: TypeAlias = tuple[Status, str]

# Generous, since importing torch takes minutes under emulation on a busy machine.
_SECONDS = 400


@dataclass(frozen=True)
class ProbeResult:
    library: str
    version: str | None
    """For the reader only: no status depends on it."""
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


def run_all(
    libraries: Sequence[Library] = LIBRARIES, *, seconds: int = _SECONDS
) -> list[ProbeResult]:
    """Probe the libraries of this interpreter. Call it from a process that has no threads."""
    results = []
    for library in libraries:
        version = None
        if find_spec(library.module) is None:
            outcomes: list[_Outcome] = [("not installed", "")] * len(library.probes)
        else:
            # Imports are slow under emulation, so probes are forked from one that has made them.
            found, trouble = _in_child(partial(_probe_library, library, seconds), seconds)
            version, outcomes = found or (None, [_on_import(trouble)] * len(library.probes))
        for probe, outcome in zip(library.probes, outcomes, strict=True):
            results.append(
                ProbeResult(
                    library.name, version, probe.name, *outcome, probe.fault, probe.way_round
                )
            )
    return results


def _on_import(trouble: _Outcome) -> _Outcome:
    return trouble[0], f"on import: {trouble[1]}"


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
    """What `job` returns; or None, and what became of it."""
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
    return None, ("crashed", signal.strsignal(-code) or "" if code < 0 else f"exit code {code}")


def _quieten() -> None:
    """A library's chatter must not mix with the results, nor a crash leave a core file."""
    import faulthandler
    import resource

    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in 1, 2:
        os.dup2(nowhere, stream)


def main() -> None:
    report = {"byteorder": sys.byteorder, "probes": [result.as_json() for result in run_all()]}
    print(json.dumps(report))
