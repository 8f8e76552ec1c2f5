"""Puts the origin of a difference into words."""

import platform
import re
from collections.abc import Iterator
from os.path import commonprefix

from endian.qemu.engine.results import FaultyLine
from endian.qemu.engine.traces.comparison import Difference, converts
from endian.qemu.engine.traces.origins import FaultOrigin
from endian.qemu.plugin.tracing.operations import HOST_ORDER
from endian.qemu.plugin.tracing.steps import CRASHED, RAISED, Leaf, TracedStep

HERE = platform.machine().replace("_", "-")
LONG_DOUBLE = r"long ?double|float128|complex256"
LONG_DOUBLE_HINT = (
    "this may not be byte order: long double has 113 bits of precision on s390x, and 64 on x86-64"
)
_MOST_INPUTS = 3
_MOST_PLACES = 3
_SHOWN = 16


def place(step: TracedStep) -> str:
    return f"{step.path}:{step.focus[0]}"


def describe(origin: FaultOrigin, claim: str = "first differs at ") -> list[str]:
    """Return a sentence that names the line, followed by its details."""
    step = origin.step
    hedge = "" if origin.certain else "probably "
    head = f"{hedge}{claim}{place(step)}, in {step.function}: {step.focus[1]}"
    return [head, *(f"  {line}" for line in _details(origin))]


def like(line: FaultyLine) -> FaultyLine:
    """What to say of a failure that was not traced, when others like it were traced to `line`."""
    guess = f"not traced; probably at {line.path}:{line.line}, like others that fail in this way"
    return line._replace(words=[guess], certain=False)


def _details(origin: FaultOrigin) -> Iterator[str]:
    step, result = origin.step, origin.result
    if origin.earlier:
        yield f"{origin.earlier.name} differs before this line: {both_values(origin.earlier)}"
    elif origin.only_on:
        yield f"only {'s390x' if origin.only_on == 'big' else HERE} runs this line"
    else:
        yield "; ".join(filter(None, [_inputs(origin), _result(result)]))
    if (source := origin.source) and place(source) != place(step):
        yield f"the bytes come from {place(source)}: {source.focus[1]}"
        if origin.reads_the_tests_bytes:
            yield "if this line is meant to read host order, the test's bytes are at fault"
    if origin.foreign and not converts(step, HOST_ORDER):
        dtype, maker = origin.foreign
        made = "" if maker is step else f"; made at {place(maker)}: {maker.focus[1]}"
        yield f"it gets an array of {dtype}, which is not native on s390x{made}"
    if any(re.search(LONG_DOUBLE, text) for text in origin.context):
        yield LONG_DOUBLE_HINT
    elif result and result.keeps("float"):
        yield (
            "the values are close, so this may be rounding and not byte order; "
            "compilers fuse a multiplication and an addition on s390x"
        )
    if step.compiled:
        yield f"it calls compiled code: {', '.join(step.compiled[:_MOST_PLACES])}"
    elif step.gaps and not converts(step):
        yield "the cause may be in a call or a round of a loop that was not traced"
    if other := origin.against:
        yield f"if that is meant, look at {place(other)}: {other.function} gives one order on both"
    # A test that expects the wrong bytes is as likely to be at fault as what makes them.
    later = [each for each in origin.trail if each.call != step.call or each.owner == "test"]
    told = {place(step), source and place(source)}
    if places := [each for each in dict.fromkeys(map(place, later)) if each not in told]:
        shown = places if len(places) <= _MOST_PLACES else [*places[:2], "...", places[-1]]
        yield f"from there to {', '.join(shown)}"


def _inputs(origin: FaultOrigin) -> str:
    # Bytes first: they are what such a line usually reads.
    leaves = sorted(origin.same, key=lambda leaf: leaf.kind != "bytes")
    telling = (leaf for leaf in leaves if leaf.kind != "order" and leaf.text != "None")
    texts = list(dict.fromkeys(leaf.text for leaf in telling))
    if len(texts) > _MOST_INPUTS:
        texts[_MOST_INPUTS:] = ["..."]
    return f"same input {', '.join(texts)}" if texts else ""


def _result(result: Difference | None) -> str:
    if result is None:
        return "what follows differs"
    if result.name == CRASHED:
        return "s390x crashes here"
    if result.name == RAISED and not (result.little and result.big):
        return f"raises only on {'s390x' if result.big else HERE}"
    return both_values(result)


def both_values(difference: Difference) -> str:
    name, little, big = difference
    if not (little and big):
        value, machine = (little, HERE) if little else (big, "s390x")
        return f"{name} becomes {value.text if value else None} only on {machine}"
    ours, theirs = little.text, big.text
    if ours != theirs:
        return f"{ours} on {HERE}, {theirs} on s390x"
    if little.start == big.start:
        return f"both start {ours}, and differ further on"
    at = len(commonprefix([little.start, big.start]))  # noqa: RUF071
    return f"from offset {at}, {_part(little, at)} on {HERE}, {_part(big, at)} on s390x"


def _part(leaf: Leaf, at: int) -> str:
    part = leaf.start[at : at + _SHOWN]
    return repr(part if leaf.kind == "other" else part.encode("latin-1"))
