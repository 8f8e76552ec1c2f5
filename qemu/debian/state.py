"""The state of a suite: a digest of its cached release, or of the lock that is followed."""

import hashlib
from contextlib import suppress
from pathlib import Path

from endian.qemu import cache
from endian.qemu.debian.mirrors import mirror_candidates
from endian.qemu.urls import without_password
from endian.settings import Settings


def suite_state(settings: Settings) -> str | None:
    """Return the suite's present state, or None if its index has not been fetched."""
    if settings.lock:
        from endian.qemu.debian.lock import read_lock

        content = read_lock(settings)
    elif cached := cached_release(settings):
        content = cached[1]
    else:
        return None
    return hashlib.sha256(content).hexdigest()[:16]


def index_folder(settings: Settings, mirror: str) -> Path:
    source = cache.digest(without_password(mirror), settings.keyring)
    return cache.store(settings) / "indexes" / f"{settings.image}-{source}"


def cached_release(settings: Settings) -> tuple[str, bytes] | None:
    """Return the mirror whose index is cached, and the text of its release."""
    for mirror in mirror_candidates(settings):
        with suppress(OSError):
            if content := (index_folder(settings, mirror) / "Release").read_bytes():
                return mirror, content
    return None
