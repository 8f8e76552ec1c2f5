"""The small JSON files in the cache that save a run from working things out again."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.core.errors import HostError
from endian.qemu.cache import write_file

FORMAT = 1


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
