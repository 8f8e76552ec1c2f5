"""A copy of the checkout, which guests see in its place.

Every guest session starts from the checkout as the user left it, and nothing that it writes reaches
the checkout. The copy stays in the cache, and only the files that differ are copied again. An
overlay mount would not do: proot cannot mount, and the native run changes the lower layer.
"""

# ruff: noqa: PTH101, PTH102, PTH112, PTH115, PTH123, PTH208, PTH211

import fcntl
import marshal
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from endian.core.errors import HostError
from endian.progress import if_slow
from endian.qemu import cache
from endian.qemu.cache import remove
from endian.qemu.engine.homes import GuestHome
from endian.settings import Settings

# For each path below a folder: a number that any change alters. A folder's is minus its mode.
_States = dict[str, int]
_SHARED, _UNSETTLED = 0, 1
# A second write within one tick of the file system's clock leaves a file's times as they were.
_TICK_NANOSECONDS = 20_000_000
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
# These are in the build folders of the host's own CMake, Meson and Cargo.
_BUILD_MARKS = frozenset({"CMakeCache.txt", "meson-private", ".rustc_info.json"})


def find_checkout(root: Path) -> Path:
    """The repository that holds the project, or else the project's own folder."""
    root = root.resolve()
    if root == root.parent:
        raise HostError("the tests cannot run from /, as guests need a copy of their folder")
    for folder in (root, *root.parents[:-1]):
        if Path.home().is_relative_to(folder):  # Some people keep their whole home in git.
            break
        if os.path.lexists(folder / ".git"):
            return folder
    return root


class Workspace:
    """Holds a folder in the cache, which no other run uses, until `close` is called.

    Build tools go by the times of files. So a workspace `for_builds` gives each file the time at
    which it was copied, and an edit that keeps a file's time still causes a rebuild.
    """

    def __init__(self, checkout: Path, settings: Settings, *, for_builds: bool = False) -> None:
        self.checkout, self._for_builds = checkout, for_builds
        folder = cache.scratch(settings) / "workspaces"
        self.folder, self._lock = _claim(folder, checkout, "builds" if for_builds else "tests")
        self.copy = self.folder / "tree" / checkout.relative_to("/")
        self.home = GuestHome(self.folder / "home")
        self._originals = self.folder / "originals"
        outside = (settings.cache_dir, self.folder, Path(tempfile.gettempdir()))
        self._not_copied = {self._name_of(path) for path in outside} - {None, "."}
        self._sources: _States = {}
        self._copies: _States = {}
        self._is_clean = False
        self._temporary: dict[object, Path] = {}
        with suppress(OSError, EOFError, ValueError, TypeError):
            self._sources, self._copies = marshal.loads((self.folder / "states-1").read_bytes())

    def close(self) -> None:
        for folder in self._temporary.values():
            remove(folder)
        self._lock.close()

    def temporary_folder(self, user: object) -> Path:
        """A TMPDIR for one `user`, such as a guest, which must not read what others have left.

        It is not in the cache, since the path of a socket may have only 107 bytes.
        """
        if user not in self._temporary or not self._temporary[user].is_dir():
            self._temporary[user] = Path(tempfile.mkdtemp(prefix="endian-"))
        return self._temporary[user]

    def empty_temporary_folder(self, user: object) -> None:
        for path in self.temporary_folder(user).iterdir():
            remove(path)

    @property
    def shared(self) -> list[Path]:
        """What guests see as it is: virtual environments, sockets, the cache and TMPDIR."""
        return [self.checkout / name for name, state in self._sources.items() if state == _SHARED]

    @property
    def files(self) -> list[str]:
        """The checkout's files, by their relative paths."""
        return [
            name for name, state in (self._sources or self._scan_checkout()).items() if state > 0
        ]

    def update(self) -> None:
        """Make the copy the same as the checkout is now."""
        remove(self._originals)
        with if_slow(f"copying {self.checkout} for the guests"), cache.writing(self.folder):
            sources = self._scan_checkout()
            changed = self._changed(sources)
            self._sources = sources
            self._restore(changed)
            self.home.update()

    def keep_originals(self) -> None:
        """Save the earlier content of each file that the native run has just changed."""
        now = self._scan_checkout()
        with cache.writing(self.folder):
            for name in self._changed(now):
                if self._sources[name] > _SHARED:
                    (self._originals / name).parent.mkdir(parents=True, exist_ok=True)
                    _copy_file(self.copy / name, self._originals / name)

    def begin_session(self) -> None:
        """Undo what the last session wrote."""
        with cache.writing(self.folder):
            if not self._is_clean:
                self._restore(())
            self.home.restore()
        self._is_clean = False

    def written(self, folder: str = "") -> list[str]:
        """The files below `folder` that the last session made or changed."""
        found = scan(self.copy, folder)
        return sorted(n for n, state in found.items() if 0 < state != self._copies.get(n))

    def deleted(self) -> list[str]:
        """The files that the last session removed."""
        found = scan(self.copy)
        return sorted(n for n, state in self._copies.items() if state > 0 and n not in found)

    def deliver(self, outputs: Iterable[str]) -> set[str]:
        """Put the requested reports in the checkout. A folder in `outputs` ends with a slash."""
        delivered: set[str] = set()
        for output in outputs:
            path = self.home.deliver(Path(output))
            if path.is_relative_to(self.copy):
                path = self.checkout / path.relative_to(self.copy)
            name = self._name_of(path)
            if name and name != "." and output.endswith("/"):
                delivered.update(self.written(f"{name}/"))
            elif name and self._is_written(name):
                delivered.add(name)
        self._export(delivered, self.checkout)
        return delivered

    def set_aside(self, names: Collection[str]) -> Path:
        """Keep these written files until the next time, and return the folder that has them."""
        remove(self.folder / "written")
        with cache.writing(self.folder):
            self._export(names, self.folder / "written")
        return self.folder / "written"

    def link_surroundings(self) -> None:
        """Make relative paths that leave the copy work, for a guest that cannot mount it."""
        for folder in (self.checkout, *self.checkout.parents[:-1]):
            with suppress(OSError):
                for path in folder.parent.iterdir():
                    if not os.path.lexists(link := self.folder / "tree" / path.relative_to("/")):
                        link.symlink_to(path)

    def _is_written(self, name: str) -> bool:
        file = self.copy / name
        return file.is_file() and _state(file.lstat()) != self._copies.get(name)

    def _export(self, names: Iterable[str], folder: Path) -> None:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            _copy_file(self.copy / name, folder / name)

    def _name_of(self, path: Path) -> str | None:
        real = path.resolve()
        return str(real.relative_to(self.checkout)) if real.is_relative_to(self.checkout) else None

    def _scan_checkout(self) -> _States:
        return scan(self.checkout, shared=self._not_copied, with_builds=not self._for_builds)

    def _changed(self, now: Mapping[str, int]) -> set[str]:
        states = self._sources.items()
        return {name for name, state in states if state == _UNSETTLED or now.get(name) != state}

    def _restore(self, outdated: Collection[str]) -> None:
        self.copy.mkdir(parents=True, exist_ok=True)
        found = scan(self.copy)
        wrong = [n for n, state in found.items() if state != self._copies.get(n) or n in outdated]
        for name in wrong:
            remove(self.copy / name)
        if any(found[name] < 0 for name in wrong):
            found = scan(self.copy)  # A folder has taken its contents with it.
        else:
            for name in wrong:
                del found[name]
        missing = [name for name in self._sources if name not in found]
        self._check_room(missing)
        has_originals = self._originals.exists()
        for name in missing:
            if state := self._make(name, has_originals):
                found[name] = state
        self._copies, self._is_clean = found, True
        if wrong or missing:
            cache.write_file(self.folder / "states-1", marshal.dumps((self._sources, found)))

    def _make(self, name: str, has_originals: bool) -> int | None:
        """Copy one entry, and return the copy's state. pathlib would be too slow for this."""
        state = self._sources[name]
        source, target = f"{self.checkout}/{name}", f"{self.copy}/{name}"
        if has_originals and state > _SHARED and os.path.lexists(self._originals / name):
            source = f"{self._originals}/{name}"
        try:
            if state < 0:
                os.mkdir(target)
                os.chmod(target, stat.S_IMODE(-state) | 0o700)
            elif state > _SHARED:
                _copy_file(source, target, keep_times=not self._for_builds)
            elif os.path.isdir(source):
                os.mkdir(target)  # It is a mount point.
            else:
                Path(target).touch()
        except (FileNotFoundError, PermissionError):  # It has gone, or is not ours to read.
            return None
        return _state(os.lstat(target))

    def _check_room(self, names: Iterable[str]) -> None:
        needed = 0
        for name in names:
            with suppress(OSError):
                needed += os.lstat(f"{self.checkout}/{name}").st_size
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise HostError(
                f"guests need a copy of {self.checkout}, which takes {needed / 1e9:.1f} GB, but "
                f"{self.folder} has {free / 1e9:.1f} GB free; set ENDIAN_CACHE_DIR to another "
                "folder"
            )


def _claim(folder: Path, checkout: Path, kind: str) -> tuple[Path, BinaryIO]:
    """The first workspace of `checkout` that no other run holds, and its lock."""
    with cache.writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        numbered = (folder / f"{cache.digest(checkout, kind)}-{number}" for number in count())
        free, lock = next((each, lock) for each in numbered if (lock := _try_lock(each)))
        if not (free / "checkout").exists():
            (free / "checkout").write_bytes(bytes(checkout))
            _remove_orphans(folder)
    return free, lock


def _try_lock(folder: Path) -> BinaryIO | None:
    folder.mkdir(exist_ok=True)
    lock = (folder / "lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _remove_orphans(folder: Path) -> None:
    """Remove the workspaces of checkouts that no longer exist."""
    for record in folder.glob("*/checkout"):
        with suppress(OSError):
            if not os.path.lexists(record.read_bytes()) and (lock := _try_lock(record.parent)):
                with lock:
                    remove(record.parent)


def scan(
    root: Path,
    start: str = "",
    shared: Collection[str | None] | None = None,
    *,
    with_builds: bool = True,
) -> _States:
    """Return the state of each path below `start`. Only the checkout is scanned with `shared`."""
    states: _States = {}
    due, recent = [start], time.time_ns() - _TICK_NANOSECONDS
    for folder in due:
        entries = _list(f"{root}/{folder}")
        if shared is not None and folder and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            states[folder[:-1]] = _SHARED
            continue
        if folder and not with_builds and not _BUILD_MARKS.isdisjoint(entries):
            continue
        for entry, status in entries.items():
            name, state = folder + entry, _state(status)
            if shared is not None:
                if entry == "__pycache__":  # Guests keep their bytecode elsewhere.
                    continue
                if name in shared:
                    state = _SHARED
                elif state > 0 and status.st_ctime_ns > recent:
                    state = _UNSETTLED
            states[name] = state
            if state < 0:
                due.append(f"{name}/")
    return states


def _list(folder: str) -> dict[str, os.stat_result]:
    found = {}
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # With a descriptor, the kernel need not walk each file's whole path.
            for name in os.listdir(descriptor):
                try:
                    found[name] = os.lstat(name, dir_fd=descriptor)
                except OSError:
                    continue
        finally:
            os.close(descriptor)
    return found


def _state(status: os.stat_result) -> int:
    mode = status.st_mode
    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        return abs(hash((status.st_ino, status.st_size, status.st_ctime_ns))) + 2
    return -mode if stat.S_ISDIR(mode) else _SHARED


def _copy_file(source: str | Path, target: str | Path, *, keep_times: bool = True) -> None:
    """Copy a file or a link, with a third of the system calls that `shutil.copy2` makes."""
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
        return
    with open(source, "rb", buffering=0) as old, open(target, "wb", buffering=0) as new:
        while status.st_size and os.sendfile(new.fileno(), old.fileno(), None, 1 << 30):
            pass
        os.chmod(new.fileno(), stat.S_IMODE(status.st_mode))
        if keep_times:
            os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
