"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from endian.core.errors import printable

_REMINDER_SECONDS = 30
_SUBJECT_SECONDS = 10
# A terminal has room for one live line, so a step inside another prints plainly.
_live_steps: list[str] = []


class Subject:
    """What a long step has come to, such as one of many packages."""

    name = ""

    def __str__(self) -> str:
        return self.name and f", now {printable(self.name)}"


def note(text: str) -> None:
    print(f"endian: {printable(text)}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


@contextmanager
def step(
    text: str, total: int | None = None, subject: Subject | str = ""
) -> Iterator[Callable[[int], None]]:
    """Announce a piece of work. Yields a function that advances it towards `total`."""
    terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if _live_steps or not terminal or os.environ.get("CI") or not find_spec("rich"):
        note(text)
        with if_slow(
            text, after=_SUBJECT_SECONDS if subject else _REMINDER_SECONDS, subject=subject
        ):
            yield lambda amount: None
        return
    start = time.monotonic()
    _live_steps.append(text)
    try:
        with _live(text, total, subject) as advance:
            yield advance
    finally:
        _live_steps.pop()
    note(f"{text} ({time.monotonic() - start:.1f} s)")


@contextmanager
def if_slow(text: str, *, after: float = 3, subject: Subject | str = "") -> Iterator[None]:
    """Work that is mostly quick. It is named once it is not, and again while it lasts."""
    done, start = threading.Event(), time.monotonic()

    def remind() -> None:
        pause = after
        while not done.wait(pause):
            note(f"still {text}{subject} ({time.monotonic() - start:.0f} s)")
            pause = _REMINDER_SECONDS

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def _live(text: str, total: int | None, subject: Subject | str) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    words = progress.TextColumn("{task.description}{task.fields[subject]}", markup=False)
    columns = [progress.SpinnerColumn(), words]
    if total:
        columns += [progress.BarColumn(bar_width=20), progress.TaskProgressColumn()]
    columns.append(progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False
    ) as display:
        task = display.add_task(printable(text), total=total, subject=subject)
        yield lambda amount: display.advance(task, amount)
