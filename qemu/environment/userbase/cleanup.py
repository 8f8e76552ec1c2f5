"""Keeping the cache from growing with every edit and every temporary checkout."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.environment.records import read_record
from endian.settings import Settings

# Enough that a run in progress does not lose its environment to later ones.
_KEPT = 8
_DAY = 24 * 3600


def keep_recent(current: Path, settings: Settings) -> None:
    """Delete all but the most recently used of `current` and its siblings."""
    with suppress(OSError, HostError):
        os.utime(current)
        siblings = current.parent.glob("[0-9a-f]" * 16)
        for old in sorted(siblings, key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            _delete(old, settings)


def forget_deleted_projects(folder: Path, settings: Settings) -> None:
    """Delete the environments, in `folder`, of projects that are gone."""
    for stamp in folder.glob("[!.]*/stamp.json"):
        with suppress(OSError, HostError):
            is_old = time.time() - stamp.stat().st_mtime > _DAY
            if is_old and (record := read_record(stamp)) and not Path(record["root"]).exists():
                _delete(stamp.parent, settings)


def _delete(entry: Path, settings: Settings) -> None:
    cache.discard(entry)
    for bytecode in cache.scratch(settings).glob("*/bytecode"):
        shutil.rmtree(bytecode / entry.relative_to("/"), ignore_errors=True)
