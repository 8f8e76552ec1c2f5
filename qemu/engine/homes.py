"""The home folder that guests see in place of the user's.

It has a link to each thing that the user's home held before the run. So a guest finds the user's
settings and downloads, but not a cache that another run has just made, and its own new caches are
thrown away. The same goes for the folders that the XDG variables name.
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from endian.qemu.cache import remove

_VARIABLES = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
# Programs keep folders of their own in these, so each is made anew instead of linked.
_COMMON = (".cache", ".config", ".local", ".local/share", ".local/state")


class GuestHome:
    def __init__(self, folder: Path) -> None:
        given = {name: Path(os.environ.get(name, "")) for name in _VARIABLES}
        self._variables = {name: folder / name for name in given if given[name].is_absolute()}
        # These map the guest's folders, outermost first, and its links to the user's own paths.
        self._folders = {own: given[name] for name, own in self._variables.items()}
        self._links: dict[Path, Path] = {}
        if "HOME" in self._variables:
            common = (name for name in _COMMON if (given["HOME"] / name).is_dir())
            self._folders |= {folder / "HOME" / name: given["HOME"] / name for name in common}

    def variables(self, configured: Collection[str]) -> dict[str, str]:
        """The variables that send a guest here, except those that the user has `configured`."""
        return {name: str(own) for name, own in self._variables.items() if name not in configured}

    def update(self) -> None:
        """Take note of what the user's folders hold now."""
        self._links.clear()
        for own, real in self._folders.items():
            with suppress(OSError):
                self._links |= {own / path.name: path for path in real.iterdir()}
        self.restore()

    def restore(self) -> None:
        """Undo what a session wrote. The right links stay, as a waiting guest may be using them."""
        for folder in self._folders:
            if folder.is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir(parents=True)
            for path in folder.iterdir():
                is_right = path.is_symlink() and path.readlink() == self._links.get(path)
                if not is_right and path not in self._folders:
                    remove(path)
        for link, target in self._links.items():
            if not os.path.lexists(link):
                link.symlink_to(target)

    def new_documents(self) -> list[str]:
        """What a session made directly in its home folder, other than hidden files."""
        own = self._variables.get("HOME")
        made = [path for path in own.iterdir() if path not in self._links] if own else []
        return [f"~/{path.name}" for path in made if not path.name.startswith(".")]

    def deliver(self, report: Path) -> Path:
        """Copy a report that a guest wrote here to the user's folder, and return its path there."""
        own = next(filter(report.is_relative_to, self._folders), None)
        if not own:
            return report
        real = self._folders[own] / report.relative_to(own)
        if report.exists() and report.resolve().is_relative_to(own.resolve()):
            real.parent.mkdir(parents=True, exist_ok=True)
            if report.is_dir():
                shutil.copytree(report, real, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(report, real)
        return real
