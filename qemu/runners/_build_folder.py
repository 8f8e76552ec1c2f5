"""A build folder that is kept between runs, without what the tests wrote in it."""

import json
from contextlib import suppress
from pathlib import Path

from endian.qemu import cache
from endian.qemu.engine.workspace import remove, scan


class BuildFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path.with_name(f"{path.name}.json")
        self._recipe = self._sources = ""

    def begin_build(self, recipe: str, sources: str) -> bool:
        """Undo what tests wrote, and return whether the folder is still configured.

        The folder is emptied when `recipe` changes. It is configured again when `sources` changes,
        since configuring may list, read or copy any of the project's files.
        """
        before, states, configured_from = None, None, None
        with suppress(OSError, ValueError):
            before, states, configured_from = json.loads(self._record.read_bytes())
        is_configured = (before, configured_from) == (recipe, sources)
        if before != recipe:
            remove(self.path)
        elif states is not None:  # Otherwise, the last build did not finish and no test ran.
            found = scan(self.path)
            for name in (name for name in found if found[name] != states.get(name)):
                remove(self.path / name)
            # A file that a test changed or removed may be one that only configuring makes.
            is_configured &= all(found.get(name) == state for name, state in states.items())
        self.path.mkdir(parents=True, exist_ok=True)
        self._recipe, self._sources = recipe, sources
        cache.write_file(self._record, json.dumps([recipe, None, None]).encode())
        return is_configured

    def end_build(self, *, is_configured: bool) -> None:
        record = [self._recipe, scan(self.path), self._sources if is_configured else None]
        cache.write_file(self._record, json.dumps(record).encode())
