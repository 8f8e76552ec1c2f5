"""Running the tests again after each save or key."""

import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from itertools import pairwise
from pathlib import Path

from endian.checkout import find_root
from endian.core.errors import HostError
from endian.progress import note
from endian.qemu.pytest_runs.journal.progress import cause_of_death
from endian.qemu.pytest_runs.launch.forked import WATCHER, Forked, StaleParentError, answer
from endian.qemu.pytest_runs.launch.request import GuestRequest
from endian.qemu.pytest_runs.watch.head_start import HeadStart, imported_from
from endian.qemu.pytest_runs.watch.keys import ALL, QUIT, RERUN, Keys
from endian.qemu.pytest_runs.watch.parents import Parents, listen
from endian.qemu.pytest_runs.watch.saves import Saves
from endian.qemu.sandbox import linux
from endian.settings import load_settings

_POLL_SECONDS = 0.015
_SETTLING_SECONDS = 0.01
_ENVIRONMENT_SECONDS = 1
# Looking may take a tenth of the time.
_RESTING = 10
_TEARDOWN_SECONDS = 30
_MOST_RESTARTS = 5
_NARROWING = ("--lf", "--last-failed", "--sw", "--stepwise", "--sw-skip", "--stepwise-skip")


class _Quit(Exception):
    pass


def watch(python: str, command: Sequence[str], arguments: Sequence[str]) -> int:
    """`python` runs `command`, followed by the user's `arguments` for pytest."""
    # Traces can be compared only if sets have one order in every parent.
    if not os.environ.get("PYTHONHASHSEED", "").isdigit():
        os.environ["PYTHONHASHSEED"] = str(random.randrange(1, 2**32))
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="endian-watch-") as folder:
        watcher = Watcher(Path(folder), python, command, arguments)
        with suppress(_Quit):
            watcher.go()
    return 0


class Watcher:
    def __init__(
        self, folder: Path, python: str, command: Sequence[str], arguments: Sequence[str]
    ) -> None:
        self._command, self._arguments = [*command, f"--endian-watch={folder}"], arguments
        self._debugging = not {"--pdb", "--trace"}.isdisjoint(arguments)
        root = find_root(Path.cwd()) or Path.cwd()
        self._saves = Saves(load_settings(root).cache_dir)
        self._parents = Parents(folder, root, python, debugging=self._debugging)
        self._listener = listen(folder / WATCHER)
        self._keys = Keys()
        self._typed: list[str] = []
        self._head_start: HeadStart | None = None
        self._may_start_early = False

    def go(self) -> None:
        try:
            self._saves.changed(self._parents.checkouts)
            key = RERUN
            while True:
                self._run(everything(self._arguments) if key == ALL else self._arguments)
                with self._keys.at_once():
                    key = self._next_reason()
        finally:
            self._withdraw()
            self._listener.close()
            self._parents.stop()
            with suppress(ChildProcessError):  # The supervisors, which end all below them.
                while os.wait():
                    pass

    def _run(self, arguments: Sequence[str]) -> None:
        for _ in range(_MOST_RESTARTS):
            with suppress(StaleParentError), self._start(arguments) as run:
                with nullcontext() if self._debugging else self._keys.at_once():
                    self._attend(run)
                if (code := run.wait()) < 0:
                    note(f"pytest crashed ({cause_of_death(code)})")
            if not self._parents.after_run():
                return
            note("restarting, since what was kept imported has changed")
        raise HostError("the warm interpreters keep ending; run without --watch to see why")

    def _start(self, arguments: Sequence[str]) -> Forked:
        early, self._head_start = self._head_start, None
        self._may_start_early = early is not None
        if early:
            return early.release()
        return Forked(self._parents.native(), [*self._command, *arguments])

    def _start_early(self) -> None:
        if self._parents.guest_is_current():
            with suppress(StaleParentError):
                run = self._start(self._arguments)
                self._attend(run, early=True)
                if not self._head_start:
                    run.wait()
            if not self._head_start:
                self._parents.after_run()
        self._may_start_early = False

    def _withdraw(self) -> None:
        early, self._head_start = self._head_start, None
        if early:
            early.withdraw()

    def _attend(self, run: Forked, *, early: bool = False) -> None:
        """Answer the run's questions until it ends, or until an `early` one has to wait."""
        try:
            while not self._head_start:
                sources: list[Forked | socket.socket | Keys] = [run, self._listener]
                sources += [self._keys] * (self._keys.open and not self._debugging)
                ready = select.select(sources, [], [])[0]
                if run in ready:
                    return
                if self._listener in ready:
                    self._answer(self._listener.accept()[0], run if early else None)
                if self._keys in ready:
                    self._read_keys()
        except BaseException:
            run.send_signal(signal.SIGINT)  # Its fixtures clean up, unless Ctrl-C comes again.
            with suppress(subprocess.TimeoutExpired, StaleParentError):
                run.wait(_TEARDOWN_SECONDS)
            raise

    def _answer(self, client: socket.socket, early: Forked | None) -> None:
        with client.makefile("rb") as lines:
            question = json.loads(lines.readline() or "null")
        match question:
            case [request, python, built]:
                answer(client, self._parents.guest(GuestRequest(*request), python, built))
            case {"loaded": loaded} if early:
                self._head_start = HeadStart(early, client, loaded, self._saves.names)
            case {"loaded": loaded}:
                self._may_start_early = not imported_from(self._parents.checkouts, loaded)
                answer(client, True)
            case _:
                client.close()

    def _read_keys(self) -> None:
        self._typed += self._keys.read()
        if QUIT in self._typed:
            raise _Quit

    def _next_reason(self) -> str:
        """Wait for a key, or for a change, which counts as Enter."""
        saved = self._saves.edited(self._parents.checkouts)
        if not (saved or self._typed):
            note("watching. Enter: run again; a: run all tests; q: quit")
        pause, next_check = _POLL_SECONDS, time.monotonic() + _ENVIRONMENT_SECONDS
        while not (saved or self._typed):
            if select.select([self._keys] if self._keys.open else [], [], [], pause)[0]:
                self._read_keys()
            if self._may_start_early and not self._typed and self._parents.idle:
                self._start_early()
            start = time.monotonic()
            saved = self._saves.changed(self._parents.checkouts)
            pause = max(_POLL_SECONDS, _RESTING * (time.monotonic() - start))
            if not saved and start > next_check:
                if self._parents.environment_changed():
                    note("the environment has changed")
                    break
                next_check = start + max(
                    _ENVIRONMENT_SECONDS, _RESTING * (time.monotonic() - start)
                )
        if saved:
            # An editor saves in several steps, and a checkout writes many files.
            more = saved
            while more:
                time.sleep(_SETTLING_SECONDS)
                saved += (more := self._saves.changed(self._parents.checkouts))
            names = list(dict.fromkeys(map(os.path.relpath, saved)))
            note(f"changed: {names[0]}" + (f", and {len(names) - 1} more" if names[1:] else ""))
        if self._head_start and not (
            saved
            and not self._typed
            and self._head_start.serves(saved, self._saves.names)
            and self._parents.guest_is_current()
        ):
            self._withdraw()
        key = ALL if ALL in self._typed else RERUN
        self._typed.clear()
        return key


def everything(arguments: Sequence[str]) -> list[str]:
    """pytest's arguments, less the files, the tests and the options that narrow a run."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = pairwise(["", *arguments[:end], "-k", "", "--maxfail=0", *arguments[end:]])
    return [w for before, w in words if w not in _NARROWING and not _names_tests(before, w)]


def _names_tests(before: str, word: str) -> bool:
    file = word.partition("::")[0]
    is_value = before.startswith(("--ignore", "--deselect", "--cov")) and "=" not in before
    return file.endswith(".py") and Path(file).is_file() and not is_value
