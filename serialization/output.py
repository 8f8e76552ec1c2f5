"""Output files that appear whole or not at all, and never replace an input."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import HostError, MalformedError
from endian.serialization.external import StrPath


@contextmanager
def atomic_outputs(
    paths: Sequence[StrPath], *, inputs: Iterable[StrPath] = ()
) -> Iterator[list[BinaryIO]]:
    """Open a file for each of `paths`; they take their names only if the block succeeds.

    The first is the main file, and the rest hold its data.
    """
    targets = [Path(path) for path in paths]
    _check_targets(targets, [Path(path) for path in inputs])
    with ExitStack() as stack:
        staged = [stack.enter_context(_staged(target)) for target in targets]
        try:
            yield [file for file, _ in staged]
            for file, _ in staged:
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            if error.filename is not None:  # A fault in reading an input, not in writing.
                raise
            raise HostError(f"cannot write {targets[0]}: {error.strerror}") from error
        for file, temporary in staged:
            if not temporary.exists():
                _link(file, temporary)
            file.close()
        if len(targets) > 1:
            # An old main file beside new data would load, and give wrong values.
            targets[0].unlink(missing_ok=True)
        for (_, temporary), target in reversed(list(zip(staged, targets, strict=True))):
            temporary.replace(target)


def _check_targets(targets: list[Path], inputs: list[Path]) -> None:
    for target in targets:
        if not target.parent.is_dir():
            raise MalformedError(f"cannot write {target}: there is no folder {target.parent}")
        if not target.exists():
            continue
        if not target.is_file():
            raise MalformedError(f"cannot write {target}: it is not a regular file")
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise MalformedError(f"{target} is an input, and is never overwritten")


@contextmanager
def _staged(target: Path) -> Iterator[tuple[BinaryIO, Path]]:
    temporary = target.with_name(f".endian-{secrets.token_hex(8)}.tmp")
    file: BinaryIO
    try:
        # A file with no name leaves nothing behind, even when the process is killed.
        if not Path("/proc/self/fd").is_dir():
            raise NotImplementedError
        file = os.fdopen(os.open(target.parent, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, NotImplementedError, OSError):
        try:
            file = temporary.open("x+b")
        except OSError as error:
            raise HostError(f"cannot write {target}: {error.strerror}") from error
    try:
        yield file, temporary
    finally:
        with suppress(OSError):  # Closing flushes, and so fails again on a full disk.
            file.close()
        temporary.unlink(missing_ok=True)


def _link(file: BinaryIO, name: Path) -> None:
    # Python asks the kernel to follow the link in /proc only when it is given a folder.
    folder = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(file.fileno()), name, src_dir_fd=folder, follow_symlinks=True)
    finally:
        os.close(folder)
