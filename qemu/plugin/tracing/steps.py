"""What a trace holds, and the file that carries it to the host: JSON, one value a line."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

# Outputs that no variable holds.
RETURNED, RAISED, SENT, CRASHED = "<returned>", "<raised>", "<sent>", "<crashed>"
# In place of a test's name: all that runs before the first test.
IMPORTS = "<imports>"

Owner = Literal["project", "test", "dependency"]


class Leaf(NamedTuple):
    """One value, or one member of a larger value. Equal values give equal leaves on any CPU."""

    # "portable" is bytes that name their own byte order. "order" stands beside an array that is
    # not native, and is the one kind that may differ between equal values.
    kind: Literal["bytes", "portable", "array", "float", "order", "other"]
    text: str
    exact: int = 0
    # What is left of bytes when they are reordered, or of floats when they are rounded.
    rough: str = ""
    # More of long bytes, as Latin-1, or of a long text.
    start: str = ""


# By an expression that reaches each, such as `self.header[0]`.
Leaves = dict[str, Leaf]
# Each call site or statement that ran too often to be followed each time, and how often.
Totals = Sequence[tuple[Sequence[Any], int]]


class Source(NamedTuple):
    # From pytest's rootdir, or from site-packages: the same in both images.
    path: str
    owner: Owner


class TracedStep(NamedTuple):
    """One run of a statement. Steps are listed as they end, so a callee's come first."""

    # The function, its caller, and how often that has called it.
    call: str
    # The statement's first line, and how often this call has reached it.
    line: int
    visit: int
    path: str
    owner: Owner
    function: str
    # The statement's source, and that of its part most likely to depend on byte order.
    text: str
    focus: Sequence[Any]
    inputs: Leaves
    outputs: Leaves
    # The key of the step that made this call.
    parent: str | None = None
    # Compiled functions outside the standard library that it may have called.
    compiled: Sequence[str] = ()
    # Whether it called Python code that the trace left out.
    gaps: bool = False

    @property
    def key(self) -> str:
        return step_key(self.call, self.line, self.visit)


def step_key(call: str, line: int, visit: int) -> str:
    return f"{call} {line}.{visit}"


def function_of(call: str) -> str:
    return call.partition(" < ")[0]


class TraceOrders(NamedTuple):
    """What the host asks of a traced run."""

    tests: Sequence[str]
    collectors: Sequence[str] = ()
    # Follow each statement. Otherwise, record only what leaves the project's functions.
    statements: bool = False
    # For some tests, the keys of the only steps that matter. With none, a test runs untraced.
    steps: Mapping[str, Sequence[str]] | None = None
    # From an earlier run, for a closer look: at imports, and at the last rounds of each loop.
    totals: Mapping[str, Totals] | None = None
    file: str = ""


def read(file: Path) -> tuple[dict[str, list[TracedStep]], dict[str, Totals]]:
    """Each test's steps and totals. A line is a test's name, one of its steps, or its totals."""
    traces: dict[str, list[TracedStep]] = {}
    totals: dict[str, Totals] = {}
    test = ""
    for line in file.read_bytes().split(b"\n")[:-1]:
        fields = json.loads(line)
        if isinstance(fields, str):
            test = fields
            traces.setdefault(test, [])
        elif isinstance(fields, dict):
            totals[test] = fields["totals"]
        else:
            step = TracedStep(*fields)
            for leaves in (step.inputs, step.outputs):
                leaves.update({name: Leaf(*leaf) for name, leaf in leaves.items()})
            traces[test].append(step)
    return traces, totals
