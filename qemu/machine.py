"""Small questions about this machine's CPUs and file system."""

import os
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def nearest_existing(path: Path) -> Path:
    """Return `path` if it exists, or else the nearest folder above it that does."""
    return next(each for each in (path, *path.parents) if os.access(each, os.F_OK))


def text_if_readable(path: Path) -> str:
    """Return a system file's text, whatever its encoding, or "" if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
