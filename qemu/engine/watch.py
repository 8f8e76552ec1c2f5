"""`endian test --watch`: runs the tests again after each save or key."""

import hashlib
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from glob import escape
from pathlib import Path
from typing import Protocol

import watchfiles

from endian.checkout import find_root
from endian.core.errors import EndianError
from endian.progress import note, warn
from endian.qemu.engine.keys import ALL, QUIT, Keys
from endian.qemu.engine.outcome import ExitStatus
from endian.qemu.engine.workspace import find_checkout
from endian.settings import load_settings

_SOURCES = (
    ".py",
    ".ini",
    ".toml",
    ".cfg",
    ".pyx",
    ".pxd",
    ".c",
    ".h",
    ".cc",
    ".cpp",
    ".hpp",
    ".rs",
)
_ENVIRONMENT_SECONDS = 2
# An editor saves in several steps, and a checkout writes many files.
_SETTLING_MILLISECONDS = 15


class StayingRunner(Protocol):
    """A runner that keeps its processes from one run to the next."""

    def run_tests(self) -> ExitStatus: ...
    def settle(self) -> None: ...
    def is_current(self) -> bool: ...
    def close(self) -> None: ...


def watch(
    open_runner: Callable[[Sequence[str]], StayingRunner | None],
    arguments: Sequence[str],
    widened: Sequence[str],
    start: Path,
) -> int:
    """Run the tests after each change, until the user quits. `widened` selects all tests.

    `open_runner` returns None if the runner could not start, and has said why.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    debugging = not {"--pdb", "--trace"}.isdisjoint(arguments)
    checkout = find_checkout(find_root(start) or start)
    saves, keys = ChangedFiles(checkout, [load_settings(start).cache_dir]), Keys()
    runner, current, wanted = None, arguments, arguments
    try:
        while True:
            if runner and (wanted != current or not runner.is_current()):
                runner.close()
                runner = None
            with nullcontext() if debugging else keys.at_once():
                try:
                    runner, current = runner or open_runner(wanted), wanted
                    if runner and runner.run_tests().interrupted:
                        raise KeyboardInterrupt
                except EndianError as error:
                    note(f"error: {error}")
            with keys.at_once():
                key, changed = _wait(saves, keys, runner)
            if key == QUIT:
                return 0
            wanted = widened if key == ALL else arguments
            if runner and not all(n.endswith(".py") or not Path(n).is_file() for n in changed):
                runner.close()  # Any other file may alter how pytest or an import goes.
                runner = None
    finally:
        saves.stop()
        if runner:
            runner.close()


def _wait(saves: "ChangedFiles", keys: Keys, runner: StayingRunner | None) -> tuple[str, list[str]]:
    """Wait for a key or a change. Return the key, and the files that have changed."""
    changed, typed = saves.edited_during_run(), keys.read()
    if not (changed or typed):
        if runner:
            with suppress(EndianError):  # The run has shown it.
                runner.settle()
        note("watching. Enter: run again; a: run all tests; q: quit")
    waited, was_current = 0.0, runner is not None and runner.is_current()
    while not (changed or typed):
        changed, typed, waited = saves.changed(0.02), keys.read(), waited + 0.02
        if runner and was_current and waited > _ENVIRONMENT_SECONDS and not changed:
            waited = 0
            if not runner.is_current():
                note("the environment has changed")
                break
    if changed:
        more = f", and {len(changed) - 1} more" if len(changed) > 1 else ""
        note(f"changed: {os.path.relpath(changed[0])}{more}")
        _forget_bytecode(changed)
    return next((key for key in (QUIT, ALL) if key in typed), ""), changed


class ChangedFiles:
    """Collects the files that change in the checkout, in a thread of its own."""

    def __init__(self, checkout: Path, ignored: Collection[Path]) -> None:
        self._checkout = checkout
        self._filter = watchfiles.DefaultFilter(ignore_paths=[f"{path}/" for path in ignored])
        self._changes: queue.SimpleQueue[set[str]] = queue.SimpleQueue()
        self._digests: dict[str, bytes] = {}
        self._stopping, self._ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._collect, daemon=True)
        self._thread.start()
        self._ready.wait()
        for folder, inner, names in os.walk(checkout):
            is_environment = "pyvenv.cfg" in names or Path(folder) in ignored
            inner[:] = [] if is_environment else set(inner).difference(self._filter.ignore_dirs)
            self._are_edited(f"{folder}/{name}" for name in names)

    def changed(self, seconds: float) -> list[str]:
        """The files that came, went or were written. This waits `seconds` for the first."""
        found = self._take(seconds)
        self._are_edited(found)
        return found

    def edited_during_run(self) -> list[str]:
        """The sources whose text has changed. What the run itself wrote must not start another."""
        return self._are_edited(self._take(4 * _SETTLING_MILLISECONDS / 1000))

    def _take(self, seconds: float) -> list[str]:
        found: set[str] = set()
        with suppress(queue.Empty):
            found |= self._changes.get(timeout=seconds)
            while True:
                found |= self._changes.get(timeout=0.001)
        return sorted(found)

    def _are_edited(self, names: Iterable[str]) -> list[str]:
        """Note the text of the sources among `names`, and return those whose text is new."""
        digests = {name: _digest(name) for name in names if name.endswith(_SOURCES)}
        found = [name for name in digests if digests[name] != self._digests.get(name, b"")]
        self._digests |= digests
        return found

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _collect(self) -> None:
        try:
            self._listen(polling=None)
        except (OSError, RuntimeError) as error:
            warn(f"cannot be told of edits ({error}), so looking for them, which is slower")
            self._listen(polling=True)
        finally:
            self._ready.set()

    def _listen(self, polling: bool | None) -> None:
        for changes in watchfiles.watch(
            self._checkout,
            watch_filter=self._filter,
            step=_SETTLING_MILLISECONDS,
            stop_event=self._stopping,
            rust_timeout=50,
            yield_on_timeout=True,
            force_polling=polling,
            ignore_permission_denied=True,
        ):
            self._ready.set()
            if changes:
                self._changes.put({name for _, name in changes})


def _digest(name: str) -> bytes:
    try:
        return hashlib.sha256(Path(name).read_bytes()).digest()
    except OSError:
        return b""


def _forget_bytecode(names: Iterable[str]) -> None:
    """Delete bytecode, since Python misses a second edit in one second that keeps the size."""
    for path in (Path(name) for name in names if name.endswith(".py")):
        for bytecode in path.parent.glob(f"__pycache__/{escape(path.stem)}.*.pyc"):
            with suppress(OSError):
                bytecode.unlink()
