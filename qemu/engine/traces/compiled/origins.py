"""Finds where the differences between two traces of compiled code begin.

A pass over the s390x trace keeps, for each byte of memory, what a little-endian CPU would hold
there. If that predicts the twin's value of a load, byte order is proven to be the cause. Every
other difference is put down to the earlier one from which it follows.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from endian.qemu.engine.traces.compiled.alignment import Alignment
from endian.qemu.engine.traces.compiled.recording import Event, Kind, SourceLine

# These are numbers of events. Values in registers are not traced, so a difference that comes this
# soon after another is taken to follow from it. A correct swap comes about as soon after its load.
_NEAR = 60
_MOST_COPIED = 256
_LARGEST_OBJECT = 4096
_IN_RUST = r"transmute|\bas\s+\*|from_raw_parts|align_to|\bcast(_\w+)?(::<.*>)?\("
# Source text that gives memory another type, in C, C++, Cython or Rust.
_POINTER_CAST = re.compile(rf"\*\s*[)>]|_ne_bytes|_unaligned|mem(cpy|move)|{_IN_RUST}")
_SCALAR = r"(int\d+_t|char|short|int|long|float|double|\bu\d+)( const)?"
_SCALAR_CAST = re.compile(rf"(?!.*alloc).*({_SCALAR}\s*\*\s*[)>]\s*[\w&(]|{_IN_RUST})")
_CONVERTS = re.compile(rf"swap|hton|ntoh|(to|from)_?[lb]e|[lb]e\d+toh|{_IN_RUST}")
_ASKS_THE_HOST = re.compile(r"byte_?order|endian|\b(is_?)?(little|big)\b", re.IGNORECASE)
_ORDER_AS_ARGUMENT = re.compile(r", *\w*_ENDIAN\b")


class _Byte(NamedTuple):
    big: int
    little: int
    # The events that stored it, if that was seen, and that first and last copied it.
    store: int | None
    first_copy: int | None = None
    last_copy: int | None = None


@dataclass
class CompiledOrigin:
    line: SourceLine
    # The first event that differs: its number, itself, the twin's value of it, and its own line.
    number: int
    event: Event
    little: int
    seen_at: SourceLine | None
    is_byte_order: bool = False
    # The store whose bytes that event read at another width, with its line.
    stored: tuple[Event, SourceLine | None] | None = None
    # The line that only s390x runs, if the value comes from one.
    only_on_s390x: SourceLine | None = None
    # The library's file in which the same two values were seen earlier, if they were.
    library: str | None = None
    # The line that gave the memory another type, if `line` does not.
    cast: SourceLine | None = None
    # Whether the fault could as well be at one of those other lines.
    is_ambiguous: bool = False
    # Whether s390x then swaps it to the twin's value, or only asks for its own byte order.
    is_undone: bool = False
    # Whether it goes on to change arithmetic or a comparison, and the last event that it changes.
    spreads: bool = False
    last: int = 0
    certain: bool = False


def origins(runs: Alignment, text_of: Callable[[SourceLine], str]) -> list[CompiledOrigin]:
    """The lines at which differences begin. The likeliest cause comes first, the undone last."""
    search = _Search(runs, text_of)
    for at, event in enumerate(runs.big):
        search.follow(at, event)
    found = [each for each in search.found.values() if not each.is_undone]
    undone = [each for each in search.found.values() if each.is_undone]
    end = max((each.last for each in found), default=0)

    def likelihood(origin: CompiledOrigin) -> int:
        if origin.is_byte_order:
            signs = [origin.spreads, origin.last == end]
            # With neither sign, it may be a harmless copy of memory, a word at a time.
            return 3 + sum(signs) if any(signs) else 1
        # Once the runs have diverged, any value may differ. So the earliest of these is the best.
        score = 2 if _CONVERTS.search(text_of(origin.line)) else 0
        return score + 1 if origin.spreads else score

    found.sort(key=likelihood, reverse=True)
    if found and (best := found[0]).is_byte_order:
        _find_the_cast(best, runs.big, text_of)
        rivals = [each for each in found[1:] if each.is_byte_order]
        reaches_the_end = best.last == end and (best.spreads or len(runs.big) - end < _NEAR)
        best.certain = reaches_the_end and not rivals and not best.is_ambiguous
    return found + undone


def _find_the_cast(
    origin: CompiledOrigin, events: Sequence[Event], text_of: Callable[[SourceLine], str]
) -> None:
    """Move `origin` to the line that cast its pointer, since following one is no fault."""
    line, address = origin.line, origin.event.address
    if _POINTER_CAST.search(text_of(line)):
        return
    stored_at = origin.stored[1] if origin.stored else None
    is_union = stored_at and stored_at.function == line.function
    casts: dict[SourceLine, int] = {}
    for event in events[origin.number :: -1]:
        if event.size == 8 and event.at.own and 0 <= address - event.value < _LARGEST_OBJECT:
            # Rust stores an argument on the line of the signature, and not where it is used.
            own = event.at.own
            for each in (own, own._replace(line=own.line + 1)):
                if each not in casts and _SCALAR_CAST.match(text_of(each)):
                    casts[each] = address - event.value
    cast = min(casts, key=casts.__getitem__, default=None)
    if cast and cast.function == line.function:
        origin.cast, origin.is_ambiguous = cast, False
    elif cast and not is_union:
        origin.line, origin.is_ambiguous = cast, True
    else:
        origin.is_ambiguous = not is_union


class _Search:
    def __init__(self, runs: Alignment, text_of: Callable[[SourceLine], str]) -> None:
        self._runs, self._text_of = runs, text_of
        self.found: dict[SourceLine, CompiledOrigin] = {}
        self._memory: dict[int, _Byte] = {}
        # The origin of each event that differs, and of each pair of values that was seen.
        self._of_event: dict[int, CompiledOrigin] = {}
        self._of_values: dict[tuple[int, int], CompiledOrigin] = {}
        # For each pair of values that differed in a library's code and has no origin, that file.
        self._in_libraries: dict[tuple[int, int], str] = {}
        self._previous = -_NEAR
        self._undone: CompiledOrigin | None = None
        # Rust's conversions are functions. This has the last event with each value inside one.
        self._converted: dict[int, int] = {}
        # For each value that was loaded after a copy or a cast had written it, that writer.
        self._written: dict[int, int] = {}

    def follow(self, at: int, event: Event) -> None:
        kind, instruction, size, address, value, *_ = event
        if "_ne_bytes" in instruction.position[3] and kind == Kind.LOAD:
            self._converted[value] = at
        if at in self._runs.differences:
            self._attribute(at, event, self._runs.differences[at])
        elif kind == Kind.LOAD and size > 1 and address in self._memory:
            writer = self._writer(self._memory[address])
            if writer is not None:
                self._written[value] = writer
        if kind == Kind.STORE and size <= 8:
            pairs = zip(value.to_bytes(size, "big"), value.to_bytes(size, "little"), strict=True)
            for place, (big, little) in enumerate(pairs, address):
                self._memory[place] = _Byte(big, little, at)
        elif kind == Kind.COPY:
            for offset in range(min(size, _MOST_COPIED)):
                old = self._memory.get(value + offset, _Byte(-1, -1, None))
                new = old._replace(first_copy=old.first_copy or at, last_copy=at)
                self._memory[address + offset] = new

    def _attribute(self, at: int, event: Event, little: int) -> None:
        """Put a difference down to its origin, and note what it shows about that origin."""
        values = little, event.value
        decides = event.kind == Kind.COMPARE and self._runs.diverges_after(at)
        is_computed = event.size > 1 and not _is_reordered(little, event)
        held = self._bytes_of(event) if event.kind == Kind.LOAD and event.size <= 8 else []
        origin = self._through_memory(at, little, held)
        origin = origin or self._through_registers(at, values, is_computed=is_computed)
        if not origin and event.at.own and (decides or event.kind != Kind.COMPARE):
            origin = self._unexplained(at, little, held)
        if not origin:
            if not event.at.own:
                self._in_libraries.setdefault(values, event.at.position[0])
            return
        self._of_event[at] = self._of_values[values] = origin
        if decides and values == (origin.little, origin.event.value):
            origin.is_undone = self._asks_the_host(origin)
        origin.last = at
        if origin.is_undone:
            self._undone = origin
            return
        self._previous = at
        if decides or is_computed:
            origin.spreads = True

    def _through_memory(self, at: int, little: int, held: Sequence[_Byte]) -> CompiledOrigin | None:
        """Find the origin of a load that differs: a store that did, or its own byte order."""
        event = self._runs.big[at]
        stored = next((self._of_event[b.store] for b in held if b.store in self._of_event), None)
        is_conversion = self._converted.get(event.value) == at
        if not held or (stored and not is_conversion):
            return stored
        is_proven = bytes(each.little for each in held) == little.to_bytes(len(held), "little")
        if not is_conversion:
            return self._by_byte_order(at, little, held) if is_proven else None
        if not (is_proven or _is_reversed(little, event)):
            return stored
        # Rust passes a small array in a register, which looks like a load in host order.
        passed_on = stored or self._of_values.get((little, event.value))
        origin = self._by_byte_order(at, little, held) or stored
        if passed_on and passed_on is not origin and not passed_on.spreads:
            passed_on.is_undone = True
        return origin

    def _through_registers(
        self, at: int, values: tuple[int, int], *, is_computed: bool
    ) -> CompiledOrigin | None:
        """Find an origin by equal values or nearness in time, since registers are not traced."""
        if max(values) > 0xFF and values in self._of_values:
            return self._of_values[values]
        undone = self._undone if self._undone and at - self._undone.last < _NEAR // 3 else None
        if undone and set(values) == {0, 1}:
            return undone
        if at - self._previous < _NEAR:
            return self._of_event[self._previous]
        if undone and is_computed:
            # Arithmetic on its value follows at once, so it was not undone after all.
            undone.is_undone = self._asks_the_host(undone)
            return None if undone.is_undone else undone
        return None

    def _bytes_of(self, load: Event) -> list[_Byte]:
        """Return a load's bytes. One that untraced code has changed is taken to be the twin's."""
        found = []
        for address, byte in enumerate(load.value.to_bytes(load.size, "big"), load.address):
            known = self._memory.get(address, _Byte(-1, -1, None))
            if known.big != byte:
                last_copy = known.last_copy if known.store is None else None
                known = _Byte(byte, byte, None, None, last_copy)
            found.append(known)
        return found

    def _by_byte_order(self, at: int, little: int, held: Sequence[_Byte]) -> CompiledOrigin | None:
        runs, event = self._runs, self._runs.big[at]
        reader, moved = runs.line_of(at), next((b for b in held if b.big != b.little), None)
        stored, is_ambiguous = None, False
        if self._converted.get(event.value) == at or not moved or moved.store is None:
            # The same bytes are read. A small copy is the usual way to do that in C.
            copy = held[0].last_copy or held[-1].last_copy
            line = runs.line_of(copy) if copy and runs.big[copy].size <= 16 else reader
        else:
            stored_at = runs.line_of(moved.store)
            stored = runs.big[moved.store], stored_at
            is_local = reader and stored_at and reader.function == stored_at.function
            if (writer := self._writer(moved)) is not None:
                line = runs.line_of(writer)
            elif is_local or (reader and _POINTER_CAST.search(self._text_of(reader))):
                line = reader
            else:
                line, is_ambiguous = stored_at or reader, True
        if not line:
            return None
        origin = CompiledOrigin(line, at, event, little, reader, is_byte_order=True)
        origin.stored, origin.is_ambiguous = stored, is_ambiguous
        return self._add(origin)

    def _writer(self, byte: _Byte) -> int | None:
        """The event that turned a stored value into bytes, if there is a sign of one."""
        if byte.store is None:
            return None
        store = self._runs.big[byte.store]
        if store.size > 1 and self._converted.get(store.value, -_NEAR) > byte.store - _NEAR:
            return self._converted[store.value]
        target = self._text_of(store.at.own).partition("=")[0] if store.at.own else ""
        is_cast = re.search(r"\*\s*[)>]|\bas\s+\*", target) and "{" not in target
        return byte.store if is_cast else byte.first_copy

    def _unexplained(self, at: int, little: int, held: Sequence[_Byte]) -> CompiledOrigin | None:
        """A difference in the project's code that follows from no other."""
        runs, event, store = self._runs, self._runs.big[at], held[0].store if held else None
        line, only_on_s390x = runs.line_of(at), None
        if store is not None and not runs.is_shared(store) and runs.big[store].at.own:
            # A correct swap spoils a value that was written in host order. The writer is at fault.
            writer = self._written.get(little) if _is_reversed(little, event) else None
            only_on_s390x = runs.line_of(store)
            line = runs.line_of(self._read_by_a_cast(store) if writer is None else writer)
        if not line:
            return None
        origin = CompiledOrigin(line, at, event, little, runs.line_of(at))
        origin.only_on_s390x = only_on_s390x
        origin.library = self._in_libraries.get((little, event.value))
        return self._add(origin)

    def _read_by_a_cast(self, store: int) -> int:
        """Follow a value back through code that only s390x runs, to a pointer's cast.

        Return the event of that cast, or else `store`.
        """
        events, wanted = self._runs.big, self._runs.big[store]
        for at in range(store - 1, max(0, store - _NEAR), -1):
            event = events[at]
            if self._runs.is_shared(at):
                break
            if event.kind == Kind.LOAD and event.value % (1 << 8 * wanted.size) == wanted.value:
                wanted = event
            is_pointer = event.size == 8 and event.value == wanted.address
            if (event is wanted or is_pointer) and self._casts(event.at.own):
                return at
        return store

    def _casts(self, line: SourceLine | None) -> bool:
        return bool(line and _SCALAR_CAST.match(self._text_of(line)))

    def _add(self, origin: CompiledOrigin) -> CompiledOrigin:
        """Keep one origin for each line: its first, unless a later one proves byte order."""
        known = self.found.get(origin.line)
        if known and (known.is_byte_order or not origin.is_byte_order):
            return known
        self.found[origin.line] = origin
        is_swapped = origin.is_byte_order and self._is_swapped(origin.number, origin.little)
        origin.is_undone = is_swapped or self._asks_the_host(origin)
        return origin

    def _is_swapped(self, at: int, little: int) -> bool:
        """Whether either CPU soon has the other's value, or handles its own in a branch of its own.

        s390x swaps little-endian data, and the twin swaps big-endian data.
        """
        event = self._runs.big[at]
        if event.size == 1 or not _is_reversed(little, event):
            return False
        for in_twin, own, other in ((False, event.value, little), (True, little, event.value)):
            for later, is_shared in self._runs.following(at, _NEAR, in_twin=in_twin):
                is_own_branch = later.value == own and not is_shared and later.at.position[1]
                # The twin also goes on alone wherever s390x has failed.
                is_in_a_swap = not in_twin or "swap" in later.at.position[3]
                if later.value == other > 0xFF or (is_own_branch and is_in_a_swap):
                    return True
        return False

    def _asks_the_host(self, origin: CompiledOrigin) -> bool:
        code = _ORDER_AS_ARGUMENT.sub("", self._text_of(origin.line))
        text = f"{origin.line.function.replace('_', ' ')} {code}"
        is_flag = {origin.little, origin.event.value} == {0, 1}
        return (is_flag or origin.event.size == 1) and bool(_ASKS_THE_HOST.search(text))


def _is_reversed(little: int, event: Event) -> bool:
    size = min(event.size, 8)
    return little.to_bytes(size, "little") == event.value.to_bytes(size, "big")


def _is_reordered(little: int, event: Event) -> bool:
    return sorted(little.to_bytes(8, "little")) == sorted(event.value.to_bytes(8, "little"))
