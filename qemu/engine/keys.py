"""The keys that steer the watcher: from a terminal at once, or from a pipe by the line."""

import os
import re
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

RERUN, ALL, QUIT = "\n", "a", "q"


class Keys:
    def __init__(self) -> None:
        self._open = True
        self._terminal = os.isatty(0)

    def read(self) -> list[str]:
        """The keys that have been pressed since the last call."""
        if not self._open or not select.select([0], [], [], 0)[0]:
            return []
        typed = os.read(0, 1024).decode(errors="replace").lower().replace("\r\n", "\n")
        self._open = bool(typed)
        if self._terminal:  # An arrow key ends in a letter.
            return re.findall(r"[aq\n]", re.sub(r"\x1b[\[o][\d;]*.", "", typed).replace("\r", "\n"))
        return [line.strip() or RERUN for line in typed.splitlines() if line.strip() in "aq"]

    @contextmanager
    def at_once(self) -> Iterator[None]:
        if not self._terminal:
            yield
            return
        usual = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSANOW, usual)
