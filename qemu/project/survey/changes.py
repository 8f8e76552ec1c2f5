"""The warm path: proof, from file times alone, that nothing has changed since the last run."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from endian.qemu.cache import digest
from endian.qemu.project.survey.tree import SOURCE, walk

# Past this many files, a folder is a home or a data set rather than a project.
MOST_FILES = 100_000

_OTHERS = re.compile(r"\.py$|requirements.*\.txt$", re.IGNORECASE)


class Watch:
    """The state of every input, each taken before it is read."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._listings: dict[Path, list[str]] = {}
        self.trees: dict[str, str] = {}
        self.files: dict[str, list[int]] = {}

    def tree(self, root: Path) -> list[str]:
        """List a project's files, and watch its code and metadata."""
        if root not in self._listings:
            files = self._listings[root] = walk(root, skip=self._cache, most=MOST_FILES)
            watched = [name for name in files if _OTHERS.search(name) or SOURCE.search(name)]
            self.trees[str(root)] = digest([(name, state(f"{root}/{name}")) for name in watched])
        return self._listings[root]

    def add(self, paths: Iterable[str | Path]) -> None:
        for path in map(str, paths):
            self.files.setdefault(path, state(path))

    def unchanged(self, trees: dict[str, str], files: dict[str, list[int]]) -> bool:
        """Whether an earlier watch's `trees` and `files` still hold."""
        if any(state(path) != known for path, known in files.items()):
            return False
        for root in trees:
            self.tree(Path(root))
        return all(self.trees[root] == known for root, known in trees.items())


def state(path: str | Path) -> list[int]:
    """The change time shows even an edit that restores the file's size and date."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return []
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
