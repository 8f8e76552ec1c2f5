"""The home folder that guests see in place of the user's.

It has a link to each thing that the user's home held before the run. So a guest finds the user's
settings and downloads, but not a cache that another run has just made, and its own new caches are
thrown away. The same goes for the folders that the XDG variables name.

A program's own folder, such as `~/.tool` or `~/.cache/tool`, is a real one with links inside. A
test can then add to it or remove it, and the user's stays as it is.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from endian.qemu.cache import remove

_VARIABLES = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
# These hold the folders of many programs.
_COMMON = (".cache", ".config", ".local", ".local/share", ".local/state")
# A program's folder with more entries than this is linked as a whole.
_MOST_ENTRIES = 100


class GuestHome:
    def __init__(self, folder: Path) -> None:
        given = {name: Path(os.environ.get(name, "")) for name in _VARIABLES}
        self._variables = {name: folder / name for name in given if given[name].is_absolute()}
        # Each of the guest's top folders, with the user's folder that it stands for.
        self._roots = {own: given[name] for name, own in self._variables.items()}
        # Each of the guest's folders, outermost first, with the target of each link in it.
        self._folders: dict[Path, dict[str, str]] = {}

    def variables(self, configured: Collection[str]) -> dict[str, str]:
        """The variables that send a guest here, except those that the user has `configured`."""
        return {name: str(own) for name, own in self._variables.items() if name not in configured}

    def update(self) -> None:
        """Take note of what the user's folders hold now."""
        home = self._variables.get("HOME")
        common = {*self._roots, *(home / name for name in _COMMON if home)}
        due, self._folders = list(self._roots.items()), {}
        for own, real in due:
            links = self._folders[own] = {}
            for name in _names(real):
                # Some libraries refuse a lock file that is a link.
                if not name.endswith(".lock"):
                    links[name] = f"{real}/{name}"
            if own not in common:
                continue
            for name in links:
                is_a_programs = own != home or (name.startswith(".") and name != ".git")
                if own / name in common or (is_a_programs and _is_small_folder(real / name)):
                    due.append((own / name, real / name))
        self.restore()

    def restore(self) -> None:
        """Undo what a session wrote. The right links stay, as a waiting guest may be using them."""
        for folder, links in self._folders.items():
            if folder.is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir(mode=0o700, parents=True)
            wanted = {name: target for name, target in links.items() if os.access(target, os.F_OK)}
            for path in list(folder.iterdir()):
                is_right = path.is_symlink() and str(path.readlink()) == wanted.get(path.name)
                if is_right or path in self._folders:
                    wanted.pop(path.name, None)
                else:
                    remove(path)
            for name, target in wanted.items():
                if folder / name not in self._folders:
                    (folder / name).symlink_to(target)

    def new_documents(self) -> list[str]:
        """What a session made directly in its home folder, other than hidden files."""
        own = self._variables.get("HOME")
        made = set(_names(own)).difference(self._folders[own]) if own else ()
        return [f"~/{name}" for name in sorted(made) if not name.startswith(".")]

    def deliver(self, report: Path) -> Path:
        """Copy a report that a guest wrote here to the user's folder, and return its path there."""
        own = next(filter(report.is_relative_to, self._roots), None)
        if not own:
            return report
        real = self._roots[own] / report.relative_to(own)
        if report.exists() and report.resolve().is_relative_to(own.resolve()):
            real.parent.mkdir(parents=True, exist_ok=True)
            if report.is_dir():
                shutil.copytree(report, real, ignore=_links_in, dirs_exist_ok=True)
            else:
                shutil.copy2(report, real)
        return real


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def _is_small_folder(path: Path) -> bool:
    return os.path.isdir(path) and len(_names(path)) <= _MOST_ENTRIES  # noqa: PTH112


def _links_in(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder, name).is_symlink()]
