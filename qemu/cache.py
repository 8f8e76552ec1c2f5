"""Cache entries that are whole or absent, whatever kills or races the process that makes them.

A sealed entry has a manifest beside it, which lists its files with their sizes.
"""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import HostError, needs_extra
from endian.core.staging import StagedFile
from endian.qemu.machine import nearest_existing
from endian.settings import Settings

# A release that lays the cache out differently takes the next number, and leaves this one alone.
CACHE_VERSION = 1
_SEAL_KEY = "endian-seal-2"


def store(settings: Settings) -> Path:
    """Return the folder of indexes, packages and images. Guests never write there."""
    return settings.cache_dir / f"store-{CACHE_VERSION}"


def scratch(settings: Settings) -> Path:
    """Return the folder for what can be remade offline. A read-only cache gets a temporary one."""
    name = f"scratch-{CACHE_VERSION}"
    inside = settings.cache_dir / name
    if os.access(nearest_existing(inside), os.W_OK):
        return inside
    import tempfile

    private = Path(tempfile.gettempdir()).resolve() / f"endian-{os.getuid()}"
    with writing(private):
        private.mkdir(mode=0o700, exist_ok=True)
    if (status := private.lstat()).st_uid != os.getuid() or status.st_mode & 0o022:
        raise HostError(f"the cache is read-only, and {private} is not yours alone; set TMPDIR")
    return private / name


def digest(*parts: object) -> str:
    """Return a short hash of data that JSON can hold."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def publish(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`. If it is missing, have `fill` make its content in a staging folder."""
    if folder.is_dir():
        return folder
    with locked(folder):
        if not folder.is_dir():
            # Under the lock, a staging folder can only be what a killed process left.
            staging = _sibling(folder, "part")
            remove_tree(staging)
            staging.mkdir()
            try:
                fill(staging)
                staging.rename(folder)
            finally:
                remove_tree(staging)
    return folder


def publish_sealed(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`, having `fill` make it if it is missing or has lost any of its content.

    A damaged folder stays until its replacement is ready.
    """
    if intact(folder):
        return folder
    with locked(folder):
        if not intact(folder):
            staging, old = _sibling(folder, "part"), _sibling(folder, "old.part")
            for leftover in (staging, old):
                remove_tree(leftover)
            staging.mkdir()
            try:
                fill(staging)
                listing = _listing(staging)
                with suppress(FileNotFoundError):
                    folder.rename(old)
                write_file(_sibling(folder, "seal"), listing)
                staging.rename(folder)
            finally:
                for leftover in (staging, old):
                    remove_tree(leftover)
    return folder


def intact(folder: Path) -> bool:
    """Return whether every file in the manifest of `folder` is there, and none is truncated.

    More files may have been added. This opens no file but the manifest.
    """
    with suppress(OSError):
        os.utime(_sibling(folder, "seal"))  # For `last_use`.
    try:
        sizes = json.loads(_sibling(folder, "seal").read_bytes())[_SEAL_KEY]
        return all(os.lstat(f"{folder}{path}").st_size >= size for path, size in sizes.items())
    except (OSError, ValueError, KeyError, TypeError):
        return False


def seal(folder: Path) -> None:
    """Write the manifest of `folder`."""
    write_file(_sibling(folder, "seal"), _listing(folder))


def _listing(folder: Path) -> bytes:
    skip = len(str(folder))
    found = {"": 0}
    for parent, folders, files in os.walk(folder):
        found |= {f"{parent[skip:]}/{name}": 0 for name in folders}
        found |= {f"{parent[skip:]}/{name}": os.lstat(f"{parent}/{name}").st_size for name in files}
    return json.dumps({_SEAL_KEY: found}).encode()


def discard(folder: Path, *, lock: bool = True) -> None:
    """Remove an entry in one step. A caller that holds the entry's lock passes `lock=False`."""
    if not folder.exists():
        return
    with locked(folder) if lock else nullcontext():
        staging = _sibling(folder, "part")
        remove_tree(staging)
        if folder.exists():
            remove_tree(folder.rename(staging))
        _sibling(folder, "seal").unlink(missing_ok=True)


def last_use(folder: Path) -> float | None:
    """Return when the entry was last made or checked, or None if `folder` has no manifest."""
    try:
        return _sibling(folder, "seal").stat().st_mtime
    except OSError:
        return None


def remove_tree(folder: Path) -> None:
    """Remove a folder, even if proot has left mount points with no permissions in it."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, inner, _ in os.walk(folder):
        for path in (Path(parent, name) for name in inner):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def remove(path: Path) -> None:
    """Remove whatever is at `path`, if anything is."""
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        remove_tree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` in one step, if the block succeeds."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise IsADirectoryError(errno.EISDIR, "not a regular file")
        staged = StagedFile(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with staged:
        yield staged.file
        staged.publish()


@contextmanager
def locked(entry: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold `entry`'s lock. The kernel releases it if this process dies."""
    with writing(entry.parent):
        entry.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32":  # For `endian image export` alone; there, no lock is shared.
            with needs_extra("qemu"):
                from filelock import FileLock
            with FileLock(_sibling(entry, "lock")):
                yield
        else:
            import fcntl

            with _sibling(entry, "lock").open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
                yield


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Explain a write under `folder` that the disk refuses."""
    try:
        yield
    except OSError as error:
        # Filling a cache entry also reads files, and the cause may be one of those.
        source = error.filename if isinstance(error.filename, str | Path) else folder
        if error.errno == errno.EACCES and _is_unreadable(Path(source), folder):
            raise HostError(f"cannot read {source}: {error.strerror}") from error
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "free some space (`endian image remove --all` empties the cache)"
        elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR):
            remedy = "make it a writable folder"
        else:
            raise
        raise HostError(
            f"cannot write to {folder}: {error.strerror}; {remedy}, "
            "or set ENDIAN_CACHE_DIR to another folder"
        ) from error


def _is_unreadable(path: Path, written: Path) -> bool:
    if os.path.exists(path):  # noqa: PTH110
        return not os.access(path, os.R_OK)
    is_written = path.is_relative_to(written) or written.is_relative_to(path)
    return not is_written and not os.access(nearest_existing(path), os.X_OK)


def _sibling(entry: Path, suffix: str) -> Path:
    return entry.with_name(f".{entry.name}.{suffix}")
