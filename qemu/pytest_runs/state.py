"""What the plugin and its machinery both need to know of this process."""

from pathlib import Path
from typing import Literal

import pytest

# What `same_bytes` does in this process, and the folder of the native run's records.
RECORDS = pytest.StashKey[tuple[Literal["record", "compare"], Path]]()
# On an item: its node id in the native run, where that is another.
NATIVE_ID = pytest.StashKey[str]()

_LISTINGS = ("collectonly", "showfixtures", "show_fixtures_per_test", "markers", "cacheshow")


def byte_order() -> Literal["big", "little"]:
    """Measured, because `sys.byteorder` can be patched."""
    return "big" if memoryview(b"\0\1").cast("H")[0] == 1 else "little"


def runs_tests(config: pytest.Config) -> bool:
    """False if this session was asked only to print something."""
    return not any(map(vars(config.option).get, ("help", "version", *_LISTINGS)))


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")
