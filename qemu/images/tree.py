"""A root put together from unpacked packages: first as data, then on disk by hard links."""

import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu.debian.suites import MERGED
from endian.qemu.debian.unpack import merged
from endian.qemu.images.image import HOST_PROGRAMS
from endian.qemu.images.packages import Unpacked
from endian.qemu.links import link_or_copy

_MOST_LINKS = 40  # The kernel's own limit on links in one path.


@dataclass
class Tree:
    """A root's entries, by relative path. If two have the same path, the first one stays."""

    files: dict[str, str | bytes] = field(default_factory=dict)  # A source file, or content.
    programs: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    alternatives: dict[str, str] = field(default_factory=dict)

    def add(self, package: Unpacked, *, for_host: bool = False) -> None:
        contents = package.contents
        programs = set(contents.programs)
        for path, name in contents.files.items():
            if place := self._unused_path(path, for_host):
                self.files[place] = f"{package.folder}/{name}"
                if path in programs:
                    self.programs.add(place)
        for path, target in contents.links.items():
            if place := self._unused_path(path, for_host):
                # A moved link points at its moved sibling, or else at its original target.
                moved = place != path and "/" in target
                self.links[place] = posixpath.join("/usr/bin", target) if moved else target
        self.folders.update(contents.folders)
        self.alternatives = contents.alternatives | self.alternatives

    def layout(self) -> "Tree":
        """Return the same tree with links in paths resolved, and with every parent folder."""
        links = {
            path: target
            for path, target in self.alternatives.items()
            if path not in self.files and merged(target.lstrip("/")) in self
        } | self.links
        files = {self._place(path): source for path, source in self.files.items()}
        links = {self._place(path): target for path, target in links.items()}
        links = {path: self._relative(path, to) for path, to in links.items() if path not in files}
        folders = {self._resolve(path) for path in self.folders} - files.keys() - links.keys()
        for path in (*folders, *files, *links):
            while (path := posixpath.dirname(path)) and path not in folders:
                if path in files or path in links:
                    raise HostError(f"the packages have both a file and a folder at /{path}")
                folders.add(path)
        links |= {name: f"usr/{name}" for name in MERGED if f"usr/{name}" in folders}
        return Tree(files, set(map(self._place, self.programs)), links, folders - {""})

    def write(self, root: Path) -> None:
        """Create the root. Links are made last, so nothing is ever written through one."""
        layout = self.layout()
        for folder in ("", *sorted(layout.folders)):
            (root / folder).mkdir()
        for path, source in layout.files.items():
            if isinstance(source, bytes):
                (root / path).write_bytes(source)
            else:
                link_or_copy(source, f"{root}/{path}")
        for path, target in layout.links.items():
            (root / path).symlink_to(target)

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self.links

    def _unused_path(self, path: str, for_host: bool) -> str | None:
        """Return where to put `path`, or None if it is taken. A host's program is moved aside."""
        if path in self and for_host and posixpath.dirname(path) == "usr/bin":
            path = f"{HOST_PROGRAMS}/{posixpath.basename(path)}"
        return None if path in self else path

    def _place(self, path: str) -> str:
        folder, name = posixpath.split(path)
        return posixpath.join(self._resolve(folder), name)

    def _resolve(self, path: str) -> str:
        """Follow links as the guest would: `..` and `/` stop at the root."""
        done, waiting, followed = "", path.split("/")[::-1], 0
        while waiting:
            part = waiting.pop()
            if part == "..":
                done = posixpath.dirname(done)
            elif part not in ("", "."):
                step = f"{done}/{part}" if done else merged(part)
                if (target := self.links.get(step)) is None:
                    done = step
                    continue
                if (followed := followed + 1) > _MOST_LINKS:
                    raise HostError(f"the packages' links at /{path} form a loop")
                done = "" if target.startswith("/") else done
                waiting += target.split("/")[::-1]
        return done

    def _relative(self, path: str, target: str) -> str:
        """Rewrite a link's target so that it stays in the root when followed from the host."""
        folder = posixpath.dirname(path)
        parent, name = posixpath.split(posixpath.join("/", folder, target).rstrip("/"))
        if name == "..":
            parent, name = f"{parent}/..", ""
        inside = merged(posixpath.join(self._resolve(parent), name))
        return posixpath.relpath(f"/{inside}", f"/{folder}")
