"""The state of a suite: one release of its index, or one lock. An environment has only one."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from endian.core.errors import HostError
from endian.qemu import cache
from endian.qemu.debian.mirrors import mirror_candidates
from endian.qemu.urls import without_password
from endian.settings import Settings

T = TypeVar("T")

_ATTEMPTS = 3
# For each piece of work under way: the state that it has seen of each suite.
_scopes: list[dict[str, str]] = []


class _MovedError(Exception):
    """No `HostError`, so that it passes the handlers between here and `in_one_state`."""


def in_one_state(work: Callable[[], T]) -> T:
    """Do `work`, from the start again if its images and indexes are not all of one state.

    A suite moves on when a file of the cached index has left the mirror, or when another process
    refreshes it. Of nested calls, the outermost starts again.
    """
    return work() if _scopes else in_own_state(work)


def in_own_state(work: Callable[[], T]) -> T:
    """As `in_one_state`, with no effect on one that is under way."""
    for _ in range(_ATTEMPTS):
        _scopes.append({})
        try:
            return work()
        except _MovedError as moved:
            suite = str(moved)
        finally:
            _scopes.pop()
    raise HostError(
        f"the cached images of Debian {suite} are from different dates, and cannot be used "
        "together; run `endian image build --refresh` where the mirror can be reached"
    )


def using_state(settings: Settings, state: str) -> None:
    if _scopes and _scopes[-1].setdefault(settings.image, state) != state:
        raise _MovedError(settings.image)


def state_of(content: bytes) -> str:
    """`content` is that of a release or a lock."""
    return hashlib.sha256(content).hexdigest()[:16]


def index_folder(settings: Settings, mirror: str) -> Path:
    source = cache.digest(without_password(mirror), settings.keyring)
    return cache.store(settings) / "indexes" / f"{settings.image}-{source}"


def cached_release(settings: Settings) -> tuple[str, bytes] | None:
    """The mirror whose index is cached, and the text of its release."""
    for mirror in mirror_candidates(settings):
        try:
            if content := (index_folder(settings, mirror) / "Release").read_bytes():
                return mirror, content
        except OSError:
            continue
    return None
