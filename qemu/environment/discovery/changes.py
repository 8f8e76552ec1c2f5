"""Tells whether an environment's inputs have changed, mostly from file times and sizes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from endian.qemu.cache import digest
from endian.qemu.environment.discovery.imports import import_digest
from endian.qemu.environment.discovery.tree import COMPILABLE, walk

# Past this many files, a folder is a home or a data set rather than a project.
MOST_FILES = 100_000

_METADATA = re.compile(
    r"requirements.*\.txt$|^(setup\.py|pkg-info|[^/]*\.(toml|cfg|lock))$|\.so$", re.IGNORECASE
)


class InputStates:
    """Records the state of each input of an environment, before that input is read."""

    def __init__(self, cache: Path, earlier: dict[str, Any] | None = None) -> None:
        """`earlier` is the `record` of the last run. Files unchanged since then are not read."""
        self._cache = cache
        self._earlier = earlier or {}
        self._listings: dict[Path, list[str]] = {}
        self.trees: dict[str, str] = {}
        self.files: dict[str, list[int]] = {}
        self._imports: dict[str, list[Any]] = {}

    @property
    def record(self) -> dict[str, Any]:
        return {"trees": self.trees, "files": self.files, "imports": self._imports}

    def tree(self, root: Path) -> list[str]:
        """List a project's files, and record its metadata and what its code imports."""
        if root not in self._listings:
            files = self._listings[root] = walk(root, skip=self._cache, most=MOST_FILES)
            self.trees[str(root)] = digest(
                [(name, state(f"{root}/{name}")) for name in files if _METADATA.search(name)],
                any(map(COMPILABLE.search, files)),
                [(n, self._imported(f"{root}/{n}")) for n in files if n.endswith((".py", ".pyx"))],
            )
        return self._listings[root]

    def add(self, paths: Iterable[str | Path]) -> None:
        for path in map(str, paths):
            if path not in self.files:
                self.files[path] = state(path)

    def unchanged(self) -> bool:
        """Return whether every input is as the earlier record has it."""
        earlier = self._earlier
        if any(state(path) != known for path, known in earlier["files"].items()):
            return False
        for root in earlier["trees"]:
            self.tree(Path(root))
        return bool(self.trees == earlier["trees"])

    def _imported(self, path: str) -> Any:
        now, known = state(path), self._earlier.get("imports", {}).get(path)
        if not known or known[0] != now:
            known = [now, import_digest(Path(path))]
        self._imports[path] = known
        return known[1]


def state(path: str | Path) -> list[int]:
    """Return a file's size and times. The change time reveals an edit that hides its date."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return []
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
