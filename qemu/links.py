"""Hard links, by which images and environments share the cache's files."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except FileExistsError:
        raise
    except OSError:  # Another file system, or one without hard links.
        shutil.copy2(source, destination)


def link_tree(source: Path, target: Path, *, skip: frozenset[str] = frozenset()) -> None:
    """Merge `source` into `target` with hard links, except the top-level names in `skip`."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in os.scandir(source):
        if entry.name in skip:
            continue
        path = target / entry.name
        if entry.is_dir():
            link_tree(Path(entry), path)
            continue
        with suppress(FileExistsError):
            link_or_copy(entry.path, path)
