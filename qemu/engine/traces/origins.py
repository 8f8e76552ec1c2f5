"""Follows a difference back to the statement that made it.

Going backwards passes over what differs harmlessly, such as a value that is swapped a line later.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from endian.qemu.engine.traces.comparison import FLAGS, Difference, TraceComparison, converts
from endian.qemu.plugin.tracing.operations import HOST_ORDER
from endian.qemu.plugin.tracing.steps import CRASHED, RAISED, RETURNED, SENT, Leaf, TracedStep

_ASKS_THE_HOST = re.compile(r"byte_?order|endian|isnative|machine\(|platform", re.IGNORECASE)
_SHOWS_AN_ORDER = re.compile(r"dtype|byte_?order|['\"][<>][a-zA-Z]\d")
_READS_A_FILE = re.compile(r"\b(read(_bytes|into)?|fromfile|load\w*)\(")
_UNINITIALISED = re.compile(r"\bempty(_like)?\(")

# A step, by its place in a comparison, and the differences that lead to it.
_Cause = tuple[int, Sequence[Difference]]


class FaultOrigin(NamedTuple):
    step: TracedStep
    # What it gave that differs. A result that no variable held is not seen.
    result: Difference | None
    # An input that differed before any traced statement made it so.
    earlier: Difference | None
    # The CPU that alone ran it, if one did.
    only_on: str | None
    # Whether its inputs were the same in every run, and all that it called was followed.
    certain: bool
    # The steps that the difference then went through.
    trail: Sequence[TracedStep]
    # The inputs that were the same on both CPUs.
    same: Sequence[Leaf] = ()
    # As `TraceComparison.foreign_array` gives it.
    foreign: tuple[str, TracedStep] | None = None
    # Where a test made the difference: the project's `return` whose result it was compared with.
    against: TracedStep | None = None
    # The statement from which the bytes that it reads came.
    source: TracedStep | None = None
    # The text of this statement, and of those that made the variables which it uses.
    context: Sequence[str] = ()

    @property
    def is_settled(self) -> bool:
        """Whether tracing more could not move it."""
        return not self.earlier and (not self.step.gaps or converts(self.step))

    @property
    def reads_the_tests_bytes(self) -> bool:
        """Whether the bytes that it reads were spelt out by a test, which may be the faulty one."""
        source = self.source
        is_tests = source and source.owner == "test" and not _READS_A_FILE.search(source.text)
        makes_bytes = self.result and self.result.big and self.result.big.kind == "bytes"
        is_reader = self.step.owner != "test" and converts(self.step) and not makes_bytes
        return bool(is_tests and is_reader)


def of_failure(runs: TraceComparison) -> FaultOrigin | None:
    """Follow a failure back from the last exception that only s390x raised."""
    raised = [(at, d) for at, found in enumerate(runs.results) for d in found if d.name == RAISED]
    # Where one exception passes through several frames, each is a step. Take the outermost.
    failed = max((at for at, each in raised if each.big), default=None)
    origin = None if failed is None else _walk(runs, failed)
    if origin and (origin.earlier or origin.only_on):
        # A test that goes on after a failure, as hypothesis does, has left the twin's path.
        first = _walk(runs, min(at for at, each in raised if each.big))
        origin = first if _is_plain(first) else origin
    if origin and _is_evident(origin):
        return origin._replace(against=_compared_with(runs, [origin.step, *origin.trail]))
    expected = [at for at, each in raised if not each.big]
    if expected and _is_plain(other := _walk(runs, expected[-1])):
        return other
    # What differed may have gone where no variable shows it: into a database, say.
    for at in reversed(range(len(runs.steps) if failed is None else failed)):
        if runs.is_shared(at) and runs.results[at] and not _is_harmless(runs, at):
            other = _walk(runs, at)
            if converts(other.step) or other.step.compiled or not origin:
                trail = [*other.trail, *([origin.step] if origin else ())]
                return other._replace(certain=False, trail=trail)
    return origin._replace(certain=False) if origin else None


def _compared_with(runs: TraceComparison, steps: Sequence[TracedStep]) -> TracedStep | None:
    """Find the project's `return` whose bytes a test compared with its own, in host order."""
    if any(step.owner != "test" for step in steps):
        return None
    keys = {step.key for step in steps}
    for step in reversed(runs.big.values()):
        if step.parent in keys and step.owner == "project" and RETURNED in step.outputs:
            return step if step.outputs[RETURNED].kind == "bytes" else None
    return None


def _is_plain(origin: FaultOrigin) -> bool:
    return converts(origin.step) and not (origin.earlier or origin.only_on)


def _is_evident(origin: FaultOrigin) -> bool:
    step, result = origin.step, origin.result
    shows = origin.earlier or origin.foreign or (result and result.name != RAISED)
    return bool(shows or converts(step) or step.compiled or _SHOWS_AN_ORDER.search(step.text))


def of_crash(runs: TraceComparison) -> FaultOrigin | None:
    """Follow a crash back. Steps are recorded as they end, so it is in the twin's next one."""
    at = max((i + 1 for i, step in enumerate(runs.steps) if step.key in runs.big), default=0)
    if at == len(runs.steps):
        return None
    if cause := next(_makers(runs, at), None):
        origin = _walk(runs, *cause)
        return origin._replace(trail=[*origin.trail, runs.steps[at]], certain=False)
    step = runs.steps[at]
    return FaultOrigin(step, Difference(CRASHED, None, None), None, None, False, [])


def of_exit(runs: TraceComparison, call: str, leaves: Sequence[Difference]) -> FaultOrigin | None:
    """Follow back the differing values that left `call`."""
    end = max((at + 1 for at, step in enumerate(runs.steps) if step.call == call), default=0)
    values = {each.values for each in leaves}
    for at in reversed(range(end)):
        if any(each.values in values for each in runs.results[at]):
            return _walk(runs, at, leaves)
    return None


def further_back(origin: FaultOrigin, runs: TraceComparison) -> FaultOrigin:
    """Follow a differing input into `runs`, the traces of what ran before the test."""
    if not origin.earlier or (at := runs.maker(origin.earlier)) is None:
        return origin
    found = _walk(runs, at, [origin.earlier])
    return found._replace(trail=[*found.trail, origin.step, *origin.trail])


def _walk(runs: TraceComparison, at: int, wanted: Sequence[Difference] = ()) -> FaultOrigin:
    trail: list[TracedStep] = []
    while cause := next(_causes(runs, at, wanted), None):
        trail.append(runs.steps[at])
        at, wanted = cause
    earlier = _unexplained_input(runs, at)
    if earlier and (caller := _converting_caller(runs, at, trail)) is not None:
        # No variable held the value, as in `Box(array.tobytes())`.
        at, wanted, earlier = caller, [earlier], None
        del trail[trail.index(runs.steps[at]) :]
    step, shared = runs.steps[at], runs.is_shared(at)
    values = {each.values for each in wanted}
    result = min(runs.results[at], key=lambda each: each.values not in values, default=None)
    little, control = (run.get(step.key, step) for run in (runs.little, runs.control))
    certain = not earlier and (not step.gaps or converts(step)) and little.inputs == control.inputs
    only_on = None
    if step.text and not shared:  # An import has no text, and is recorded only where it raises.
        only_on = "big" if step.key in runs.big else "little"
    same = [leaf for name, leaf in step.inputs.items() if little.inputs.get(name) == leaf]
    foreign = runs.foreign_array(at)
    found = FaultOrigin(step, result, earlier, only_on, certain, trail[::-1], same, foreign)
    data = next((leaf for leaf in same if leaf.kind == "bytes"), None)
    names = set(re.findall(r"\w+", step.text))
    before = (each for each in runs.steps[:at] if each.call == step.call)
    context = [each.text for each in before if names & {*re.findall(r"(\w+) *=", each.text)}]
    source = runs.source_of(data, at) if data else None
    return found._replace(source=source, context=[step.text, *context])


def _unexplained_input(runs: TraceComparison, at: int) -> Difference | None:
    inputs = runs.inputs(at) if runs.is_shared(at) else []
    return next((d for d in inputs if not d.is_flag and runs.maker(d, at) is None), None)


def _converting_caller(runs: TraceComparison, at: int, trail: Sequence[TracedStep]) -> int | None:
    """The statement that made this call, if it converts values that are the same on both CPUs."""
    caller = next((step for step in trail if step.key == runs.steps[at].parent), None)
    if caller is None or not converts(caller, HOST_ORDER):
        return None
    place = runs.steps.index(caller, at)
    return place if runs.is_shared(place) and not runs.inputs(place) else None


def _causes(runs: TraceComparison, at: int, wanted: Sequence[Difference]) -> Iterator[_Cause]:
    """Earlier steps that may account for this one's difference, the likeliest first."""
    shared = runs.is_shared(at)
    children = [i for i in runs.children(at) if shared and _is_informative(runs, i)]
    values = {each.values for each in wanted or runs.results[at]}
    for i in reversed(children):
        if found := [each for each in runs.results[i] if each.values in values]:
            yield i, found
    for i in children:
        found = [d for d in runs.results[i] if d.name.startswith((RETURNED, RAISED, SENT))]
        if found and not _returns_the_same(runs, i, children):
            yield i, found
    yield from _makers(runs, at)
    if shared:
        yield from _swapped_back(runs, at)
    else:
        yield from _written_in_host_order(runs, at)
        yield from _fork(runs, at)
        yield from _read_from_what_differs(runs, at)


def _is_informative(runs: TraceComparison, at: int) -> bool:
    """Whether a step says anything about the cause. A flag does if a value led to it."""
    return not _is_harmless(runs, at) or (not runs.is_shared(at) and any(_fork(runs, at)))


def _makers(runs: TraceComparison, at: int) -> Iterator[_Cause]:
    for each in runs.inputs(at):
        if (maker := runs.maker(each, at)) is None:
            maker = runs.last_change(each, at)
        if maker is None or _is_harmless(runs, maker):
            continue
        if runs.is_shared(at) or runs.is_shared(maker):
            yield maker, [each]


def _swapped_back(runs: TraceComparison, at: int) -> Iterator[_Cause]:
    """Find a writer whose host-order bytes a reader's swap on s390x made equal to the twin's.

    The reader then gets other values from the same input, but the fault is the writer's.
    """
    inputs, in_twin = runs.steps[at].inputs, runs.little[runs.steps[at].key].inputs
    same = {leaf for name, leaf in inputs.items() if in_twin.get(name) == leaf}
    for i in reversed(range(at)):
        swap = runs.steps[i]
        if swap.key in runs.little:
            continue
        for (name, made), given in product(swap.outputs.items(), swap.inputs.values()):
            written = Difference(name, made, given)
            is_reordered = made in same and made != given and written.keeps("bytes")
            if is_reordered and (writer := runs.maker(written, i)) is not None:
                yield writer, [written]


def _written_in_host_order(runs: TraceComparison, at: int) -> Iterator[_Cause]:
    """Find the steps that had already reordered the bytes that a step on one CPU got."""
    given = set(runs.steps[at].inputs.values())
    for i in reversed(range(at)):
        if found := [d for d in runs.results[i] if d.big in given and d.keeps("bytes")]:
            yield i, found


def _read_from_what_differs(runs: TraceComparison, at: int) -> Iterator[_Cause]:
    """Find the step that read a value from host-order bytes, before a correct swap spoilt it."""
    step = runs.steps[at]
    for i in reversed(range(at)):
        other = runs.steps[i]
        if other.call == step.call and not step.inputs.keys().isdisjoint(other.outputs):
            if runs.is_shared(i) and any(not each.is_flag for each in runs.inputs(i)):
                yield i, ()
            return


def _returns_the_same(runs: TraceComparison, at: int, siblings: list[int]) -> bool:
    """Whether a step that only one CPU ran gave what the other gave from another line."""
    outputs = runs.steps[at].outputs
    returns = {name: leaf for name, leaf in outputs.items() if name.startswith(RETURNED)}
    others = (runs.steps[i] for i in siblings if i != at and not runs.is_shared(i))
    alike = any(returns.items() <= other.outputs.items() for other in others)
    return bool(returns) and alike and not runs.is_shared(at)


def _fork(runs: TraceComparison, at: int) -> Iterator[_Cause]:
    """The last shared step before one that only one CPU ran, unless it asks which CPU it is."""
    for i in reversed(range(at)):
        other = runs.steps[i]
        if other.call == runs.steps[at].call and runs.is_shared(i):
            guard = _ASKS_THE_HOST.search(other.text) and not converts(other)
            if not guard and (converts(other) or other.compiled or _differs(runs, i)):
                yield i, ()
            return


def _differs(runs: TraceComparison, at: int) -> bool:
    return any(not d.is_flag or runs.maker(d, at) is not None for d in runs.inputs(at)) or any(
        not _is_harmless(runs, i) for i in runs.children(at)
    )


def _is_harmless(runs: TraceComparison, at: int) -> bool:
    """Whether a step only tells the CPUs apart, or sets memory aside: neither is a fault."""
    step = runs.steps[at]
    if _UNINITIALISED.search(step.text):
        return True
    flags = all(leaf.text in FLAGS for each in runs.results[at] for leaf in each.values if leaf)
    asks = _ASKS_THE_HOST.search(step.text) or not runs.is_shared(at)
    return bool(flags and asks and not converts(step))
