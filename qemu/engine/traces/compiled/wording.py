"""Puts what traces of compiled code show into words."""

import re
from collections.abc import Callable, Iterator, Sequence

from endian.qemu.engine.results import FaultyLine
from endian.qemu.engine.traces.compiled.origins import CompiledOrigin
from endian.qemu.engine.traces.compiled.recording import Event, Kind, SourceLine
from endian.qemu.engine.traces.wording import HERE, LONG_DOUBLE, LONG_DOUBLE_HINT

_MOST_FRAMES, _MOST_OTHERS, _MOST_CHARACTERS = 4, 3, 120


def describe(
    found: Sequence[CompiledOrigin], events: Sequence[Event], text_of: Callable[[SourceLine], str]
) -> FaultyLine | None:
    """Describe the first origin in `found`, and any crash among the s390x trace's `events`."""

    def quoted(line: SourceLine) -> str:
        return f"{line}, in {line.function}: {text_of(line)[:_MOST_CHARACTERS]}"

    frames = {each.value: each.at.own for each in events if each.kind == Kind.CRASH}
    stack = [line for _, line in sorted(frames.items()) if line]
    crash = [f"s390x crashes at {quoted(line)}" for line in stack[:1]]
    crash += [f"  called from {line}, in {line.function}" for line in stack[1:_MOST_FRAMES]]
    if not found:
        return FaultyLine(crash, *stack[0].place, has_crash_stack=True) if crash else None
    origin = found[0]
    details = list(_details(origin))
    if others := [str(each.line) for each in found[1:] if each.is_byte_order and each.spreads]:
        details.append(f"byte order also changes values at {', '.join(others[:_MOST_OTHERS])}")
    is_wide = origin.event.size == 16 and not origin.line.path.endswith(".rs")
    if not origin.is_byte_order and (is_wide or re.search(LONG_DOUBLE, text_of(origin.line))):
        details.append(LONG_DOUBLE_HINT)
    hedge = "" if origin.certain else "probably "
    words = [f"{hedge}first differs at {quoted(origin.line)}"]
    words += (f"  {line}" for line in [*details, *crash])
    path, number, _ = origin.line
    shows_byte_order = origin.is_byte_order or bool(origin.only_on_s390x)
    line = FaultyLine(words, path, number, origin.certain, shows_byte_order)
    return line._replace(has_crash_stack=bool(crash))


def _details(origin: CompiledOrigin) -> Iterator[str]:
    event = origin.event
    values = f"{_number(origin.little)} on {HERE}, {_number(event.value)} on s390x"
    elsewhere = origin.seen_at and origin.seen_at.place != origin.line.place
    if origin.stored:
        store, line = origin.stored
        where = f" at {line}" if line and line.place != origin.line.place else ""
        yield f"{_number(store.value)} was stored as {store.size} bytes in host order{where}"
        reader = f"at {origin.seen_at}, " if elsewhere else ""
        yield f"{reader}a load of {event.size} byte(s) then gives {values}"
    elif origin.is_byte_order:
        data = event.value.to_bytes(event.size, "big").hex(" ")
        reader = f", read at {origin.seen_at}" if elsewhere else ""
        yield f"same bytes {data}{reader}; {values}"
    else:
        yield f"{values}, seen at {origin.seen_at}" if elsewhere else values
    if origin.library:
        yield f"it differs already in a library's {origin.library}, as random numbers may"
    if origin.cast:
        yield f"the pointer is cast at {origin.cast}"
    if origin.only_on_s390x:
        yield f"the value comes through {origin.only_on_s390x}, which only s390x runs"


def _number(value: int) -> str:
    return str(value) if value < 10 else f"{value:#x}"
