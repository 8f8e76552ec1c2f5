"""Pairs the events of the s390x trace with those of the twin, and finds which values differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from endian.qemu.engine.traces.compiled.recording import Event, Instruction, Kind, SourceLine

_Site = tuple[tuple[str, int, int, str], int, int]
_AFTER_A_BRANCH = 5
_HAVE_VALUES = (Kind.LOAD, Kind.STORE, Kind.COMPARE)


class Alignment:
    """Pairs events. What differs between the twin's runs, `little` and `control`, is noise."""

    def __init__(
        self, big: Sequence[Event], little: Sequence[Event], control: Sequence[Event]
    ) -> None:
        self.big, self.little = big, little
        self._in_twin, in_control = _pair(big, little), _pair(little, control)
        self._of_twin = set(self._in_twin.values())
        # The twin's value, for each event of the s390x trace at which the two differ.
        self.differences: dict[int, int] = {}
        for at, other in self._in_twin.items():
            event, value = big[at], little[other].value
            if event.value != value and event.kind in _HAVE_VALUES and other in in_control:
                is_steady = control[in_control[other]].value == value
                if is_steady and not _are_pointers(value, event):
                    self.differences[at] = value

    def is_shared(self, at: int) -> bool:
        return at in self._in_twin

    def following(self, at: int, count: int, *, in_twin: bool) -> Iterator[tuple[Event, bool]]:
        """The events of one run that follow this one, and whether the other run has each too."""
        events, shared = (self.little, self._of_twin) if in_twin else (self.big, self._in_twin)
        start = (self._in_twin[at] if in_twin else at) + 1
        for number, event in enumerate(events[start : start + count], start):
            yield event, number in shared

    def diverges_after(self, at: int) -> bool:
        """Whether a comparison has another result on each CPU, going by the events after it."""
        step = self._in_twin[at] - at
        later = range(at + 1, at + _AFTER_A_BRANCH)
        results = ({self.differences[n], self.big[n].value} for n in later if n in self.differences)
        return {0, 1} in results or any(self._in_twin.get(n) != n + step for n in later)

    def line_of(self, at: int) -> SourceLine | None:
        """The project's line that made this event happen, through any calls into libraries."""
        if own := self.big[at].at.own:
            return own
        if (other := self._in_twin.get(at)) is None:
            return next((each.at.own for each in self.big[at::-1] if each.at.own), None)
        lowest = self.little[other].frame
        for event in self.little[other::-1]:
            # The stack grows downwards, so each caller has a higher frame than its callee.
            if event.kind == Kind.ENTER and event.frame >= lowest:
                if not event.caller or event.caller.own:
                    return event.caller and event.caller.own
                lowest = event.frame + 1
        return None


def _pair(first: Sequence[Event], second: Sequence[Event]) -> dict[int, int]:
    """Pair the n-th visits to each instruction. One source position can have several of them.

    Where their number differs, as in a macro with a branch for each byte order, none is paired.
    """
    pairs: dict[int, int] = {}
    theirs = _visits(second)
    for site, instructions in _visits(first).items():
        if len(instructions) == len(theirs.get(site, ())):
            for mine, others in zip(instructions.values(), theirs[site].values(), strict=True):
                pairs.update(zip(mine, others, strict=False))
    return dict(sorted(pairs.items()))


def _visits(events: Sequence[Event]) -> dict[_Site, dict[Instruction, list[int]]]:
    found: dict[_Site, dict[Instruction, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, (kind, at, size, *_) in enumerate(events):
        if at.position[1] or kind == Kind.STORE:
            found[at.position, kind, 0 if kind == Kind.COPY else size][at].append(number)
    return found


def _are_pointers(little: int, big: Event) -> bool:
    """Whether these look like addresses that are not random, and so are not already noise.

    A host can turn random addresses off, and Debian's Python has its static data at fixed ones.
    """
    is_mapped = 1 << 44 <= little < 1 << 48 and 1 << 16 <= big.value < 1 << 48
    is_static = 1 << 22 <= little < 1 << 26 and 1 << 24 <= big.value < 1 << 26
    return big.size == 8 and (is_mapped or is_static)
