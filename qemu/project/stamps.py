"""The warm path: proof, from file times alone, that nothing has changed since the last run."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.core.errors import HostError
from endian.qemu.cache import digest, write_file
from endian.qemu.project.tree import walk

FORMAT = 1
# Past this many files, a folder is a home or a data set rather than a project.
MOST_FILES = 100_000

SOURCE = re.compile(
    r"(\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|s|pyx|pxd|pxi|in|tp|cmake|toml|cfg)"
    r"|(^|/)(cmakelists\.txt|meson\.build|meson\.options|meson_options\.txt|makefile|pkg-info))$",
    re.IGNORECASE,
)
"""The files that a build is taken to depend on, whether or not it was seen to read them."""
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


def site_folders() -> list[str]:
    """The folders of the host's packages. Each changes when one is installed or removed."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [path for path in sys.path if path and (path.endswith("-packages") or path in given)]


def index_files() -> list[Path]:
    """Files and folders of the user's index settings, known without the cost of asking pip."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path("~/.config").expanduser())
    files = [config / "pip/pip.conf", Path(sys.prefix, "pip.conf"), Path("/etc/pip.conf")]
    return files + [Path(name) for name in os.environ.get("PIP_FIND_LINKS", "").split()]


def index_variables() -> list[tuple[str, str]]:
    return sorted(item for item in os.environ.items() if item[0].startswith(("PIP_", "UV_")))


def read_record(path: Path) -> dict[str, Any] | None:
    """One of the cache's JSON records; None if it is missing, damaged or outdated."""
    try:
        record = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    found = record.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise HostError(
            f"{path} is from a newer endian (format {found}; this one reads {FORMAT}): "
            "upgrade endian, or set ENDIAN_CACHE_DIR to another folder"
        )
    return record if found == FORMAT else None


def write_record(path: Path, **record: Any) -> None:
    """Replace a record in one step. It only saves time, so a read-only cache goes without."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps({"format": FORMAT, **record}).encode())
