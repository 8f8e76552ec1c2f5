"""A build folder that is kept between runs, without what the tests wrote in it."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from endian.qemu import cache
from endian.qemu.cache import remove
from endian.qemu.engine.workspace import scan


class BuildFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path.with_name(f"{path.name}.json")
        self._recipe = ""
        self._sources: Mapping[str, int] = {}
        # The names, without their folders, of the files that configuring has ever read.
        self._read: set[str] = set()

    def begin_build(self, recipe: str, sources: Mapping[str, int]) -> bool:
        """Undo what tests wrote, and return whether the folder is still configured.

        The folder is emptied when `recipe` changes. `sources` has the state of each project file.
        """
        before, states, read, configured_from = None, None, [], None
        with suppress(OSError, ValueError):
            before, states, read, configured_from = json.loads(self._record.read_bytes())
        self._recipe, self._sources, self._read = recipe, sources, set(read)
        is_configured = (before, configured_from) == (recipe, self._inputs())
        if before != recipe:
            remove(self.path)
        elif states is not None:  # Otherwise, the last build did not finish and no test ran.
            found = scan(self.path)
            for name in (name for name in found if found[name] != states.get(name)):
                remove(self.path / name)
            # A file that a test changed or removed may be one that only configuring makes.
            is_configured &= all(found.get(name) == state for name, state in states.items())
        self.path.mkdir(parents=True, exist_ok=True)
        self._save(None, None)
        return is_configured

    def note_configured(self, read: Iterable[str]) -> None:
        """Record the paths that configuring read. It may skip a copy that it has made before."""
        self._read |= set(map(basename, read)) & set(map(basename, self._sources))
        self._save(None, None)

    def end_build(self, *, is_configured: bool) -> None:
        self._save(scan(self.path), self._inputs() if is_configured else None)

    def _inputs(self) -> str:
        """Hash what configuring depends on: the files that it reads, and the names of all."""
        states = {n: state for n, state in self._sources.items() if basename(n) in self._read}
        return cache.digest(states, sorted(self._sources))

    def _save(self, states: Mapping[str, int] | None, inputs: str | None) -> None:
        record = [self._recipe, states, sorted(self._read), inputs]
        cache.write_file(self._record, json.dumps(record).encode())
