"""The small JSON files in the cache that save a run from working things out again."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.qemu.cache import scratch, write_file
from endian.settings import Settings

FORMAT = 2


def missed_folder(settings: Settings, folder: Path) -> Path:
    """Return the folder in which the guests of the environment in `folder` mark missed imports."""
    return scratch(settings) / "missed-imports" / folder.name


def read_record(path: Path) -> dict[str, Any] | None:
    """Return a record, or None if it is missing, damaged or of another format."""
    try:
        record = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return record if record.get("format") == FORMAT else None


def write_record(path: Path, **record: Any) -> None:
    """Replace a record in one step. It only saves time, so a read-only cache goes without."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps({"format": FORMAT, **record}).encode())
