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
        self._recipe = ""

    def begin_build(self, recipe: str) -> bool:
        """Undo what tests wrote, and return whether the folder is still configured.

        `recipe` names all that the folder depends on, other than the project's files.
        """
        before, states, is_configured = None, None, False
        with suppress(OSError, ValueError):
            before, states, is_configured = json.loads(self._record.read_bytes())
        if before != recipe:
            remove(self.path)
            is_configured = False
        elif states is not None:  # Otherwise, the last build did not finish and no test ran.
            found = scan(self.path)
            for name in (name for name in found if found[name] != states.get(name)):
                remove(self.path / name)
            # A file that a test changed or removed may be one that only configuring makes.
            is_configured &= all(found.get(name) == state for name, state in states.items())
        self.path.mkdir(parents=True, exist_ok=True)
        self._recipe = recipe
        cache.write_file(self._record, json.dumps([recipe, None, False]).encode())
        return is_configured

    def end_build(self, *, is_configured: bool) -> None:
        record = [self._recipe, scan(self.path), is_configured]
        cache.write_file(self._record, json.dumps(record).encode())
