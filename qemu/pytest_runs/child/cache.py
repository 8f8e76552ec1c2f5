"""Keeps what tests store in pytest's cache apart for each kind of machine.

Otherwise a value that was computed natively, today or last week, would pass for s390x's.
"""

from copy import copy

import pytest

# pytest's own keys: they hold node ids, for `--lf`, `--nf` and `--sw`.
_SHARED = "cache/"


def separate(config: pytest.Config, name: str, *, read_only: bool) -> None:
    """With `read_only`, the shared keys are left for the host to write."""
    cache = config.cache
    shared = copy(cache)
    cache._cachedir = shared._cachedir / "d" / f"endian-{name}"
    own = copy(cache)

    def get(key: str, default: object) -> object:
        return (shared if key.startswith(_SHARED) else own).get(key, default)

    def set_(key: str, value: object) -> None:
        if not key.startswith(_SHARED):
            own.set(key, value)
        elif not read_only:
            shared.set(key, value)

    # The first write makes the folder and its .gitignore, unless ours has made it in passing.
    if not shared._cachedir.exists():
        shared.set(f"{_SHARED}endian", True)
    vars(cache).update(get=get, set=set_)
