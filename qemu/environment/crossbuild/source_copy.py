"""The copy of a source tree that a build works on, and what the build was seen to use of it."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from endian.qemu import cache
from endian.qemu.environment.crossbuild.inputs import Facts, fact, kind_of, visible_names
from endian.qemu.environment.crossbuild.syscalls import Use
from endian.qemu.environment.discovery.tree import SOURCE, is_by_product, is_test
from endian.settings import Settings

# These folders are the kernel's or the image's, and a build's recipe already covers the image.
_SYSTEM = tuple(f"/{name}/" for name in "usr etc bin sbin lib lib64 proc sys dev run".split())  # noqa: SIM905
# proot has files of its own, and turns a path of the image into one under its copy of the image.
_PROOT_FILE = re.compile(r"/tmp/proot(ed)?-\d+-")
_PROOTS_ROOT = re.compile(r"^.*/[0-9a-f]{16}/proot/root(?=/)")
# These decide `git describe`. git also reads every file to see if it changed, which is ignored.
_GIT_STATE = re.compile(
    r"(\.git|/worktrees/[^/]+|\.git/modules/.+)/(HEAD|packed-refs|refs/|reftable/)"
)


def is_release(root: Path, settings: Settings) -> bool:
    """Whether this is a source release in the cache, which never changes and has no neighbours."""
    return root.is_relative_to(cache.store(settings))


class SourceCopy:
    """A copy under `work` of the `files` of `root`, without what was compiled for the host.

    The copy lies at the checkout's own path below `work`/tree. Whatever else the build looks for
    there, such as `../core/wire.h`, is copied just before the kernel looks, so that the build
    finds what it would on the host and writes nothing there. `adapt` may change the copy of each
    of Cargo's build scripts.
    """

    def __init__(
        self,
        root: Path,
        files: Sequence[str],
        work: Path,
        settings: Settings,
        adapt: Callable[[Path], None] | None = None,
    ) -> None:
        self._adapt = adapt
        self._root, self._work = root, work
        # Not the whole cache folder, which may be one that holds the project too.
        self._cached = (f"{cache.store(settings)}/", f"{cache.scratch(settings)}/")
        self._tree = f"{work}/tree"
        self.released = is_release(root, settings)
        self.folder = Path(self._tree + (f"/{root.name}" if self.released else str(root)))
        self.folder.mkdir(parents=True)
        self._files = files
        self._fetched: dict[str, str] = {}
        self._facts: dict[str, str] = {}
        """The content of each real path at the moment when it was copied."""
        self._outside: Facts = {}
        self._looked: set[str] = set()
        self._reads: Counter[str] = Counter()
        self._started = False
        self.system: set[str] = set()
        """What the build looked for in the image."""
        self.cargo_home: Path | None = None
        """Only the settings in this folder are inputs, since a downloaded crate never changes."""
        for name in files:
            self._fetch(f"{root}/{name}", f"{self.folder}/{name}")

    def record(self, path: str, use: Use, pid: int) -> None:
        if not self._started:  # Until it enters the copy, the process is the container's helper.
            self._started = path.startswith(self._tree)
            if not self._started:
                return
        if not _PROOT_FILE.match(path):
            self.use(_PROOTS_ROOT.sub("", path), use, pid)

    def use(self, path: str, use: Use, pid: int | None = None) -> None:
        """Record a use of `path`, and copy the file first if the build's copy lacks it."""
        if path.startswith(f"{self._work}/"):
            self._inside(path, use, pid or os.getpid())
        elif use == "write":
            return
        elif self.may_change(path):
            if use == "read" or path not in self._outside:
                self._outside[path] = fact(path, content=use == "read", hiding=False)
        elif path.startswith(_SYSTEM):
            self.system.add(path)

    def may_change(self, path: str) -> bool:
        """Whether a path that the build uses is the user's, or a copy of one."""
        if f"{path}/".startswith(self._cached) or path.startswith(f"{self._work}/"):
            return path.startswith(self._tree) and not self.released
        if self.cargo_home and f"{path}/".startswith(f"{self.cargo_home}/"):
            return path.removesuffix(".toml") == f"{self.cargo_home}/config"
        return not path.startswith(_SYSTEM)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._tree)

    def inputs(self, shipped: Iterable[tuple[str, str]], *, traced: bool) -> tuple[Facts, Facts]:
        """Return the finished build's inputs: those that it read in the copy, and the others.

        `shipped` pairs each file that the guest imports from the checkout with its path in the
        wheel. A file that the build only packed is no input. Without `traced`, every file counts.
        """
        if self.released:
            return {}, self._outside
        if not traced:
            names = [name for name in self._files if not is_test(name) and not is_by_product(name)]
            paths = {self._root / name for name in names}
            paths |= {up for path in paths for up in path.parents if up.is_relative_to(self._root)}
            return {p: self._facts.get(p) or fact(p, content=True) for p in map(str, paths)}, {}
        reread = [path for path, count in self._reads.items() if count > 1]
        packed = {
            f"{self._root}/{name}"
            for name, inside in shipped
            if not any(path.endswith(f"/{inside}") for path in reread)
        }
        facts = {}
        for path in self._looked - packed:
            # Some builds compare only the dates of a source and of what they made from it.
            read = self._reads[self._tree + path] or SOURCE.search(path)
            facts[path] = self._facts[path] if read and path in self._facts else self._fetched[path]
        return facts, self._outside

    def scripts(self) -> list[str]:
        """Return the files that the build of a source release read."""
        names = self._files if self.released else ()
        return [f"{self._root}/{name}" for name in names if self._reads[f"{self.folder}/{name}"]]

    def _inside(self, path: str, use: Use, pid: int) -> None:
        if "/.." in path:  # The folders that it climbs out of must be there too.
            self._inside(path[: path.rindex("/..")], "look", pid)
        path = os.path.normpath(path)
        real = path.removeprefix(self._tree)
        mirrored = real != path and real.startswith("/") and not self.released
        if mirrored:
            real = self._fetch_along(real)
            if use == "read" and self._fetched[real] == "folder" and real not in self._facts:
                names = visible_names(real)
                self._facts[real] = fact(real, content=True)
                if os.path.lexists(f"{real}/.git"):
                    names.append(".git")
                for name in names:
                    self._fetch_along(f"{real}/{name}")
        if use == "write" or not self._counts(path, pid):
            return
        if use == "read":
            self._reads[path] += 1
        if mirrored:
            self._looked.add(real)

    def _counts(self, path: str, pid: int) -> bool:
        if _GIT_STATE.search(path):
            return True
        if "/.git/" in path:
            return False
        with suppress(OSError):
            return Path(f"/proc/{pid}/comm").read_bytes() != b"git\n"
        return True

    def _fetch_along(self, real: str) -> str:
        """Copy a path and the folders above it. Returns the first that is absent, or the path."""
        parent = real.rpartition("/")[0]
        if parent and self._fetched.get(parent) != "folder":
            above = self._fetch_along(parent)
            if self._fetched[above] != "folder":
                return above
        if real not in self._fetched:
            self._fetch(real, self._tree + real)
        return real

    def _fetch(self, real: str, copy: str) -> None:
        kind = self._fetched[real] = kind_of(real, hiding=True)
        if kind == "folder":
            Path(copy).mkdir(parents=True, exist_ok=True)
        elif kind == "file":
            Path(copy).parent.mkdir(parents=True, exist_ok=True)
            found = Path(real).stat()
            shutil.copyfile(real, copy)
            Path(copy).chmod(found.st_mode | 0o200)
            # Cargo must find every crate of the copy new; a wheel holds no date before 1980.
            if not real.endswith(".rs"):
                os.utime(copy, (found.st_atime, max(found.st_mtime, 315_619_200)))
            if not self.released:
                self._facts[real] = fact(copy, content=True, hiding=False)
            vendored_mark = Path(real).with_name(".cargo-checksum.json")
            if self._adapt and real.endswith("/build.rs") and not vendored_mark.exists():
                self._adapt(Path(copy))
            if real.endswith("/.git"):
                # A worktree names its repository, and git would write to the real one's index.
                inside = os.fsencode(f"gitdir: {self._tree}/")
                Path(copy).write_bytes(Path(copy).read_bytes().replace(b"gitdir: /", inside, 1))
