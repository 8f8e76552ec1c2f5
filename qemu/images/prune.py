"""Keep the cache from growing for ever, by deleting what runs no longer use."""

import os
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from endian.core.errors import needs_extra
from endian.qemu import cache
from endian.qemu.debian.suites import ALIASES
from endian.qemu.images.image import USED_PACKAGES, images_folder
from endian.qemu.images.manage import disk_use, list_images
from endian.settings import Settings

# What was used this recently belongs to the present run. GitHub ends a job after six hours.
_RUN_SECONDS = 6 * 3600
# Room for what the present run did not use and the next may: compilers, and the twin's packages.
_SPARE_BYTES = 2_000_000_000


def prune(settings: Settings, days: float) -> None:
    """Delete older versions of the cache, and the entries that no run has used for `days`.

    Of the other entries that the present run did not use, the most recent 2 GB stay.
    """
    store, scratch = cache.store(settings), cache.scratch(settings)
    for version in range(cache.CACHE_VERSION):
        for name in ("store", "scratch"):
            cache.discard(settings.cache_dir / f"{name}-{version}")
    if not store.exists() and not scratch.exists():
        return
    with cache.locked(store):
        now, spare = time.time(), 0
        used = _last_uses(settings)
        for entry in sorted(used, key=used.__getitem__, reverse=True):
            age = now - used[entry]
            expired = age > days * 86400
            # An image takes no room of its own: its files are hard links to the packages.
            if age > _RUN_SECONDS and not expired and entry.parent != images_folder(settings):
                spare += disk_use(entry)
            if expired or (age > _RUN_SECONDS and spare > _SPARE_BYTES):
                _discard_unless_held(entry)
        images = list_images(settings)
        for folder in scratch.glob("[0-9a-f]" * 16):
            if all(image.id != folder.name for image in images):
                cache.discard(folder)
        suites = {settings.image, *ALIASES, *(image.suite for image in images)}
        for folder in store.glob("indexes/[!.]*"):
            if folder.name.rpartition("-")[0] not in suites:
                cache.discard(folder)


def _discard_unless_held(entry: Path) -> None:
    """Delete an entry, unless it is a workspace whose lock a run holds, as `--watch` does."""
    with needs_extra("qemu"):
        from filelock import FileLock, Timeout

    is_workspace = entry.parent.name == "workspaces"
    with suppress(Timeout), FileLock(entry / "lock", timeout=0) if is_workspace else nullcontext():
        cache.discard(entry)


def _last_uses(settings: Settings) -> dict[Path, float]:
    """Map each entry to the time of its last use. Using an image uses its packages too."""
    store, scratch = cache.store(settings), cache.scratch(settings)
    roots = (store, scratch / "cargo", scratch / "copies")
    used = {entry: moment for root in roots for entry, moment in _entries(root)}
    for workspace in scratch.glob("workspaces/[!.]*"):
        # Every run writes its results into a folder of its workspace.
        used[workspace] = max((path.lstat().st_mtime for path in workspace.iterdir()), default=0)
    through_images: dict[str, float] = {}
    for image in sorted(used, key=used.__getitem__):
        if image.parent == images_folder(settings) and (image / USED_PACKAGES).exists():
            hashes = (image / USED_PACKAGES).read_text().split()
            through_images |= dict.fromkeys(hashes, used[image])
    for entry in used:
        if entry.parent == store / "packages":
            used[entry] = max(used[entry], through_images.get(entry.name.partition("-")[0], 0))
    return used


def _entries(root: Path) -> Iterator[tuple[Path, float]]:
    for parent, folders, _ in os.walk(root):
        for name in list(folders):
            if name.startswith("."):  # An entry that is being written.
                folders.remove(name)
            elif moment := cache.last_use(Path(parent, name)):
                folders.remove(name)
                yield Path(parent, name), moment
