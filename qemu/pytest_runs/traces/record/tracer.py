"""Chooses the calls to follow in one test, within limits that keep an emulated run short."""

import sys
from collections import Counter
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

from endian.qemu.pytest_runs.traces.operations import SENDS
from endian.qemu.pytest_runs.traces.record.calls import EachStatement, Exits, FollowedCall
from endian.qemu.pytest_runs.traces.record.overflow import Overflow
from endian.qemu.pytest_runs.traces.record.owners import source_of
from endian.qemu.pytest_runs.traces.record.snapshot import snapshot
from endian.qemu.pytest_runs.traces.record.statements import Statements
from endian.qemu.pytest_runs.traces.steps import SENT, Source, Totals, TracedStep

# Calls of a function in one test: from one line, and from all. Following statements must see
# every call that following exits did.
_MOST_EXITS = 3, 12
_MOST_CALLS = 8, 60
# Past this, only the first call from each line is followed; past twice this, none.
_MOST_STEPS = 6000


class Tracer:
    """A function for `sys.settrace`. A call has the same name in each run that makes it."""

    def __init__(self, root: str, send: Callable[[TracedStep], None], *, statements: bool) -> None:
        self._root = root
        self._send = send
        self._each_statement = statements
        self._most_from_a_line, self._most = _MOST_CALLS if statements else _MOST_EXITS
        self._sources: dict[str, Source | None] = {}
        self._statements: dict[str, Statements] = {}
        self.begin_test(None)

    def begin_test(self, steps: Collection[str] | None, totals: Totals = ()) -> None:
        """Given the keys of `steps`, only their calls are followed, and tracing ends with them."""
        self._wanted = None if steps is None else set(steps)
        self._calls = {key.rpartition(" ")[0] for key in steps or ()}
        self._counts: Counter[object] = Counter()
        self._steps = 0
        self.overflow = Overflow(totals)

    @property
    def finished(self) -> bool:
        return self._wanted is not None and not self._wanted

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        try:
            code = frame.f_code
            if code.co_filename not in self._sources:
                self._sources[code.co_filename] = self._source(frame)
            source = self._sources[code.co_filename]
            sends = code.co_name in SENDS or code.co_name == "_mock_call"
            if sends and not (source and source.owner == "project"):
                _note_sending(frame)
            # A generator that resumes has its trace function still.
            return source and (frame.f_trace or self._follow(frame, source))
        except Exception:
            return None  # It would surface in the test.

    def _source(self, frame: FrameType) -> Source | None:
        source = source_of(frame.f_code.co_filename, frame.f_globals, self._root)
        return source if source and (self._each_statement or source.owner == "project") else None

    def _follow(self, frame: FrameType, source: Source) -> FollowedCall | None:
        code, back = frame.f_code, frame.f_back
        # A dependency counts only at work for the project, and not while it is being imported.
        if source.owner == "dependency" and not _caller(frame):
            return None
        function = source.path, code.co_firstlineno, code.co_name
        site = *function, back and back.f_code.co_name, back and back.f_lineno
        number = self._counts[site] = self._counts[site] + 1
        most = (self._most_from_a_line, 1, 0)[min(self._steps // _MOST_STEPS, 2)]
        early = number <= most and self._counts[function] < self._most
        if not (early or self.overflow.is_among_the_last(site, number, self._most_from_a_line)):
            if self._each_statement and (caller := _caller(frame)):
                caller.gaps = True
            return None
        self._counts[function] += 1
        name = f"{source.path}:{code.co_firstlineno} {code.co_name} < {site[3]}:{site[4]} #{number}"
        if not self._each_statement:
            if self._wanted is not None and name not in self._calls:
                return None
            frame.f_trace_lines = False
            return Exits(name, source, self._write)
        if code.co_filename not in self._statements:
            self._statements[code.co_filename] = Statements(code.co_filename)
        caller = _caller(frame)
        parent = caller if isinstance(caller, EachStatement) else None
        statements = self._statements[code.co_filename]
        return EachStatement(name, source, self._write, statements, parent, self.overflow)

    def _write(self, step: TracedStep) -> bool:
        """Whether there is room for more."""
        self._send(step)
        self._steps += 1
        if self._wanted is not None:
            self._wanted.discard(step.key)
            if not self._wanted:
                sys.settrace(None)
        return self._steps < 2 * _MOST_STEPS


def _caller(frame: FrameType | None) -> FollowedCall | None:
    """The nearest followed call that is waiting for this frame, unless it waits for an import."""
    while frame and frame.f_code.co_name != "<module>" and (frame := frame.f_back):
        if isinstance(frame.f_trace, FollowedCall):
            return frame.f_trace
    return None


def _note_sending(frame: FrameType) -> None:
    """Bytes given to a socket, a stream or a stand-in for one are an output of the caller."""
    back = frame.f_back
    if back and frame.f_code.co_name == "_mock_call":
        back = back.f_back
    if back and isinstance(caller := back.f_trace, FollowedCall) and len(caller.outputs) < 32:
        for name, value in frame.f_locals.items():
            if name != "self":
                found = snapshot(f"{SENT} {len(caller.outputs)}", value).items()
                caller.outputs |= {key: leaf for key, leaf in found if leaf.kind == "bytes"}
