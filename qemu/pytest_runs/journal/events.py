"""What the host asks of a child pytest, and what the child tells it.

These are tuples because a dataclass takes far longer to define under emulation.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

Outcome = Literal["passed", "failed", "skipped"]


class Orders(NamedTuple):
    byte_order: Literal["big", "little"]
    header: Sequence[str] = ("",)
    # Lines for the child's own summary.
    caveats: Sequence[str] = ()
    # The native run's records. With them, the child prints nothing: the host shows its reports.
    records: str | None = None
    # Values for `config.option`.
    options: Mapping[str, object] = {}
    # Run only these tests, in this order. They are named as in the native run, if they were in it.
    only: Sequence[str] | None = None
    # The fields of a `TraceOrders`.
    trace: Sequence[Any] | None = None


class Proven(NamedTuple):
    """A process has the byte order that was asked for."""


class Refused(NamedTuple):
    message: str


class Withdrawn(NamedTuple):
    """The watcher began this session early, and has no use for it."""


class Listing(NamedTuple):
    """The session was asked only to print something, as by `--collect-only`."""


class Started(NamedTuple):
    pass


class Collected(NamedTuple):
    nodeids: Sequence[str]


class Paired(NamedTuple):
    """The tests whose node ids differ from those of the native run."""

    native_ids: Mapping[str, str]


class Entered(NamedTuple):
    nodeid: str
    # None while a file is being collected.
    location: Sequence[Any] | None = None


class Left(NamedTuple):
    nodeid: str


class PlainReport(NamedTuple):
    """A report of pytest's, whose own plain form changes between its versions."""

    nodeid: str
    when: str
    outcome: Outcome
    location: Sequence[Any] | None = None
    text: str | None = None
    # Each a path, a line number and a message.
    crash: Sequence[Any] | None = None
    skip: Sequence[Any] | None = None
    sections: Sequence[Sequence[str]] = ()
    duration: float = 0
    keywords: Sequence[str] = ()
    properties: Sequence[Sequence[str]] = ()
    wasxfail: str | None = None
    reversal: str | None = None


class SubtestSkipped(NamedTuple):
    nodeid: str


class Warned(NamedTuple):
    nodeid: str
    category: str
    message: str
    filename: str
    lineno: int


class Noted(NamedTuple):
    """Lines for the host's summary."""

    lines: Sequence[str]


class Finished(NamedTuple):
    pass


Event = (
    Proven
    | Refused
    | Withdrawn
    | Listing
    | Started
    | Collected
    | Paired
    | Entered
    | Left
    | PlainReport
    | SubtestSkipped
    | Warned
    | Noted
    | Finished
)
KINDS = {kind.__name__: kind for kind in get_args(Event)}
