"""What this machine gives its user: cores and folders."""

import os
from pathlib import Path
from typing import Literal


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def user_folder(kind: Literal["cache", "config"]) -> Path:
    """By the XDG rule, which ignores a relative path. It starts with ~ if there is no home."""
    chosen = os.environ.get(f"XDG_{kind.upper()}_HOME", "")
    return Path(chosen if chosen.startswith("/") else os.path.expanduser(f"~/.{kind}"))  # noqa: PTH111


def nearest_existing(path: Path) -> Path:
    """`path`, or else the folder in which it would be made."""
    return next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
