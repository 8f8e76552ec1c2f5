"""How far a child session got, from its events."""

import signal
from collections.abc import Sequence

from endian.qemu.pytest_runs.journal import events

_MOST_NAMED = 10


class Progress:
    def __init__(self) -> None:
        self.proven = False
        self.refusal: str | None = None
        self.withdrawn = False
        self.listing = False
        self.started = False
        self.finished = False
        self.collected: Sequence[str] | None = None
        self.native_ids: dict[str, str] = {}
        self.running: dict[str, events.Entered] = {}
        self.ended: set[str] = set()

    def follow(self, event: events.Event) -> None:
        match event:
            case events.Proven():
                self.proven = True
            case events.Refused():
                self.refusal = event.message
            case events.Withdrawn():
                self.withdrawn = True
            case events.Listing():
                self.listing = True
            case events.Started():
                self.started = True
            case events.Collected():
                self.collected = event.nodeids
            case events.Paired():
                self.native_ids.update(event.native_ids)
            case events.Entered():
                self.running[event.nodeid] = event
            case events.Left():
                self.running.pop(event.nodeid, None)
                self.ended.add(event.nodeid)
            case events.Finished():
                self.finished = True

    def crashed(self, code: int) -> bool:
        """Did the interpreter end before pytest did? `os._exit(0)` in a test counts."""
        return code < 0 or (self.started and not self.finished)

    @property
    def whereabouts(self) -> str:
        return f"while running {', '.join(self.running)}" if self.running else "outside any test"

    def unproven(self, code: int) -> str | None:
        """Why this run says nothing about the byte order that was asked for."""
        if self.refusal is None and not self.proven and code == 0:
            return "the guest ended without proving its byte order, so no test ran there"
        return self.refusal

    def unfinished(self) -> str | None:
        """What did not run to its end, whatever the exit code says."""
        if self.listing:
            return None
        if self.collected is None:
            return "pytest stopped before it had collected the tests"
        missed = [nodeid for nodeid in self.collected if nodeid not in self.ended]
        if not missed:
            return None
        more = len(missed) - _MOST_NAMED
        names = [*missed[:_MOST_NAMED], *([f"and {more} more"] if more > 0 else [])]
        return "\n  ".join([f"{len(missed)} more test(s) did not run:", *names])


def cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    try:
        return signal.Signals(-code).name
    except ValueError:
        return f"signal {-code}"
