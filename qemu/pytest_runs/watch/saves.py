"""Noticing saved files. Polling also works on network drives and in containers' mounts."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path

from endian.qemu.environment.survey.changes import MOST_FILES, state
from endian.qemu.environment.survey.tree import COMPILABLE, SOURCE, is_by_product, walk


class Saves:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._files: dict[str, list[int]] = {}
        self._folders: dict[str, list[int]] = {}
        self._digests: dict[str, bytes] = {}
        self._before: dict[str, bytes | None] = {}
        self._roots: Sequence[Path] = ()

    @property
    def names(self) -> Collection[str]:
        return self._files.keys()

    def changed(self, roots: Sequence[Path]) -> list[str]:
        """The files that came, went or were written since the last call."""
        known, names = tuple(f"{root}/" for root in self._roots), list(self._files)
        if roots != self._roots or any(state(f) != old for f, old in self._folders.items()):
            names = self._list(roots)
        earlier, self._files = self._files, {name: state(name) for name in names}
        found = [n for n in {*earlier, *names} if earlier.get(n) != self._files.get(n)]
        self._before = {name: self._digests.get(name) for name in found}
        self._digests |= {name: _digest(name) for name in filter(_is_source, found)}
        self._roots = roots
        found = sorted(name for name in found if name.startswith(known))
        _forget_bytecode(found)
        return found

    def edited(self, roots: Sequence[Path]) -> list[str]:
        """As `changed`, after a run. Its own output must not start another."""
        found = filter(_is_source, self.changed(roots))
        return [name for name in found if self._before[name] != self._digests[name]]

    def _list(self, roots: Sequence[Path]) -> list[str]:
        names, folders = [], set(roots)
        before = {folder: state(folder) for folder in self._folders}
        for root in roots:
            found = walk(root, skip=self._cache, most=MOST_FILES)
            names += [f"{root}/{name}" for name in found if not is_by_product(name)]
            folders.update(root / above for name in found for above in Path(name).parents)
        # A new folder is empty at first, so the walk does not show it.
        for folder in list(folders):
            with suppress(OSError):
                folders.update(p for p in folder.iterdir() if p.is_dir() and p.name[0] not in "._")
        self._folders = {f: before.get(f) or state(f) for f in map(str, folders)}
        return names


def _is_source(name: str) -> bool:
    return name.endswith((".py", ".ini")) or bool(SOURCE.search(name) or COMPILABLE.search(name))


def _digest(name: str) -> bytes:
    try:
        return hashlib.sha256(Path(name).read_bytes()).digest()
    except OSError:
        return b""


def _forget_bytecode(names: Iterable[str]) -> None:
    """The host's Python would miss an edit that keeps the size, within a second of the last."""
    for path in (Path(name) for name in names if name.endswith(".py")):
        for bytecode in path.parent.glob(f"__pycache__/{escape(path.stem)}.*.pyc"):
            with suppress(OSError):
                bytecode.unlink()
