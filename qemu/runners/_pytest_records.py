"""Brings what pytest and its plugins stored in the native run up to date with the s390x run."""

import bz2
import gzip
import json
import lzma
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from endian.qemu.engine.reports import TAG
from endian.qemu.engine.sessions import SessionResult


def store_next_run(native: SessionResult, s390x: SessionResult | None) -> None:
    """Store the records of `--lf` and `--sw`. A test has failed until it passes in both runs."""
    folder = native.options.get("cache_folder")
    if not folder or not native.started:
        return
    before, there = native.started.cache, s390x.outcomes if s390x else {}
    is_complete = s390x is not None and s390x.loop_ended and not s390x.unfinished()
    failed = set(_read(Path(folder, "v/cache/lastfailed")) or ())
    if not is_complete:
        failed.update(before.get("cache/lastfailed", ()))
    other_ids = s390x.native_ids if s390x else {}
    failed.difference_update(there, other_ids)
    for outcomes in (native.outcomes, there):
        failed.update(name for name, outcome in outcomes.items() if outcome == "failed")
    # Where a test has two ids, each run must find its own.
    failed.update([own for own, name in other_ids.items() if name in failed])
    if failed or "cache/lastfailed" in before:
        _write(Path(folder, "v/cache/lastfailed"), dict.fromkeys(sorted(failed), True))
    if native.options.get("stepwise") and not is_complete:
        # The mark moves only as far as the s390x run got, since the tests before it are skipped.
        file = Path(folder, "v/cache/stepwise")
        stopped_at = [name for name in there if there[name] == "failed"]
        mark = _read(file)
        if stopped_at and isinstance(mark, dict):
            _write(file, {**mark, "last_failed": stopped_at[-1]})
        else:
            _write(file, stopped_at[-1] if stopped_at else before.get("cache/stepwise"))


def extend_report_log(path: str, addition: Path) -> None:
    """Add the s390x reports to the file of `--report-log`, with tagged ids."""
    target = Path(os.path.expandvars(path)).expanduser()
    # The plugin compresses a log by its suffix. Each of these formats allows a second stream.
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    with openers.get(target.suffix, open)(target, "at", encoding="utf-8") as file:
        for entry in map(json.loads, addition.read_bytes().split(b"\n")[:-1]):
            if entry.get("nodeid"):
                print(json.dumps({**entry, "nodeid": entry["nodeid"] + TAG}), file=file)


def _read(file: Path) -> dict[str, object] | str | None:
    with suppress(OSError, ValueError):
        found: dict[str, object] | str | None = json.loads(file.read_bytes())
        return found
    return None


def _write(file: Path, value: object) -> None:
    with suppress(OSError):  # pytest, too, goes on if its cache is read-only.
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value, indent=2), encoding="ascii")
