"""Chooses the calls to follow in one test, within limits that keep an emulated run short."""

import sys
from collections import Counter
from collections.abc import Callable, Collection
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any

from . import pause
from .calls import EachStatement, Exits, FollowedCall
from .operations import SENDS
from .owners import source_of
from .repetitions import Repetitions
from .snapshot import snapshot
from .statements import Statements
from .steps import SENT, Source, Totals, TracedStep

# Calls of a function in one test: from one line, and from all. Following statements must see
# every call that following exits did.
_MOST_EXITS = 3, 12
_MOST_CALLS = 8, 60
# Past this, only the first call from each line is followed; past twice this, none.
_MOST_STEPS = 6000
# After this many calls of one function, tracing pauses for the loop that makes them.
_MOST_ROUNDS = 3000
_DESCRIBERS = ("_pytest._io", "_pytest.assertion.util", "unittest.util")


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
        """Start afresh. If the keys of `steps` are given, follow only the calls that have them."""
        self._wanted = None if steps is None else set(steps)
        self._calls = {key.rpartition(" ")[0] for key in steps or ()}
        self._counts: Counter[object] = Counter()
        self._calls_of: dict[int, int] = {}
        self._steps = 0
        pause.stop_waiting()
        self.repetitions = Repetitions(totals)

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
            if not source:
                return None
            self._calls_of[id(code)] = calls = self._calls_of.get(id(code), 0) + 1
            if calls % _MOST_ROUNDS == 0 and _skip_the_loop(frame):
                return None
            if frame.f_trace is None:
                return self._follow(frame, source)
            # It is a generator that resumes, and still has its trace function.
            return frame.f_trace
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
        if _describes_a_failure(frame):
            return None
        function = source.path, code.co_firstlineno, code.co_name
        site = *function, back and back.f_code.co_name, back and back.f_lineno
        number = self._counts[site] = self._counts[site] + 1
        most = (self._most_from_a_line, 1, 0)[min(self._steps // _MOST_STEPS, 2)]
        early = number <= most and self._counts[function] < self._most
        if not (early or self.repetitions.is_among_the_last(site, number, self._most_from_a_line)):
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
        return EachStatement(name, source, self._write, statements, parent, self.repetitions)

    def _write(self, step: TracedStep) -> bool:
        """Send a step, and return whether there is room for more."""
        self._send(step)
        self._steps += 1
        if self._wanted is not None:
            self._wanted.discard(step.key)
            if not self._wanted:
                sys.settrace(None)
        return self._steps < 2 * _MOST_STEPS


def _describes_a_failure(frame: FrameType | None) -> bool:
    """Whether this call runs only for a failed assertion's message, as a `__repr__` does."""
    while frame and (frame := frame.f_back) and not isinstance(frame.f_trace, FollowedCall):
        if str(frame.f_globals.get("__name__")).startswith(_DESCRIBERS):
            return True
    return False


def _skip_the_loop(frame: FrameType | None) -> bool:
    """Pause for the nearest followed caller that is no generator. Return whether it worked."""
    while frame and (frame := frame.f_back):
        call = frame.f_trace
        if isinstance(call, EachStatement) and not frame.f_code.co_flags & CO_GENERATOR:
            pause.until_the_loop_ends(frame, call)
            return sys.gettrace() is None
    return False


def _caller(frame: FrameType | None) -> FollowedCall | None:
    """The nearest followed call that is waiting for this frame, unless it waits for an import."""
    while frame and frame.f_code.co_name != "<module>" and (frame := frame.f_back):
        if isinstance(frame.f_trace, FollowedCall):
            return frame.f_trace
    return None


def _note_sending(frame: FrameType) -> None:
    """Record the bytes given to a socket, a stream or a mock of one as the caller's output."""
    back = frame.f_back
    if back and frame.f_code.co_name == "_mock_call":
        back = back.f_back
    if back and isinstance(caller := back.f_trace, FollowedCall) and len(caller.outputs) < 32:
        for name, value in frame.f_locals.items():
            if name != "self":
                found = snapshot(f"{SENT} {len(caller.outputs)}", value).items()
                caller.outputs |= {key: leaf for key, leaf in found if leaf.kind == "bytes"}
