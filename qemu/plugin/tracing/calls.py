"""Following one call: statement by statement, or only to see what leaves it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any

from . import compiled
from .operations import HOST_ORDER, SOMETIMES
from .repetitions import Repetitions
from .snapshot import attributes, is_buffer, is_sink, snapshot
from .statements import Chain, Statement, Statements
from .steps import (
    RAISED,
    RETURNED,
    Leaves,
    Source,
    TracedStep,
    step_key,
)

# How many runs of a statement are recorded in one call, and how many are watched at all.
_MOST_VISITS = {"test": 100, "project": 20, "dependency": 5}
_MOST_LINES = {"test": 100_000, "project": 20_000, "dependency": 2_000}
_MOST_YIELDS = 3
_CONVERSIONS = HOST_ORDER | SOMETIMES


class FollowedCall:
    """A frame's trace function. It holds no frame and no value, which would keep them alive."""

    def __init__(self, name: str, source: Source, write: Callable[[TracedStep], bool]) -> None:
        self.name = name
        self.source = source
        self.write = write
        self.outputs: Leaves = {}
        self.visits: Counter[int] = Counter()
        self.gaps = False
        # How often the call has returned or yielded.
        self._returns = 0

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "FollowedCall":
        try:
            self.on_event(frame, event, argument)
        except Exception:
            # It would surface in the test. Near the recursion limit, any call raises.
            self.gaps = True
        return self

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        raise NotImplementedError


class Exits(FollowedCall):
    """Records one step as the call returns or yields, if bytes leave it."""

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event != "return":
            return
        code, line = frame.f_code, frame.f_lineno
        self._returns += 1
        if self._returns > _MOST_YIELDS:
            return
        outputs, self.outputs = self.outputs, {}
        if argument is not None:
            outputs |= snapshot(RETURNED, argument)
        converts = not _CONVERSIONS.isdisjoint(code.co_names)
        if converts or "update" in code.co_names:
            outputs |= _sinks_and_buffers(frame)
        # Text and numbers can be made of such bytes, as a digest is.
        outputs = {name: leaf for name, leaf in outputs.items() if converts or leaf.kind == "bytes"}
        if outputs:
            where = *self.source, code.co_name
            self.write(TracedStep(self.name, 0, self._returns, *where, "", (line, ""), {}, outputs))


def _sinks_and_buffers(frame: FrameType) -> Leaves:
    """Look at the files, hashes and buffers through which bytes can leave a call."""
    code, found = frame.f_code, Leaves()
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for name, value in frame.f_locals.items():
        if is_sink(value) or (name in arguments and is_buffer(value)):
            found |= snapshot(name, value)
        elif name == "self":
            for field, member in attributes(value).items():
                if is_sink(member) or is_buffer(member):
                    found |= snapshot(f"self.{field}", member)
    return found


class EachStatement(FollowedCall):
    """Records what each statement read, and what it changed."""

    def __init__(
        self,
        name: str,
        source: Source,
        write: Callable[[TracedStep], bool],
        statements: Statements,
        caller: "EachStatement | None",
        repetitions: Repetitions,
    ) -> None:
        super().__init__(name, source, write)
        self._statements = statements
        self._caller = caller
        self._parent = caller.step if caller else None
        self._repetitions = repetitions
        self._open: Statement | None = None
        self._inputs: Leaves | None = None
        self._compiled: list[str] = []
        self._lines = 0
        self._room = True
        self._returning: tuple[Statement, Leaves | None, Leaves, list[str], bool] | None = None

    @property
    def step(self) -> str | None:
        line = self._open.line if self._open else 0
        return step_key(self.name, line, self.visits[line])

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        statement = self._statements.at(frame.f_lineno or 0)
        # A return's line can be that of a `with` which has ended.
        if not self._open or (statement.line != self._open.line and event != "return"):
            if self._open and self._open.returns:
                # Its value arrives only after each `with` and `finally` around it has run.
                self._returning = self._open, self._inputs, self.outputs, self._compiled, self.gaps
                self._open = None
            self._end(frame)
            self._begin(frame, statement)
        if event == "line":
            self._lines += 1
            frame.f_trace_lines = self._lines < _MOST_LINES[self.source.owner]
        elif event == "exception":
            if not issubclass(argument[0], StopIteration | StopAsyncIteration | GeneratorExit):
                self.outputs |= snapshot(RAISED, argument[1])
                self._end(frame, last=True)
        elif event == "return":
            if self._returning and not (self._open and self._open.returns):
                self._end(frame)
                self._open, self._inputs, self.outputs, self._compiled, self.gaps = self._returning
            self._returning = None
            if argument is not None:
                self.outputs |= snapshot(RETURNED, argument)
                if self._caller and self._caller.step == self._parent:
                    self._caller.uses(argument)
            # A generator may yield without end.
            self._returns += 1
            self._end(frame, last=self._returns == 1)

    def has_run(self, line: int) -> bool:
        """Whether this call has reached the statement on that line before."""
        return self._statements.at(line).line in self.visits

    def uses(self, value: object, methods: Sequence[str] = ()) -> None:
        """Note the compiled code behind `methods` of `value`, or else the statement's methods."""
        methods = methods or (self._open.methods if self._open else ())
        self._compiled += compiled.reached(value, methods)

    def _begin(self, frame: FrameType, statement: Statement) -> None:
        self._open, self._inputs, self._compiled = statement, None, []
        self.visits[statement.line] += 1
        visit = self.visits[statement.line]
        most, key = _MOST_VISITS[self.source.owner], (self.name, statement.line)
        if (self._room and visit <= most) or self._repetitions.is_among_the_last(key, visit, most):
            self._inputs = self._values(frame, statement.reads)

    def _end(self, frame: FrameType, *, last: bool = False) -> None:
        statement, inputs, outputs, gaps = self._open, self._inputs, self.outputs, self.gaps
        recorded = inputs is not None or (last and outputs)
        if statement and recorded and (outputs or not statement.declares):
            after = self._values(frame, statement.reads)
            if inputs is None:
                inputs, gaps = after, True
            outputs |= {name: leaf for name, leaf in after.items() if inputs.get(name) != leaf}
            if RAISED not in outputs:
                outputs |= self._values(frame, statement.writes)
            line, code = statement.line, frame.f_code
            function = getattr(code, "co_qualname", code.co_name)
            where = self.name, line, self.visits[line], *self.source, function
            more = self._parent, list(dict.fromkeys(self._compiled)), gaps
            step = TracedStep(*where, statement.text, statement.focus, inputs, outputs, *more)
            self._room = self.write(step)
        self._open, self.outputs, self.gaps = None, {}, False

    def _values(self, frame: FrameType, chains: list[Chain]) -> Leaves:
        leaves: Leaves = {}
        for chain in chains:
            scope = next((s for s in (frame.f_locals, frame.f_globals) if chain[0] in s), None)
            if scope is not None:
                name, value = _follow(chain, scope[chain[0]])
                leaves |= snapshot(name, value)
                self.uses(value, chain[name.count(".") + 1 :][:1])
        return leaves


def _follow(chain: Chain, value: object) -> tuple[str, object]:
    """Follow a chain of attributes until it reaches a method or a property."""
    name = chain[0]
    for attribute in chain[1:]:
        kind = type(value)
        stored: Mapping[str, Any] = vars(value) if kind is ModuleType else attributes(value)
        if attribute not in stored:
            bases = value.__mro__ if issubclass(kind, type) else kind.__mro__  # type: ignore[attr-defined]
            stored = next((vars(base) for base in bases if attribute in vars(base)), {})
            if attribute not in stored or hasattr(type(stored[attribute]), "__get__"):
                break
        name, value = f"{name}.{attribute}", stored[attribute]
    return name, value
