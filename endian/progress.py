"""Progress on standard error: a live line on a terminal, plain lines anywhere else."""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import TypeAlias, TypeVar

from endian.core.errors import printable

Progress: TypeAlias = Callable[[str], None]
"""A callback that is told, in a few words, what a library function is doing now."""

_Item = TypeVar("_Item")
_UPDATES = 1000
_REMINDER_SECONDS = 30
_SUBJECT_SECONDS = 10
# A terminal has room for one live line, so a step inside another prints plainly.
_live_steps: list[str] = []


class Subject:
    """The item that a long step is working on, such as one of many packages."""

    name = ""

    def __str__(self) -> str:
        return f", now {printable(self.name)}" if self.name else ""


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def note(text: str) -> None:
    print(f"endian: {printable(text)}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


@contextmanager
def step(
    text: str, total: int | None = None, subject: Subject | str = ""
) -> Iterator[Callable[[int], None]]:
    """Announce a piece of work. Yields a function that advances it towards `total`."""
    if not _can_draw():
        note(text)
        after = _SUBJECT_SECONDS if subject else _REMINDER_SECONDS
        with if_slow(text, after=after, subject=subject):
            yield lambda amount: None
        return
    start = time.monotonic()
    with _live(text, total, subject) as advance:
        yield advance
    note(f"{text} ({time.monotonic() - start:.1f} s)")


@contextmanager
def if_slow(text: str, *, after: float = 3, subject: Subject | str = "") -> Iterator[None]:
    """Report the work in the block only if it takes longer than `after` seconds."""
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


def silent(doing: str) -> None:
    """Discard a progress message."""


def counted(items: Collection[_Item], doing: str, progress: Progress) -> Iterator[_Item]:
    """Yield `items`, and tell `progress` how far it is: "checking tensor 12 of 3,095"."""
    stride = len(items) // _UPDATES + 1
    for done, item in enumerate(items):
        if not done % stride:
            progress(f"{doing} {done + 1:,} of {len(items):,}")
        yield item


@contextmanager
def showing_progress(text: str) -> Iterator[Progress]:
    """Show a live line that leaves no trace, for a command that ends with a report."""
    subject = Subject()
    with _live(text, None, subject) if _can_draw() else nullcontext():
        yield lambda doing: setattr(subject, "name", doing)


def _can_draw() -> bool:
    terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return terminal and not (_live_steps or os.environ.get("CI")) and bool(find_spec("rich"))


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
        _live_steps.append(text)
        try:
            yield lambda amount: display.advance(task, amount)
        finally:
            _live_steps.pop()
