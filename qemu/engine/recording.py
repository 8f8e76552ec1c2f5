"""Runs a command in a clean workspace, and keeps all that it prints and writes."""

import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from endian.qemu.container import Container, Launch, shell_status
from endian.qemu.engine.guests import in_workspace
from endian.qemu.engine.workspace import Workspace


@dataclass(frozen=True)
class Recording:
    folder: Path
    """The folder holds `stdout`, `stderr`, and the written files below `files`."""
    exit_code: int
    seconds: float
    written: Sequence[str] = ()
    deleted: Sequence[str] = ()
    outside: Sequence[str] = ()
    """The paths outside the workspace that the command is known to have changed."""
    own_paths: Mapping[str, str] = field(default_factory=dict)
    """Folders that each guest has at a path of its own, with a name that all guests share."""


class CommandRecorder:
    """Records runs that all start from the checkout as it is now, and read the same input."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._input: list[bytes] = [b""] if os.isatty(0) else []
        self._reading = threading.Lock()
        workspace.update()

    def record(self, container: Container, launch: Launch, folder: Path) -> Recording:
        workspace = self._workspace
        workspace.begin_session()
        before = {path: _change_times(path) for path in self._paths_outside(launch.argv)}
        # A fixed seed keeps the order of Python's sets the same from run to run.
        env = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0"}
        env |= workspace.home.variables(container.settings.env)
        launch = in_workspace(workspace, container, replace(launch, env={**env, **launch.env}))
        folder.mkdir(parents=True)
        start = time.monotonic()
        with (
            (folder / "stdout").open("wb") as stdout,
            (folder / "stderr").open("wb") as stderr,
            self._replayed_input() as stdin,
            container.popen(launch, stdin=stdin, stdout=stdout, stderr=stderr) as process,
        ):
            try:
                exit_code = shell_status(process.wait())
            finally:
                process.kill()
        seconds = time.monotonic() - start
        if written := workspace.written():
            workspace.set_aside(written).rename(folder / "files")
        outside = [str(path) for path, times in before.items() if _change_times(path) != times]
        outside += workspace.home.new_documents()
        own_paths = {str(launch.packages): "$PACKAGES"} if launch.packages else {}
        return Recording(
            folder, exit_code, seconds, written, workspace.deleted(), outside, own_paths
        )

    def _paths_outside(self, argv: Sequence[str]) -> Iterator[Path]:
        checkout = self._workspace.checkout
        # Other programs write to these all the time.
        busy = {*checkout.parents, Path(tempfile.gettempdir()).resolve()}
        for word in {*argv, *re.split(r"""[\s=<>'"(),;]+""", " ".join(argv))}:
            path = Path(os.path.realpath(word))
            is_copied = path.is_relative_to(checkout) and not any(
                map(path.is_relative_to, self._workspace.shared)
            )
            if not (is_copied or path in busy or word.startswith(("/dev/", "/proc/"))):
                yield path

    @contextmanager
    def _replayed_input(self) -> Iterator[int]:
        """Yield a pipe that replays standard input. That may never end, so it is read lazily."""
        reader, writer = os.pipe()
        threading.Thread(target=self._feed, args=(writer,), daemon=True).start()
        try:
            yield reader
        finally:
            os.close(reader)

    def _feed(self, writer: int) -> None:
        with suppress(OSError), os.fdopen(writer, "wb") as pipe:
            for index in count():
                if index == len(self._input):
                    with self._reading:  # An earlier run's thread may be waiting for this chunk.
                        if index == len(self._input):
                            self._input.append(os.read(0, 1 << 16))
                if not self._input[index]:
                    return
                pipe.write(self._input[index])
                pipe.flush()


def _change_times(path: Path) -> list[int]:
    """Return the times at which `path`, and the entries directly in it, last changed."""
    try:
        return [each.lstat().st_ctime_ns for each in (path, *sorted(path.glob("*")))]
    except OSError:
        return []
