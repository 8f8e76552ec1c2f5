"""Output files that appear whole or not at all, and never replace an input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import HostError, MalformedError
from endian.core.staging import StagedFile
from endian.serialization.files.external import StrPath
from endian.serialization.files.splicing import Piece

_BATCH = 32 << 20


@contextmanager
def atomic_outputs(
    paths: Sequence[StrPath], *, inputs: Iterable[StrPath] = ()
) -> Iterator[list[BinaryIO]]:
    """Open a file for each of `paths`; they take their names only if the block succeeds.

    The first is the main file, and the rest hold its data.
    """
    targets = [Path(path) for path in paths]
    check_targets(targets, [Path(path) for path in inputs])
    with ExitStack() as stack:
        staged = [stack.enter_context(_staged(target)) for target in targets]
        try:
            yield [each.file for each in staged]
            for each in staged:
                each.file.flush()
                os.fsync(each.file.fileno())
        except OSError as error:
            if error.filename is not None:  # A fault in reading an input, not in writing.
                raise
            raise HostError(f"cannot write {targets[0]}: {error.strerror}") from error
        for each in staged:
            each.finish()
        if len(targets) > 1:
            # An old main file beside new data would load, and give wrong values.
            targets[0].unlink(missing_ok=True)
        for each in reversed(staged):
            each.publish()


def write_through(file: BinaryIO, pieces: Iterable[Piece]) -> None:
    """Write `pieces`, and have the disk start on them while later ones are still being made."""
    sent = written = file.tell()
    for piece in pieces:
        written += file.write(piece)
        if written - sent >= _BATCH and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), sent, written - sent, os.POSIX_FADV_DONTNEED)
            sent = written


def check_targets(targets: list[Path], inputs: list[Path]) -> None:
    for target in targets:
        if not target.parent.is_dir():
            raise MalformedError(f"cannot write {target}: there is no folder {target.parent}")
        if not target.exists():
            continue
        if not target.is_file():
            raise MalformedError(f"cannot write {target}: it is not a regular file")
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise MalformedError(f"{target} is an input, and is never overwritten")


def _staged(target: Path) -> StagedFile:
    try:
        staged = StagedFile(target)
    except OSError as error:
        raise HostError(f"cannot write {target}: {error.strerror}") from error
    # A private file stays private when it is replaced. Some file systems have no permissions.
    with suppress(OSError, AttributeError):
        os.fchmod(staged.file.fileno(), target.stat().st_mode & 0o777)
    return staged
