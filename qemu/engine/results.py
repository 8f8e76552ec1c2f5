"""All that is known about one run of a project's tests. A test goes by its native id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from endian.qemu.engine.reports import Reports
from endian.qemu.engine.sessions import SessionResult


class Verdict(Enum):
    S390X_ONLY = "s390x only"
    MISSING = "missing in the guest"
    TIMEOUT = "timeout under emulation"
    EMULATOR = "emulator"
    FLAKY = "flaky"
    PACKAGE_VERSIONS = "package versions"
    NATIVE_TOO = "fails natively too"
    UNKNOWN = "no verdict"


class FaultyLine(NamedTuple):
    """What the traces say about one failure."""

    # The first names the line, and the others give details.
    words: Sequence[str]
    path: str | None = None
    line: int | None = None
    certain: bool = False
    # Whether the line turns bytes into values or back, in the host's order.
    shows_byte_order: bool = False
    # Whether a rebuild has proven that the cause is something else.
    has_other_cause: bool = False
    # Whether `words` have the stack of a crash, which other tests with this line need not share.
    has_crash_stack: bool = False
    # Whether the cause may lie in compiled code, and those of `words` that are lint's guesses.
    calls_compiled: bool = False
    suspects: Sequence[str] = ()

    @property
    def place(self) -> tuple[str | None, int | None]:
        return self.path, self.line


@dataclass
class Results:
    # A session is None if it was not asked for, or if the run did not get that far.
    native: SessionResult | None = None
    s390x: SessionResult | None = None
    wants_s390x: bool = True
    # True if the user only asked to print something, as by `--collect-only`.
    is_listing: bool = False
    interrupted: bool = False
    # The tests that `--endian-select` left out.
    left_out: Collection[str] = ()
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    faulty_lines: dict[str, FaultyLine] = field(default_factory=dict)
    # What `--endian-trace` found, and why `--endian-trace=fail` fails the run.
    traced: list[str] = field(default_factory=list)
    trace_failure: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def s390x_tests(self) -> Mapping[str, Reports]:
        return self.s390x.tests if self.s390x else {}

    def due_on_s390x(self) -> list[str]:
        """The tests that passed natively, and were to run on s390x."""
        outcomes, left_out = self.native.outcomes if self.native else {}, set(self.left_out)
        return [name for name in outcomes if outcomes[name] == "passed" and name not in left_out]
